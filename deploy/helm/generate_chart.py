"""Copies the CRDs, alerts and dashboards into the chart, and renders deploy/install.yaml from it."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/helm/queuewake"
FILES = CHART / "files"

HEAD = """\
# Generated from deploy/helm/queuewake by `make generate`. Do not edit.
# No image is published: replace localhost/queuewake with your own. See docs/install.md.
---
apiVersion: v1
kind: Namespace
metadata:
  name: queuewake
  labels:
    app.kubernetes.io/name: queuewake
    pod-security.kubernetes.io/enforce: restricted
"""


def copies() -> dict[Path, str]:
    """The chart's files, since a template can read nothing outside the chart."""
    sources = {FILES / "crds.yaml": ROOT / "deploy/crds/queuewake.yaml"}
    sources |= {FILES / path.name: path for path in ROOT.glob("dashboards/alerts.yaml")}
    sources |= {FILES / "dashboards" / path.name: path for path in ROOT.glob("dashboards/*.json")}
    return {copy: source.read_text() for copy, source in sources.items()}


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

    def settle(path: Path, wanted: str | None) -> None:
        if (path.read_text() if path.exists() else None) == wanted:
            return
        if arguments.check:
            sys.exit(f"{path.relative_to(ROOT)} is out of date: run `make generate`")
        if wanted is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(wanted)

    files = copies()
    for path in sorted({*files, *FILES.rglob("*.*")}):
        settle(path, files.get(path))
    settle(CHART / "Chart.yaml", chart_yaml())
    settle(ROOT / "deploy/install.yaml", install_yaml(arguments.helm))


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
