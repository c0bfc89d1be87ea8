import socket
from types import SimpleNamespace

import pytest
from endpoint import mock_endpoint, refuses

import memtrial
from memtrial.replay.models import remote
from memtrial.replay.models.reader import Request
from memtrial.replay.models.services import Models
from memtrial.schema.settings import Settings
from memtrial.strategies import Turn

KEY = "sk-not-a-real-key-0123456789"
HELLO = Request([Turn("q", "user", "Hello")])
TOOL_CALL = {"tool_calls": [{"index": 0, "id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    with mock_endpoint() as started:
        started.waits = []
        clock = SimpleNamespace(sleep=started.waits.append, perf_counter=remote.time.perf_counter, time=lambda: 0)
        monkeypatch.setattr(remote, "time", clock)
        yield started


@pytest.fixture(params=["openai client", "langchain"])
def read(request, server, monkeypatch):
    if request.param == "langchain":
        monkeypatch.setattr(
            "memtrial.replay.models.services.OpenAIReader", memtrial.replay.models.services.LangChainReader
        )
    reader = Models(Settings(reader="openai:m", base_url=server.url, timeout=1), None).get("openai:m")

    def scripted(*plans):
        server.script = list(plans)
        return reader.read(HELLO)

    return scripted


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        (refuses(429, Retry_After="7"), 7),
        (refuses(429, Retry_After="Thu, 01 Jan 1970 00:00:09 GMT"), 9),
        (refuses(503), 0.5),
        ({"breaks": True, "text": "half"}, 0.5),
        ({"error": "the model crashed", "text": "half"}, 0.5),
        ({"delay": 2}, 0.5),
        ({"comments": 60}, 0.5),
    ],
)
def test_a_passing_fault_is_retried_and_counted(read, server, fault, wait):
    reply = read(fault)
    assert (reply.status, reply.text, reply.retries, server.waits) == ("ok", "ok", 1, [wait])


@pytest.mark.parametrize(
    "plans", [[refuses(500, f"bad {KEY}")] * 4, [{"breaks": True}] * 4, [refuses(400)], [{"deltas": []}]]
)
def test_a_failed_request_is_neither_an_answer_nor_a_time(read, plans):
    reply = read(*plans)
    assert (reply.status, reply.text, reply.first_token_at) == ("failed", "", None) and KEY not in reply.error


def test_a_reply_keeps_every_kind_of_line_break(read):
    assert read({"text": "a\u2028b\x85c\n好"}).text == "a\u2028b\x85c\n好"


@pytest.mark.parametrize(("software", "connections"), [("uvicorn", 1), ("llama.cpp", 4)])
def test_a_connection_is_kept_unless_its_server_would_drop_it(server, monkeypatch, software, connections):
    monkeypatch.setattr(server.RequestHandlerClass, "version_string", lambda _: software)
    reader = Models(Settings(reader="openai:m", base_url=server.url), None).get("openai:m")
    assert [reader.read(HELLO).status for _ in range(3)] == ["ok"] * 3
    assert (len(server.requests), len(server.connections)) == (4, connections)  # One is the start-up check.


def test_a_fault_after_the_end_leaves_the_reply_whole(read):
    reply = read({"hangs_up": True})
    assert (reply.status, reply.text, reply.input_tokens, reply.retries) == ("ok", "ok", 100, 0)


def test_moderation_fails_one_request_and_any_other_403_the_run(read):
    reply = read(refuses(403, "Your chosen model requires moderation and your input was flagged"))
    assert (reply.status, reply.retries) == ("failed", 0)
    with pytest.raises(memtrial.MemtrialError, match="access was refused"):
        read(refuses(403))


def test_a_wait_of_an_hour_is_not_made(read, server):
    assert (read(refuses(429, Retry_After="3600")).status, server.waits) == ("failed", [])


def test_overflow(read):
    assert read({"deltas": [], "error": "the request exceeds the available context size"}).status == "overflow"
    assert read(refuses(400, "This model's maximum context length is 8192 tokens")).status == "overflow"


def test_a_tool_call_is_a_first_token_and_usage_may_be_absent(read):
    reply = read({"deltas": [TOOL_CALL], "usage": False})
    assert (reply.status, reply.input_tokens, reply.cached_tokens) == ("ok", None, None)
    assert read({}).cached_tokens == 60


def run(server, folder, **options):
    defaults = {
        "strategies": ["buffer", "window"],
        "limit": 2,
        "timed": 3,
        "reader": "openai:m",
        "base_url": server.url,
    }
    return memtrial.run(out=folder, **{**defaults, **options})


def test_empty_chunks_are_skipped_and_reasoning_comes_before_the_visible_token(server, tmp_path):
    server.usually = lambda _: {"deltas": [{"reasoning_content": "hm"}, {"content": "ok"}], "delay": 0.03}
    timings = run(server, tmp_path).timings
    assert (timings.ttft_ms >= 30).all() and (timings.first_visible_ms >= 60).all()
    assert (timings.ttft_ms < timings.first_visible_ms).all()


@pytest.mark.parametrize(("status", "cause"), [(401, "key was refused"), (404, "wrong model or URL"), (400, "refused")])
def test_wrong_set_up_fails_at_once(server, tmp_path, status, cause):
    server.usually = lambda _: refuses(status, f"about {KEY}")
    with pytest.raises(memtrial.MemtrialError, match=cause) as raised:
        run(server, tmp_path)
    assert len(server.requests) == 1 and KEY not in str(raised.value)


def test_a_server_that_is_down_or_a_url_with_a_secret_fails_at_once(server, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(memtrial.MemtrialError, match="check the URL"):
            run(server, tmp_path, base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
    with pytest.raises(memtrial.MemtrialError, match="no credentials") as raised:
        run(server, tmp_path, base_url=f"{server.url}?key={KEY}")
    assert KEY not in str(raised.value) and not server.waits


def test_failed_and_retried_requests_stay_out_of_timings_and_keys_out_of_files(server, tmp_path):
    # The check, the warm-up and the reference come first.
    server.script = [{}, {}, {}, refuses(400, KEY), refuses(429), {}]
    finished = run(server, tmp_path)
    assert (finished.timings.ttft_ms.count(), finished.summary.failed_requests.sum()) == (4, 1)
    assert finished.summary.retried_requests.sum() == 1 and not finished.timings.error.str.contains(KEY).any()
    finished.report()
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert run(server, tmp_path).timings.ttft_ms.count() == 5, "a resumed run asks the failed request again"
