"""Writes the dashboards into the chart, or with --check fails if one is out of date."""

import argparse
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import adapter, queues, wakes

# A template can read nothing outside its chart, so the files are there, and dashboards/*.json are links to them.
FOLDER = Path(__file__).resolve().parents[2] / "deploy/helm/queuewake/files/dashboards"


def main() -> None:
    """Does what the command line says."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    check = parser.parse_args().check
    encoder = JSONEncoder(sort_keys=True, indent=2)
    for name, dashboard in {"queues": queues.build(), "wakes": wakes.build(), "adapter": adapter.build()}.items():
        path, text = FOLDER / f"{name}.json", encoder.encode(dashboard) + "\n"
        if not check:
            path.write_text(text)
        elif not path.is_file() or path.read_text() != text:
            sys.exit(f"{path} is out of date: run `make generate`")


main()
