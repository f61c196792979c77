"""Gives the chart the crate's version, and renders deploy/install.yaml from it."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/helm/queuewake"

HEAD = """\
# Generated from deploy/helm/queuewake by `make generate`. Do not edit.
# No image is published: replace localhost/queuewake with your own. See docs/guides/install.md.
---
apiVersion: v1
kind: Namespace
metadata:
  name: queuewake
  labels:
    app.kubernetes.io/name: queuewake
    pod-security.kubernetes.io/enforce: restricted
"""


def chart_yaml() -> str:
    """Chart.yaml with the crate's version, which is also the image's tag."""
    version = re.findall(r'^version = "(.+)"$', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[0]
    text = re.sub(r"(?m)^version: .*$", f"version: {version}", (CHART / "Chart.yaml").read_text())
    return re.sub(r"(?m)^appVersion: .*$", f'appVersion: "{version}"', text)


def install_yaml(helm: str) -> str:
    """The chart with its default values, after its namespace."""
    command = [helm, "template", "queuewake", str(CHART), "--namespace", "queuewake", "--no-hooks"]
    rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    # Releases of Helm differ in the blank lines that they leave after a document.
    return HEAD + re.sub(r"\n+(?=---\n|\Z)", "\n", rendered)


def main() -> None:
    """Writes the files, or with --check fails if one differs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--helm", default="helm", help="the helm program")
    arguments = parser.parse_args()

    def update(path: Path, wanted: str) -> None:
        if not arguments.check:
            path.write_text(wanted)
        elif not path.is_file() or path.read_text() != wanted:
            sys.exit(f"{path.relative_to(ROOT)} is out of date: run `make generate`")

    update(CHART / "Chart.yaml", chart_yaml())
    update(ROOT / "deploy/install.yaml", install_yaml(arguments.helm))


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
