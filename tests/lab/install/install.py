"""Installs the lab's servers, job libraries, promtool or linters into .lab. It needs no root."""

from __future__ import annotations

import argparse
import fcntl
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable
from pathlib import Path

CHANNEL = "conda-forge"
SERVERS = [
    "actionlint==1.7.12",
    "etcd==3.4.16",
    "kubernetes-client==1.34.3",
    "kubernetes-helm==4.2.0",
    "kubernetes-server==1.34.3",
    "prometheus==2.34.0",
    "rabbitmq-server==4.2.5",
    "redis-server==8.8.0",
]
# Other releases of the servers, which only the tests need. They conflict with SERVERS, so each has its own prefix.
RELEASES = {
    "kubernetes-1.31": ["kubernetes-server==1.31.4"],
    "rabbitmq-3.13": ["rabbitmq-server==3.13.7"],
    "redis-7.0": ["redis-server==7.0.12"],
    "valkey": ["valkey-server==9.1.0"],
}
RATTLER = ["py-rattler==0.30.0"]
# mypy reads py-rattler's types. Grafana's SDK builds the dashboards.
LINTERS = ["grafana-foundation-sdk==0.0.21", "mypy==2.5.0", "ruff==0.17.8", *RATTLER]
CARGO_DENY = ["cargo-deny==0.19.0"]
# conda-forge's Prometheus has no promtool. Newer releases of Debian and Ubuntu have moved it to a package of its own.
PROMTOOL = ["promtool", "prometheus"]

HERE = Path(__file__).resolve().parent
# Resolved, so that several checkouts can link to one installation.
LAB = (HERE.parents[2] / ".lab").resolve()
FRAMEWORKS = HERE.parents[1] / "frameworks"


class InstallError(Exception):
    """A failure, with what the user can do about it."""


def ensure(name: str, pins: list[str], install: Callable[[Path, list[str]], None]) -> Path:
    """Returns .lab/NAME, made anew unless a finished installation of these pins is there."""
    prefix = LAB / name
    stamp = prefix / "pins.txt"
    # An installation has its own path written into it, so a moved workspace needs a new one.
    wanted = "\n".join([str(prefix), *pins, ""])
    if stamp.is_file() and stamp.read_text() == wanted:
        return prefix
    print(f"Installing {', '.join(pins)} into .lab/{name}", flush=True)
    if prefix.exists():
        shutil.rmtree(prefix)
    install(prefix, pins)
    stamp.write_text(wanted)
    return prefix


def run(*command: str | Path) -> None:
    """Runs a command whose output is the progress that the user sees."""
    status = subprocess.run(command, check=False).returncode
    if status != 0:
        words = " ".join(map(str, command))
        raise InstallError(f"`{words}` failed with status {status}; fix the cause above and run this again")


def install_python_packages(prefix: Path, pins: list[str]) -> None:
    """Makes a virtual environment. Debian and Ubuntu ship Python without ensurepip, so any pip will do."""
    has_ensurepip = importlib.util.find_spec("ensurepip") is not None
    venv.create(prefix, with_pip=has_ensurepip, symlinks=True)
    python = prefix / "bin/python"
    if has_ensurepip:
        run(python, "-m", "pip", "install", *pins)
    elif importlib.util.find_spec("pip"):
        # With this, the environment's Python finds the system's pip, and installs into the environment.
        venv.create(prefix, system_site_packages=True, symlinks=True)
        run(python, "-m", "pip", "install", "--ignore-installed", *pins)
    elif uv := shutil.which("uv"):
        run(uv, "pip", "install", "--python", python, *pins)
    else:
        raise InstallError(
            f"{sys.executable} has neither ensurepip nor pip. Install python3-venv or python3-pip; "
            "without root, put uv on the PATH (or micromamba, which is enough for the servers)"
        )


