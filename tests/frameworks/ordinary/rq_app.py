"""RQ with its defaults."""

import json
import os
import socket
import sys

import job
from redis import Redis
from rq import Queue, Worker

# The lab's pods share the machine's host name, where a real pod has its own.
socket.gethostname = lambda: os.environ.get("HOSTNAME", "producer")

url, verb, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
queue = Queue(connection=Redis.from_url(url))

if verb == "send":
    queue.enqueue(job.run, **options)
else:
    Worker([queue]).work()
