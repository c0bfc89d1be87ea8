"""What a replay bills is what `prepare` sends."""

import json
from datetime import timedelta

import pytest
from agents import WordEmbeddings
from helpers import START, count_words, matrix
from histories import history, openai
from hypothesis import given
from hypothesis import strategies as st

import memtrial
from memtrial.corpora.probes import probed_case
from memtrial.replay.contexts import measure_sizes
from memtrial.replay.player import replay, start_player
from memtrial.schema.dialogue import Dialogue
from memtrial.schema.record_packing import decode_records, encode_records
from memtrial.strategies import Services
from memtrial.strategies.engine import fetch
from memtrial.strategies.engine.positions import Positions
from memtrial.strategies.engine.registry import registered, resolve
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.engine.transcript import Transcript

SPECS = [*sorted(registered()), "compact:fetch=true", "window:evict=0.5", "fusion:evict=0.5", "focus:caution=0.3"]
OPTIONS = [{}, {"per": "turn"}, {"dates": True}, {"cache": "1h"}, {"keep_thinking": True}, {"tokenizer": len}]


def turns_of(messages):
    transcript = Transcript()
    transcript.follow(messages)
    return transcript.turns


def case_of(messages):
    return probed_case(Dialogue("d", tuple(turns_of(messages)), ()), "call", (), {}, ())


def played(made, case):
    blueprint = resolve("mine", lambda: made())
    return replay(lambda: start_player("mine", blueprint, Services(count_words), case), case)


@pytest.mark.parametrize("spec", matrix(SPECS))
def test_the_tokens_billed_are_those_of_the_messages_that_prepare_returns(spec):
    for seed, options in enumerate(OPTIONS * 2):
        messages = [message for message in openai(history(seed)) if message["role"] != "system"]
        messages = [
            {**own, "timestamp": (START + timedelta(hours=7 * n)).isoformat()} for n, own in enumerate(messages)
        ]
        budget, given = [None, 60, 300][seed % 3 - seed // 6], {"tokenizer": count_words, "strict": True, **options}

        def made(budget=budget, given=given):
            return memtrial.Conversation(spec, budget, embedder=WordEmbeddings(), **given)

        case, live = case_of(messages), made()
        sizes, records = measure_sizes(case, count_words), decode_records(encode_records(played(made, case)))
        assert records
        for number, probe in enumerate(case.dialogue.probes):
            sent = turns_of(live.prepare(messages[: probe.at + len(probe.current)]))
            tokens = sum(turn_tokens(turn, count_words) for turn in sent) + len(live.tools) * count_words(fetch.SCHEMA)
            assert records[number].prompt_tokens(sizes, number) == tokens, (options, budget, number)


@pytest.fixture
def billed(tmp_path, monkeypatch):
    """The row of a shipped memory, on Claude's messages with signed thinking, ten minutes apart."""
    thinking = {"type": "thinking", "thinking": "Let me see. " * 100, "signature": "c2ln"}
    messages = []
    for n in range(12):
        time = {"timestamp": (START + timedelta(minutes=10 * n)).isoformat()}
        messages.append({"role": "user", "content": f"Tell me of part {n}. " * 300, **time})
        messages.append({"role": "assistant", "content": [thinking, {"type": "text", "text": "Fine."}], **time})
    (tmp_path / "log.jsonl").write_text(json.dumps({"messages": messages}))

    def row(spec, **options):
        monkeypatch.setattr(memtrial, "mine", memtrial.Conversation(spec, **options), raising=False)
        quick = {"reader": "none", "timed": 0, "tokenizer": "estimate", "price": "claude-sonnet-4-5"}
        return memtrial.run(tmp_path / "log.jsonl", "memtrial:mine", out=tmp_path / "run", **quick).figures.rows[0]

    return row


def test_a_memorys_own_cache_decides_its_bill(billed):
    none, short, long = (billed("buffer", cache=cache) for cache in (None, "5m", "1h"))
    assert none.usd_input_cached == pytest.approx(none.usd_input_uncached)
    assert short.usd_input_cached == pytest.approx(1.25 * none.usd_input_cached)
    assert long.cached_share > 0.8 and long.usd_input_cached < 0.5 * none.usd_input_cached


def test_thinking_that_is_kept_after_a_cut_is_billed(billed):
    dropped, kept = (billed("window:messages=4", keep_thinking=keep) for keep in (False, True))
    assert kept.prompt_tokens == dropped.prompt_tokens and kept.usd_input_uncached > 1.05 * dropped.usd_input_uncached


def test_a_plan_of_everything_is_one_run_however_long():
    case = case_of([{"role": ("user", "assistant")[n % 2], "content": f"Part {n}."} for n in range(400)])
    records = replay(lambda: start_player("buffer", resolve("buffer"), Services(count_words), case), case)
    assert {len(own.context.turns.runs) for own in (*records[1:], *decode_records(encode_records(records))[1:])} == {1}


@given(st.lists(st.integers(0, 9)), st.lists(st.integers(0, 9)), st.integers(0, 12), st.integers(0, 12))
def test_positions_behave_as_their_list(numbers, others, start, stop):
    own = Positions(numbers)
    assert (own, own[start:stop], start in own) == (numbers, numbers[start:stop], start in numbers)
    assert [own[index] for index in range(-len(numbers), len(numbers))] == numbers * 2
    shared = own.shared_with(Positions(others))
    assert numbers[:shared] == others[:shared]
    assert numbers == others or numbers[: shared + 1] != others[: shared + 1]
