"""Work that never ends holds up neither a command nor a server."""

import threading
import time

import pytest
from agents import WordEmbeddings

import memtrial
from memtrial.strategies import timeouts


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_a_hung_embedder_keeps_few_threads_and_is_used_again_once_it_answers(release):
    class Hung(WordEmbeddings):
        def embed_query(self, text):
            release.wait()
            return super().embed_query(text)

    def fallback():
        reports = []
        memtrial.Conversation("vector", 9, embedder=Hung(), timeout=0.03, on_call=reports.append).prepare(messages)
        return reports[0].fallback

    messages = [{"role": ("user", "assistant")[n % 2], "content": f"line {n}"} for n in range(5)]
    before = threading.active_count()
    assert all(fallback() for _ in range(150)) and threading.active_count() - before < 70
    release.set()
    assert any(time.sleep(0.02) or not fallback() for _ in range(200))


def test_a_download_says_what_it_waits_for_and_gives_up_once(release, monkeypatch, caplog):
    monkeypatch.setattr(timeouts, "STALL_SECONDS", 0.05)
    for cause in ("no progress", "has stalled"):
        with pytest.raises(TimeoutError, match=cause):
            timeouts.downloading("the atlas", release.wait)
    assert caplog.messages == ["Waiting for the download of the atlas"]


def test_a_download_that_makes_progress_may_take_longer(tmp_path, monkeypatch):
    def slowly():
        for part in range(60):
            (tmp_path / str(part)).write_text("x")
            time.sleep(0.01)
        return "done"

    monkeypatch.setattr(timeouts, "STALL_SECONDS", 0.25)
    assert timeouts.downloading("the globe", slowly, tmp_path) == "done"
