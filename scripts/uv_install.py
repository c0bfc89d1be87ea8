"""`uv pip install ARGS`, from the sources that pip is set to use. Without --python, into the Python that runs this.

uv reads neither pip's files nor its variables. A variable of uv's own that is already set wins.
"""

import ast
import os
import subprocess
import sys
from collections.abc import Mapping

_SECTIONS = ("global", "install", ":env:")  # Each overrides the one before.
_VARIABLES = {
    "index-url": ["UV_INDEX_URL"],
    "extra-index-url": ["UV_EXTRA_INDEX_URL"],
    "find-links": ["UV_FIND_LINKS"],
    "trusted-host": ["UV_INSECURE_HOST"],
    "cert": ["SSL_CERT_FILE"],
    "client-cert": ["SSL_CLIENT_CERT"],
    "proxy": ["HTTP_PROXY", "HTTPS_PROXY"],
}


def pip_settings(listing: str) -> dict[str, str]:
    """From what `pip config list` prints."""
    pairs = [line.split("=", 1) for line in listing.splitlines() if "=" in line]
    return {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in _SECTIONS
        for key, value in pairs
        if key.startswith(f"{section}.")
    }


def uv_variables(settings: Mapping[str, str]) -> dict[str, str]:
    # As pip does, look for a version in every index, not only in the first that has the name.
    variables = {"UV_INDEX_STRATEGY": "unsafe-best-match"}
    for setting, names in _VARIABLES.items():
        if value := settings.get(setting):
            separator = "," if setting == "find-links" else " "
            variables |= dict.fromkeys(names, separator.join(value.split()))
    return variables


def main(*arguments: str) -> int:
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = pip_settings(listing)
    no_index = ["--no-index"] if settings.get("no-index", "").lower() in ("1", "true", "yes", "on") else []
    command = [sys.executable, "-m", "uv", "pip", "install", *no_index, *arguments]
    return subprocess.call(command, env={**uv_variables(settings), **os.environ, "UV_PYTHON": sys.executable})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
