"""Throwaway servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def program(name):
    """Skips the test if the program is missing, unless the run must leave nothing out."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, debian)]))
    if not found:
        missing = pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip
        missing(f"{name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(probe, seconds=60):
    """The probe's first truthy answer. A refused connection counts as "not yet"."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if answer := probe():
                return answer
        except OSError:
            pass
        time.sleep(0.1)
    pytest.fail(f"nothing came of waiting {seconds} s")


@contextmanager
def running(command, stop=signal.SIGTERM, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)
            try:
                process.wait(30)
            finally:
                process.kill()


@contextmanager
def postgres():
    """Yields the server's URL. Its zone is not UTC, to catch whatever leans on the session's."""
    initdb, server, is_ready = map(program, ("initdb", "postgres", "pg_isready"))
    # PostgreSQL refuses to run as root, and other users cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="afterscore-pg-") as folder:
        if user:
            shutil.chown(folder, user)
        quietly = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        create = [
            initdb,
            "-D",
            "data",
            "-U",
            "test",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        ]
        subprocess.run(create, check=True, **quietly)
        port = str(free_port())
        settings = ["fsync=off", "timezone=Asia/Kathmandu", "log_min_messages=panic"]
        start = [server, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        with running([*start, *(f"--{s}" for s in settings)], signal.SIGINT, **quietly):
            ask = [is_ready, "-q", "-h", "127.0.0.1", "-p", port, "-U", "test"]
            eventually(lambda: subprocess.run(ask).returncode == 0)
            yield f"postgresql://test@127.0.0.1:{port}"


@contextmanager
def prometheus(folder, target):
    """Yields the URL of a Prometheus that scrapes `target` every second."""
    config = folder / "prometheus.yml"
    config.write_text(
        "global: {scrape_interval: 1s}\n"
        f"scrape_configs: [{{job_name: afterscore, static_configs: [{{targets: ['{target}']}}]}}]\n"
    )
    address = f"127.0.0.1:{free_port()}"
    options = [f"--config.file={config}", f"--storage.tsdb.path={folder / 'tsdb'}"]
    with running([program("prometheus"), *options, f"--web.listen-address={address}"]):
        yield f"http://{address}"
