"""Runs Redis, PostgreSQL and MongoDB on loopback, for tests and published runs."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import memtrial

PROGRAMS = {"redis": "redis-server", "postgresql": "postgres", "mongodb": "mongod"}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def database_server(scheme: str) -> Iterator[str]:
    """Yields the URL."""
    port = free_port()
    with TemporaryDirectory() as folder:
        program, quiet = shutil.which(PROGRAMS[scheme]), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        url = f"{scheme}://127.0.0.1:{port}"
        if scheme == "redis":
            options = f"--bind 127.0.0.1 --port {port} --dir {folder} --appendonly yes --appendfsync always"
        elif scheme == "mongodb":
            options = f"--bind_ip 127.0.0.1 --port {port} --dbpath {folder} --nounixsocket"
        else:
            if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
                shutil.chown(folder, "nobody")
                quiet["user"] = "nobody"
            initdb = Path(program).resolve().with_name("initdb")
            subprocess.run([initdb, "-D", folder, "-U", "postgres", "--no-sync"], check=True, cwd=folder, **quiet)
            options = f"-D {folder} -h 127.0.0.1 -p {port} -k {folder}"
            url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        with subprocess.Popen([program, *options.split()], cwd=folder, **quiet) as server:
            try:
                _wait_for(url, server)
                yield url
            finally:
                # PostgreSQL must stop its children. MongoDB would take 15 seconds to stop politely.
                server.send_signal(signal.SIGINT if scheme == "postgresql" else signal.SIGKILL)


def _wait_for(url: str, server: subprocess.Popen) -> None:
    deadline = time.monotonic() + 60
    while True:
        try:
            with memtrial.open_store(url, name="memtrial_ready", key=()):
                return
        except memtrial.MemtrialError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
