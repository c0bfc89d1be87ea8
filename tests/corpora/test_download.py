import hashlib
import socket
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import first_run
import pytest

from memtrial import MemtrialError
from memtrial.corpora.catalogue import catalogue, fetch

HASH = hashlib.sha256(b"[]").hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MEMTRIAL_DATA", str(tmp_path / "data"))
    (tmp_path / "good.json").write_bytes(b"[]")
    (tmp_path / "altered.json").write_bytes(b"[1]")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_is_downloaded_once(site, tmp_path):
    assert fetch("x/a.json", f"{site}/good.json", HASH).read_bytes() == b"[]"
    (tmp_path / "good.json").unlink()
    assert fetch("x/a.json", f"{site}/good.json", HASH).read_bytes() == b"[]"


@pytest.mark.parametrize("name", ["altered.json", "absent.json"])
def test_a_failed_download_says_which_file_to_put_where(site, tmp_path, name):
    with pytest.raises(MemtrialError, match=rf"(?s){name}.*cache/corpora/x/a.json.*MEMTRIAL_DATA"):
        fetch("x/a.json", f"{site}/{name}", HASH)
    assert not (tmp_path / "cache/corpora/x/a.json").exists()


def test_the_data_folder_comes_first_and_is_checked(site, tmp_path):
    path = tmp_path / "data/x/a.json"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"[]")
    assert fetch("x/a.json", f"{site}/absent.json", HASH) == path
    path.write_bytes(b"[2]")
    with pytest.raises(MemtrialError, match="not the pinned file"):
        fetch("x/a.json", f"{site}/good.json", HASH)


def choose_corpus_at(url, monkeypatch):
    monkeypatch.setitem(catalogue(), "sgd", {"url": f"{url}/", "files": {"dev/good.json": HASH}})
    return first_run.choose_corpus()


def test_the_first_run_uses_what_it_can_download_or_has_downloaded(site, tmp_path, monkeypatch, capsys):
    assert choose_corpus_at(site, monkeypatch) == "support" and capsys.readouterr().out.count("\n") == 1
    (tmp_path / "dev").mkdir()
    (tmp_path / "good.json").rename(tmp_path / "dev/good.json")
    assert choose_corpus_at(site, monkeypatch) == choose_corpus_at(f"{site}/gone", monkeypatch) == "sgd-long"
    assert not capsys.readouterr().out


@pytest.mark.usefixtures("site")
def test_the_first_run_does_not_wait_for_a_server_that_hangs(monkeypatch, capsys, caplog):
    monkeypatch.setattr(first_run, "STALL_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        started = time.monotonic()
        assert choose_corpus_at(f"http://127.0.0.1:{silent.getsockname()[1]}", monkeypatch) == "support"
    assert time.monotonic() - started < 5 and capsys.readouterr().out.count("\n") == 1 and not caplog.records
