"""Celery with its defaults, on either broker."""

import json
import os
import socket
import sys

# The lab's pods share the machine's host name, where a real pod has its own.
socket.gethostname = lambda: os.environ.get("HOSTNAME", "producer")

import job  # noqa: E402
from celery import Celery  # noqa: E402

url, verb, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
app = Celery("ordinary", broker=url)
task = app.task(job.run)

if verb == "send":
    task.delay(**options)
else:
    app.worker_main(["worker", *options.get("flags", [])])
