"""Restarts, crashes, keys and shards."""

import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from cryptography.fernet import Fernet
from helpers import cli
from servers import PROGRAMS, database_server, free_port

from memtrial import MemtrialError, open_store
from memtrial.strategies.stores.rows import scan

WRITER = """
import itertools, sys, time, memtrial
with memtrial.open_store(sys.argv[1], name=sys.argv[2]) as store:
    for n in itertools.count():
        store.update(("all",), "count", lambda old: {"n": (old or {"n": 0})["n"] + 1})
        store.put(("writer", sys.argv[3]), str(n), {"n": n})
        print(n, flush=True)
        time.sleep(0.002)  # Or the other writer waits long for its turn at SQLite's lock.
"""
lasting = pytest.mark.parametrize("place", ["sqlite", *PROGRAMS], indirect=True)


@pytest.mark.slow
@lasting
def test_every_acknowledged_write_outlives_its_killed_writer(place):
    start = [sys.executable, "-P", "-c", WRITER, place["url"], place["name"]]
    writers = {name: subprocess.Popen([*start, name], stdout=subprocess.PIPE, text=True) for name in "ab"}
    acknowledged = {name: [writer.stdout.readline().strip() for _ in range(30)] for name, writer in writers.items()}
    for name, writer in writers.items():
        writer.kill()
        acknowledged[name] += writer.communicate()[0].split()
    with open_store(**place) as store:
        for name, keys in acknowledged.items():
            assert set(keys) <= {item.key for item in store.search(("writer", name))}
        assert store.get(("all",), "count").value["n"] >= sum(map(len, acknowledged.values()))


@pytest.mark.parametrize("scheme", PROGRAMS)
@pytest.mark.slow
def test_a_server_that_is_down_is_named_without_its_password(scheme, server_url):
    server_url(scheme)
    with ExitStack() as server, open_store(server.enter_context(database_server(scheme))) as store:
        server.close()
        started = time.monotonic()
        with pytest.raises(MemtrialError, match=f"cannot use the store {scheme}://"):
            store.put(("a",), "k", {})
        assert time.monotonic() - started < 5
        started = time.monotonic()
    assert time.monotonic() - started < 5, "closing hung"
    for password in ("hunter2", "hun/ter2@x"):
        started = time.monotonic()
        with pytest.raises(MemtrialError) as refusal, open_store(f"{scheme}://ann:{password}@127.0.0.1:{free_port()}"):
            pass
        assert "ter2" not in str(refusal.value) and "127.0.0.1" in str(refusal.value)
        assert time.monotonic() - started < 5
        if scheme == "postgresql":
            break  # libpq would take the second form's "ann" for a host to look up.


@lasting
def test_encryption_hides_text_and_survives_rotation(place):
    old, new = Fernet.generate_key(), Fernet.generate_key()
    with open_store(**place, key=old, fields=["likes"]) as store:
        store.put(("annabel",), "favourite", {"likes": "sushi"})
        held = repr(list(scan(store._records.backend, "")))
    assert not any(word in held for word in ("annabel", "favourite", "sushi"))
    for key, cause in ((new, "wrong key"), (None, "is encrypted"), ("short", "Fernet key")):
        with pytest.raises(MemtrialError, match=cause), open_store(**place, key=key):
            pass
    with open_store(**place, key=[new, old]) as store:
        store.rotate_key()
    with open_store(**place, key=new) as store:
        assert store.search((), filter={"likes": "sushi"})[0].namespace == ("annabel",)
    with pytest.raises(MemtrialError, match="wrong key"), open_store(**place, key=old):
        pass


@lasting
def test_a_new_index_or_codec_covers_old_items(place):
    with open_store(**place) as store:
        store.put(("a",), "old", {"likes": ["tea"]})
    with open_store(**place, fields=["likes"], codec="msgpack") as store:
        store.put(("a",), "new", {"likes": "tea"})
        store.put(("a",), "other", {"likes": "rice"})
    with open_store(**place) as store:
        assert [record.key for _, record in store._records.under((), {("likes", "tea")})] == ["new", "old"]


def test_shards_keep_a_user_together_and_refuse_another_set(tmp_path):
    a, b, c, d = (f"sqlite:///{tmp_path}/{name}.db" for name in "abcd")
    with open_store([a, b, c], user_depth=2) as store:
        for user in range(30):
            store.put(("memories", str(user), "one"), "k", {})
            store.put(("memories", str(user), "two"), "k", {})
    counts = [sqlite3.connect(url[10:]).execute("SELECT count(*) - 1 FROM memtrial").fetchone()[0] for url in (a, b, c)]
    assert counts == [12, 20, 28]  # The hash is part of the stored format.
    for others in ([a, b], [a, b, c, d], [b, a, c], [a, b, d], [d, b, c], a):
        with pytest.raises(MemtrialError, match="give the shards that it was made with"), open_store(others):
            pass
    with open_store([a, b, c]) as store:
        assert (len(store.search(("memories",))), len(store.search(("memories", "7")))) == (60, 2)


def test_the_cache_is_bounded_counts_hits_and_follows_its_own_writes():
    with open_store("memory://", cache=2) as store:
        assert [store.get(("u",), key) for key in "aabca"] == [None] * 5
        assert store.cache_stats == (1, 4, 0.2)
        store.put(("u",), "a", {"n": 1})
        assert store.get(("u",), "a").value == {"n": 1}
        store.clear(("u",))
        assert store.get(("u",), "a") is None


def test_a_search_by_meaning_needs_no_set_up():
    with open_store("memory://") as store:
        for key, text in {"food": "She adores raw fish on rice", "car": "He drives a red van"}.items():
            store.put(("u",), key, {"text": text})
        store.put(("u",), "hidden", {"text": "sushi"}, index=False)
        assert [item.key for item in store.search(("u",), query="sushi")] == ["food", "car", "hidden"]


def test_a_store_of_format_1_opens_whole(tmp_path):
    with sqlite3.connect(tmp_path / "old.db") as sql:
        sql.executescript(Path(__file__).with_name("format-1.sql").read_text())
    with open_store(f"sqlite:///{tmp_path}/old.db") as store:
        assert [item.key for item in store.search((), filter={"likes": "tea"})] == ["json", "msgpack"]
        assert [version.value for version in store.versions(("a.b", "c"), "json")] == [{"likes": "tea"}, {"likes": 1}]


def test_the_commands(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    assert "there is no store" in cli("store", "doctor", url).stderr
    with open_store(url) as store:
        for key in "ab":
            store.put(("[red]$x$<b>",), key, {})
    with sqlite3.connect(tmp_path / "store.db") as sql:
        sql.execute("UPDATE memtrial SET data = 'oops' WHERE id LIKE '%:a'")
    assert [cli("store", "doctor", url, *flags).returncode for flags in ([], ["--set-aside"], [])] == [1, 1, 0]
    assert "[red]$x$<b>" in cli("store", "usage", url, cwd=tmp_path).stdout
    assert "[red]$x$&lt;b&gt;" in (tmp_path / "store-usage.svg").read_text()
    assert "Would delete: 1" in cli("store", "cleanup", url, "--idle-days", 0, "--dry-run", "--all-items").stdout
    assert "Deleted: 1" in cli("store", "cleanup", url, "--max-bytes", 0, "--all-items").stdout
    assert "Batching, speed-up" in cli("store", "bench", url, "--memories", 100).stdout
    assert sql.execute("SELECT count(*) FROM sqlite_master WHERE name LIKE '%bench%'").fetchone() == (0,)
