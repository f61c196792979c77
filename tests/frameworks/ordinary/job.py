"""The job of each ordinary worker in Python. A worker's program takes URL, `send` or `work`, and the job as JSON."""

import os
import time
from pathlib import Path


def run(record, seconds):
    """Notes its start and its end in the file `record`."""
    parent = os.getppid()
    note(record, "started")
    time.sleep(seconds)
    # A container's processes all die with the first. Here a forked one would outlive it.
    if os.getppid() == parent:
        note(record, "finished")


def note(record, event):
    """Adds a line to the record."""
    with Path(record).open("a") as file:
        print(event, file=file)
