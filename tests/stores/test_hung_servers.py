"""A server that keeps its connections open and stops answering."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread
from urllib.parse import urlsplit

import pytest
from helpers import only_in_ci
from servers import PROGRAMS

from memtrial import MemtrialError, open_store

pytestmark = [pytest.mark.slow, only_in_ci, pytest.mark.parametrize("place", PROGRAMS, indirect=True)]


class Proxy:
    """Swallows the first request that holds `hang_at`, and all traffic after it, until `recover`."""

    def __init__(self, port):
        self._port = port
        self.recover()

    def recover(self):
        self.hang_at, self.hung = None, False

    async def serve(self, reader, writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(self._pipe(reader, server_writer), self._pipe(server_reader, writer))

    async def _pipe(self, reader, writer):
        try:
            with suppress(ConnectionError):
                while data := await reader.read(65536):
                    self.hung = self.hung or (self.hang_at is not None and self.hang_at in data)
                    if not self.hung:
                        writer.write(data)
        finally:
            writer.close()


@contextmanager
def proxied(place):
    port = urlsplit(place["url"]).port
    proxy = Proxy(port)
    with asyncio.Runner() as runner:
        server = runner.run(asyncio.start_server(proxy.serve, "127.0.0.1", 0))
        loop, stop = runner.get_loop(), asyncio.Event()
        thread = Thread(target=runner.run, args=[stop.wait()])
        thread.start()
        try:
            yield proxy, place | {"url": place["url"].replace(str(port), str(server.sockets[0].getsockname()[1]))}
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            server.close()


def times_out(pool, *operations):
    deadline = time.monotonic() + 5
    for future in list(map(pool.submit, operations)):
        with pytest.raises(MemtrialError, match="cannot use the store"):
            future.result(deadline - time.monotonic())


def test_every_operation_times_out_and_the_store_recovers(place):
    with ThreadPoolExecutor(8) as pool, proxied(place) as (proxy, through), ExitStack() as stack:
        store = stack.enter_context(open_store(**through))
        store.put(("u",), "k", {"n": 1})
        proxy.hang_at = place["name"].encode()  # In the statement itself, after any check of the connection.
        times_out(pool, lambda: store.get(("u",), "k"))
        proxy.recover()
        assert eventually(lambda: store.get(("u",), "k")).value == {"n": 1}
        proxy.hung = True
        times_out(
            pool,
            lambda: store.put(("u",), "k", {}),
            lambda: store.delete(("u",), "k"),
            lambda: store.search(("u",)),
            lambda: store.update(("u",), "k", lambda old: {}),
            lambda: asyncio.run(store.aget(("u",), "k")),
            lambda: open_store(**through).__enter__(),
            store.list_namespaces,
        )
        pool.submit(stack.close).result(5)


def test_a_hang_after_connecting_times_out_the_opening(place):
    with ThreadPoolExecutor() as pool, proxied(place) as (proxy, through):
        proxy.hang_at = place["name"].encode()
        times_out(pool, lambda: open_store(**through).__enter__())


def test_closing_does_not_wait_for_a_hung_server(place):
    with ThreadPoolExecutor() as pool, proxied(place) as (proxy, through), ExitStack() as stack:
        stack.enter_context(open_store(**through)).put(("u",), "k", {})
        proxy.hung = True
        pool.submit(stack.close).result(5)


def eventually(operation):
    """A client may still be waiting on a connection that it opened during the hang."""
    for _ in range(4):
        with suppress(MemtrialError):
            return operation()
    return operation()
