import json
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import pytest
from helpers import START, chat, count_words
from histories import langchain, said

import memtrial
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.builtin.compact.economy import CachePrices

NOISE = "\n".join(f"row of plain output number {n}" for n in range(150))


def step(number, result=NOISE, prose="", **arguments):
    call = ToolCall(f"c{number}", "tool", json.dumps(arguments or {"page": number}))
    return [
        Turn(f"a{number}", "assistant", prose, tool_calls=(call,)),
        Turn(f"r{number}", "tool", result, tool_call_id=call.id),
    ]


def run(*first, steps=30):
    return [*chat("Fix the parser."), *(turn for own in (*first, *map(step, range(100, 100 + steps))) for turn in own)]


def prompts(turns, spec="compact", budget=None):
    conversation, messages = memtrial.Conversation(spec, budget, tokenizer=count_words, strict=True), langchain(turns)
    return [said(conversation.prepare(messages[:end])) for end in range(1, len(turns) + 1, 2)]


def rewrites(sent):
    return [n for n, (before, now) in enumerate(pairwise(sent), 1) if now[: len(before)] != before]


def text_of(prompt):
    return "\n".join(text + "".join(call.arguments for call in calls) for _, text, calls, _ in prompt)


def size(prompt):
    return sum(
        count_words(text) + sum(count_words(call.arguments) for call in calls) + 4 for _, text, calls, _ in prompt
    )


def bill(sent):
    shared = [
        next((n for n, (a, b) in enumerate(zip(x, y, strict=False)) if a != b), len(x))
        for x, y in pairwise([[], *sent])
    ]
    return sum(0.1 * size(prompt[:n]) + 1.25 * size(prompt[n:]) for prompt, n in zip(sent, shared, strict=True))


def test_it_appends_between_a_few_rewrites_and_costs_less_than_the_whole_history():
    sent = prompts(run())
    assert 2 <= len(rewrites(sent)) <= 15 and bill(sent) < 0.85 * bill(prompts(run(), "buffer"))
    assert all(
        prompt[0][1] == "Fix the parser." and [m[1] for m in prompt[-3::2]] == [NOISE] * 2 for prompt in sent[2:]
    )


def test_a_short_run_and_a_chat_are_left_alone():
    for turns in (run(steps=3), chat(*[NOISE] * 21)):
        assert prompts(turns) == prompts(turns, "buffer")


def test_without_a_cache_it_rewrites_at_every_call():
    assert rewrites(prompts(run(steps=6), "compact:read=1")) == [4, 5, 6]


def test_after_a_pause_a_rewrite_is_free():
    turns = run(step(1), step(2), step(3), step(4, NOISE * 6), steps=1)
    for minutes, expected in ((1, []), (6, [5])):
        dated = [replace(turn, time=START + timedelta(minutes=minutes * (turn is turns[-1]))) for turn in turns]
        assert rewrites(prompts(dated)) == expected


def test_a_rewrite_is_due_when_its_savings_pass_its_cost():
    prices = CachePrices(0.1, 1.25)
    # Nine reads of 2,000 tokens save 1,800, and each token written again costs 1.15 more.
    assert [prices.is_due(2000, rewritten, 20, cold=False) for rewritten in (1560, 1570)] == [True, False]


def test_conclusions_actions_and_standing_errors_stay_and_what_is_superseded_goes():
    def script(version):
        return "\n".join(
            ["write run.py", *(f"call_number_{n}(with_a_value)" for n in range(20)), f"print('version {version}')"]
        )

    sent = text_of(
        prompts(
            run(
                step(1, "ok", f"The cause is the cache. {'I wonder about it. ' * 40}I will clear it.", text=script(1)),
                step(2, f"{NOISE}\nKeyError: 'mended'", command="run tests"),
                step(3, "ok", text=script(2)),
                step(4, f"{NOISE}\nall passed", command="run tests"),
                step(5, f"{NOISE}\nerror: no disk space", command="deploy"),
            )
        )[-1]
    )
    assert all(
        kept in sent for kept in ("The cause is the cache.", "I will clear it.", "version 2", "error: no disk space")
    )
    assert "mended" not in sent and sent.count("call_number_7(") == 2, "calls stay as they were written"


def test_a_silent_agent_keeps_the_file_that_it_read_last():
    def listing(value):
        return "\n".join(f"{n}\t    parser_setting_{n} = load({value}, {n})" for n in range(1, 25))

    sent = text_of(prompts(run(step(1, listing(1), path="a.py"), step(2, listing(2), path="a.py"), steps=10))[-1])
    assert "parser_setting_9 = load(2, 9)" in sent and "load(1, 9)" not in sent and "left out" in sent


@pytest.mark.parametrize("budget", [50, 400, 3000])
def test_a_budget_is_a_hard_limit(budget):
    sent = prompts(run(steps=60), budget=budget)
    assert max(size(prompt[1:-2]) for prompt in sent) <= budget and len(sent[-1]) > 3


def test_under_a_budget_most_calls_still_only_append():
    assert len(rewrites(prompts(run(*(step(n, "row " * 100) for n in range(60)), steps=0), budget=1000))) < 25


def test_a_step_too_long_to_read_is_shortened_like_any_other():
    endless = "I wonder about it. " * 20_000
    assert len(text_of(prompts(run(step(1, endless, endless), steps=4))[-1])) < 30_000
