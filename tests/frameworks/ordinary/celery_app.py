"""Celery with its defaults, on either broker."""

import json
import os
import socket
import sys
import time
from datetime import UTC, datetime

# The lab's pods share the machine's host name, where a real pod has its own.
socket.gethostname = lambda: os.environ.get("HOSTNAME", "producer")

import job  # noqa: E402
from celery import Celery  # noqa: E402

url, verb, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
app = Celery("ordinary", broker=url)
task = app.task(job.run)


@app.task
def timed(journal, sent, seconds):
    """Notes when it started and when it was sent, as the lab's own worker does."""
    job.note(journal, f"{datetime.now(UTC).isoformat()} {sent}")
    time.sleep(seconds)


if verb == "send":
    task.delay(**options)
elif verb == "feed":
    start = time.monotonic()
    for number, seconds in enumerate(options["seconds"]):
        time.sleep(max(0, start + number * options["interval"] - time.monotonic()))
        timed.delay(options["journal"], datetime.now(UTC).isoformat(), seconds)
else:
    app.worker_main(["worker", *options.get("flags", [])])
