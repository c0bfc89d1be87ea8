"""Money that a log records beside a call's plain tokens. claude-opus-5-5 costs US$4 in, 0.20 read and 20 out."""

import json
from collections import Counter

import pytest
from helpers import cli

from memtrial.corpora.corpus import open_corpus
from memtrial.decide.audit.figures import audit_of
from memtrial.logs.usage import read_usage
from memtrial.replay.models.listed_prices import nearest
from memtrial.replay.models.prices import is_local
from memtrial.schema.settings import Settings

OPUS = "claude-opus-5-5"
PLAIN = {"input_tokens": 100_000, "output_tokens": 1000}
UNCACHED = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}


def written(folder, records):
    (path := folder / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def chat(folder, *replies):
    """Each reply is a model and its usage. They are an hour apart."""
    messages = []
    for hour, (model, usage) in enumerate(replies):
        time = {"timestamp": f"2026-12-01T0{hour}:00:00Z"}
        messages.append({"role": "user", "content": f"What about bed {hour}?", **time})
        messages.append({"role": "assistant", "content": "Sow beans.", "model": model, "usage": usage, **time})
    return written(folder, [{"messages": messages}])


def audited(path):
    audit = audit_of(Settings(corpus=str(path), tokenizer="estimate"))
    for parts in (audit.by_model, audit.by_day, audit.by_project, audit.transcripts):
        assert sum(part.input_usd for part in parts) == pytest.approx(sum(audit.causes.values()))
        assert sum(part.output_usd for part in parts) == pytest.approx(audit.output_usd)
    return audit


def screen(path):
    done = cli("audit", "--corpus", path, "--tokenizer", "estimate", "--out", path.with_name("out"))
    return " ".join(done.stdout.split())


ADVISOR = {"type": "advisor_message", "model": OPUS, "input_tokens": 50_000, "output_tokens": 2000}
AUDIO = {
    "prompt_tokens": 10_000,
    "completion_tokens": 1000,
    "prompt_tokens_details": {"audio_tokens": 4000},
    "completion_tokens_details": {"audio_tokens": 500},
}


@pytest.mark.parametrize(
    ("model", "usage", "input_usd", "output_usd"),
    [
        (OPUS, PLAIN | {"speed": "standard", "service_tier": "standard"}, 0.4, 0.02),
        (OPUS, PLAIN | {"speed": "fast", "service_tier": "standard"}, 0.8, 0.04),
        (OPUS, PLAIN | {"service_tier": "batch"}, 0.2, 0.01),
        ("gpt-6.2-sol", PLAIN | {"service_tier": "priority"}, 0.4, 0.02),
        # Haiku's price is pinned, at 1 and 5, and its searches are not.
        ("claude-haiku-4-5", PLAIN | {"server_tool_use": {"web_search_requests": 3}}, 0.1 + 0.03, 0.005),
        ("claude-haiku-4-5", PLAIN | {"iterations": [PLAIN | {"type": "message"}, ADVISOR]}, 0.1 + 0.2, 0.005 + 0.04),
        # Text costs 2.50 and 10, and audio 32 and 64.
        ("gpt-audio", AUDIO, 0.015 + 0.128, 0.005 + 0.032),
    ],
)
def test_a_call_costs_all_that_its_usage_records(tmp_path, model, usage, input_usd, output_usd):
    audit = audited(chat(tmp_path, (model, usage | UNCACHED)))
    assert (audit.calls, audit.input_usd, audit.output_usd) == pytest.approx((1, input_usd, output_usd))
    assert not any("unknown" in note for note in audit.notes)


def test_writes_kept_for_twelve_hours_cost_twice_the_input_and_outlast_an_hour(tmp_path):
    details = {"cached_tokens": 0, "cache_write_tokens": 100_000}
    lives = {"cache_write_tokens_details": {"ttl_12h_tokens": 80_000, "ttl_30m_tokens": 20_000}}
    audit = audited(chat(tmp_path, *[("gpt-6.2-sol", PLAIN | {"input_tokens_details": details | lives})] * 2))
    assert audit.input_usd == pytest.approx(2 * (0.08 * 4 + 0.02 * 2.5))
    assert [miss.cause for miss in audit.misses] == ["prefix_changed"]


def test_what_is_not_priced_is_on_the_screen(tmp_path):
    shown = screen(chat(tmp_path, (OPUS, PLAIN | {"service_tier": "gold", "dream_tokens": 7, "idle_tokens": 0})))
    assert "dream_tokens" in shown and '"gold" tier' in shown and "idle_tokens" not in shown


def test_a_tier_may_stand_beside_the_usage():
    assert read_usage({"usage": PLAIN, "service_tier": "flex"}, Counter()).service_tier == "flex"


@pytest.mark.parametrize(
    ("model", "kin"),
    [
        ("claude-opus-4-2", "claude-opus-4-1"),
        ("us.anthropic.claude-sonnet-4-5-1-20270101-v1:0", "claude-sonnet-4-5"),
        ("openai/gpt-4.2-mini", "gpt-4.1-mini"),
        ("claude-limerick-1", None),
        ("gpt-oss-20b", None),
    ],
)
def test_the_nearest_model_differs_only_in_its_version(model, kin):
    assert nearest(model) == kin


def test_local_models_are_told_by_their_names():
    assert all(map(is_local, ("ollama/llama3", "gpt-oss:20b", "qwen3:30b-a3b", "Smol.Q4.gguf", "lm_studio/x")))
    assert not any(map(is_local, ("gpt-oss:120b-cloud", "amazon.nova-pro-v1:0", "openai/gpt-oss-20b", OPUS)))


def test_an_unlisted_model_has_its_familys_price_or_none(tmp_path):
    audit = audited(
        chat(tmp_path, *((model, PLAIN | UNCACHED) for model in ("claude-opus-4-2", "mystery", "gpt-oss:20b")))
    )
    assert {part.name: part.input_usd for part in audit.by_model} == {
        "claude-opus-4-2": pytest.approx(1.5),
        "mystery": 0,
        "gpt-oss:20b": 0,
    }
    notes = " ".join(audit.notes)
    assert "that of claude-opus-4-1" in notes and "mystery, so its 100,000 input" in notes and "runs locally" in notes


def test_a_log_with_no_price_at_all_is_shown_in_tokens(tmp_path):
    assert "mystery, so its 200,000 input tokens" in screen(chat(tmp_path, *[("mystery", PLAIN)] * 2))


def test_langfuse_input_is_the_sum_of_its_kinds(tmp_path):
    details = {"input": 1000, "input_audio": 4000, "output": 10, "output_audio": 30, "total": 5040, "dreams": 2}
    said = {"input": [{"role": "user", "content": "Hello."}], "output": {"role": "assistant", "content": "Hi."}}
    row = {"type": "GENERATION", "traceId": "t", "startTime": "2026-12-01T00:00:00Z", "usageDetails": details, **said}
    corpus = open_corpus(Settings(corpus=str(written(tmp_path, [row]))), facts=False)
    [usage] = (probe.usage for case in corpus.cases for probe in case.dialogue.probes)
    assert (usage.input_tokens, usage.output_tokens, usage.audio_input_tokens) == (5000, 40, 4000)
    assert any("dreams" in note for note in corpus.notes)


def pi_usage(fresh=0, read=0, output=0):
    return {"input": fresh, "output": output, "cacheRead": read, "cacheWrite": 0}


def pi_message(role, text, **fields):
    if role == "assistant":
        fields = {"model": OPUS, "usage": pi_usage(10_000, output=100)}
    return {"type": "message", "message": {"role": role, "content": [{"type": "text", "text": text}], **fields}}


def pi_session(name, entries):
    """An entry's id is its number, from 0."""
    yield {"type": "session", "version": 3, "id": name, "cwd": "/garden"}
    for n, entry in enumerate(entries):
        yield {"id": str(n), "parentId": str(n - 1) if n else None, "timestamp": f"2026-12-01T00:00:{n:02}Z", **entry}


def test_pis_renewals_and_summaries_are_paid_once_even_in_a_fork(tmp_path):
    renewal = {"type": "usage", "kind": "cache_warm", "model": OPUS, "usage": pi_usage(read=100_000)}
    summary = {
        "type": "compaction",
        "summary": "Beans.",
        "firstKeptEntryId": "3",
        "usage": pi_usage(50_000, output=500),
    }
    parent = [pi_message("user", "Hello."), pi_message("assistant", "Hi."), renewal]
    fork = [*parent, summary, pi_message("user", "Go on."), pi_message("assistant", "Done.")]
    audit = audited(written(tmp_path, [*pi_session("a", parent), *pi_session("b", fork)]))
    assert (audit.calls, audit.input_tokens) == (2, 170_000)
    assert (audit.causes["side_calls"], audit.output_usd) == pytest.approx((0.02 + 0.2, 0.004 + 0.01))


@pytest.mark.parametrize(("replacement", "left"), [(None, []), ({"content": "Redacted."}, ["Redacted."])])
def test_pis_edit_holds_in_later_prompts_and_through_a_compaction(tmp_path, replacement, left):
    system = pi_message("system", "You garden.", toolsAdded=[{"name": "dig", "description": "", "parameters": {}}])
    entries = [
        system,
        *(pi_message("user", text) for text in ("Hello.", "The code is 4711.")),
        pi_message("assistant", "Hi."),
        {"type": "context_edit", "targetId": "2", "replacement": replacement},
        *(pi_message(role, "Next.") for role in ("user", "assistant")),
        {"type": "compaction", "summary": "Beans.", "firstKeptEntryId": "1", "systemMessage": system["message"]},
        *(pi_message(role, "Last.") for role in ("user", "assistant")),
    ]
    corpus = open_corpus(Settings(corpus=str(written(tmp_path, pi_session("a", entries)))), facts=False)
    dialogues = [case.dialogue for case in corpus.cases]
    kept = [[turn.text for turn in own.turns if turn.text in ("The code is 4711.", "Redacted.")] for own in dialogues]
    assert kept == [["The code is 4711."], left, left]
    assert all(own.system == "You garden." and "dig" in own.tools and len(own.probes) == 1 for own in dialogues)