def install_servers(prefix: Path, pins: list[str]) -> None:
    """Installs from conda-forge with micromamba if there is one, or else with py-rattler."""
    if micromamba := shutil.which("micromamba"):
        run(micromamba, "create", "--yes", "--prefix", prefix, "--override-channels", "--channel", CHANNEL, *pins)
    else:
        rattler = ensure("rattler", RATTLER, install_python_packages)
        run(rattler / "bin/python", HERE / "with_rattler.py", prefix, CHANNEL, *pins)


def install_releases(elsewhere: str | None) -> None:
    """Installs each release that the installation named by QUEUEWAKE_LAB_SERVERS does not bring along."""
    for name, pins in RELEASES.items():
        if not (elsewhere and (LAB.parent / elsewhere / "releases" / name).is_dir()):
            ensure(f"releases/{name}", pins, install_servers)


def install_node_packages(prefix: Path, pins: list[str]) -> None:
    """Installs with npm, and runs no package's scripts."""
    if not shutil.which("npm"):
        raise InstallError("The tests of Bull and BullMQ need Node.js 20 or newer. Put node and npm on the PATH")
    prefix.mkdir(parents=True)
    npm: list[str | Path] = ["npm", "install", "--prefix", prefix]
    run(*npm, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--legacy-peer-deps", *pins)


def install_libraries() -> None:
    """Gives each framework an installation of its own, since their dependencies conflict."""
    for pinned in sorted(FRAMEWORKS.glob("*/requirements.txt")):
        pins = [line for line in pinned.read_text().splitlines() if line and not line.startswith("#")]
        ensure(f"libraries/{pinned.parent.name}", pins, install_python_packages)
    for pinned in sorted(FRAMEWORKS.glob("*/package.json")):
        pins = [f"{name}@{version}" for name, version in json.loads(pinned.read_text())["dependencies"].items()]
        ensure(f"libraries/{pinned.parent.name}", pins, install_node_packages)


def install_promtool(prefix: Path, packages: list[str]) -> None:
    """Links the promtool on the PATH, or else unpacks the distribution's, which installs nothing on the system."""
    program = prefix / "bin/promtool"
    program.parent.mkdir(parents=True)
    if found := shutil.which("promtool"):
        program.symlink_to(found)
        return
    if not shutil.which("apt-get"):
        raise InstallError("The alerts' tests need promtool, which comes with Prometheus. Put it on the PATH")
    with tempfile.TemporaryDirectory(dir=prefix) as folder:
        # Package lists of our own need no root.
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"]
        run(*apt, "update")
        for package in packages:
            if (
                subprocess.run([*apt, "download", package], cwd=folder, capture_output=True, check=False).returncode
                == 0
            ):
                run("dpkg-deb", "--extract", next(Path(folder).glob("*.deb")), Path(folder, "root"))
                Path(folder, "root/usr/bin/promtool").rename(program)
                return
    raise InstallError(f"apt-get could download none of {', '.join(packages)}. Put promtool on the PATH")


def main() -> None:
    """Installs what the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["servers", "releases", "libraries", "linters", "promtool", "cargo-deny"])
    what = parser.parse_args().what
    elsewhere = os.environ.get("QUEUEWAKE_LAB_SERVERS")
    if what == "servers" and elsewhere:
        print(f"Using the servers in {elsewhere}, as QUEUEWAKE_LAB_SERVERS says")
        return
    LAB.mkdir(exist_ok=True)
    with (LAB / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if what == "servers":
            ensure("servers", SERVERS, install_servers)
        elif what == "releases":
            install_releases(elsewhere)
        elif what == "libraries":
            install_libraries()
        elif what == "promtool":
            ensure("promtool", PROMTOOL, install_promtool)
        elif what == "cargo-deny":
            ensure("cargo-deny", CARGO_DENY, install_servers)
        else:
            ensure("linters", LINTERS, install_python_packages)


if __name__ == "__main__":
    try:
        main()
    except (InstallError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
