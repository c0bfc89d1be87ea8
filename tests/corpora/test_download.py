import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memtrial import MemtrialError
from memtrial.corpora.catalogue import fetch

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
