import shutil
import uuid
from contextlib import ExitStack
from functools import cache

import pytest
from helpers import need
from servers import PROGRAMS, database_server


@pytest.fixture(scope="session")
def server_url():
    """Starts each server once, when it is first asked for."""
    with ExitStack() as stack:

        @cache
        def url(scheme):
            need(shutil.which(PROGRAMS[scheme]), f"needs {PROGRAMS[scheme]} on PATH (see docs/stores.md)")
            return stack.enter_context(database_server(scheme))

        yield url


@pytest.fixture(params=["memory", "sqlite", *PROGRAMS])
def place(request, server_url, tmp_path):
    """`open_store`'s arguments for an empty store."""
    embedded = {"memory": "memory://", "sqlite": f"sqlite:///{tmp_path}/store.db"}
    return {"url": embedded.get(request.param) or server_url(request.param), "name": f"memtrial_{uuid.uuid4().hex}"}
