"""Runs llama-server on loopback, for tests and published runs."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

# ChatML, as SmolLM2 has it, except that its own template drops tool calls.
TEMPLATE = Path(__file__).with_name("chatml.jinja")


@contextmanager
def llama_server(model: str, *, slots: int, context: int, port: int = 0, threads: int = -1) -> Iterator[str]:
    """Yields the base URL. `context` is for each slot."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --parallel {slots} --ctx-size {slots * context} --cache-ram 0"
    options += f" --threads {threads} --flash-attn on"
    command = ["llama-server", "--model", model, "--jinja", "--chat-template-file", TEMPLATE, *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                try:
                    urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    if server.poll() is not None:
                        raise RuntimeError(f"{' '.join(map(str, command))} ended with {server.returncode}") from None
                    time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()
