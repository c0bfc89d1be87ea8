import json
import math
import random
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import pytest
from helpers import START, chat, count_words, matrix
from histories import langchain, openai, said

import memtrial
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.builtin.compact.economy import CachePrices
from memtrial.strategies.builtin.compact.open_cuts import OpenCuts

NOISE = "\n".join(f"row of plain output number {n}" for n in range(150))


def step(number, result=NOISE, prose="", tool="tool", **arguments):
    call = ToolCall(f"c{number}", tool, json.dumps(arguments or {"page": number}))
    return [
        Turn(f"a{number}", "assistant", prose, tool_calls=(call,)),
        Turn(f"r{number}", "tool", result, tool_call_id=call.id),
    ]


def run(*first, steps=30):
    return [*chat("Fix the parser."), *(turn for own in (*first, *map(step, range(100, 100 + steps))) for turn in own)]


def prompts(turns, spec="compact", budget=None, written=langchain):
    conversation, messages = memtrial.Conversation(spec, budget, tokenizer=count_words, strict=True), written(turns)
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
    assert rewrites(prompts(run(steps=6), "compact:read=1")) == [3, 4, 5, 6]


def paused(minutes):
    turns = run(step(1, NOISE * 2), step(2, NOISE.upper() * 6), step(3, "ok"), step(4, "ok"), steps=1)
    return [replace(turn, time=START + timedelta(minutes=minutes * (turn is turns[-1]))) for turn in turns]


def test_after_a_pause_a_rewrite_is_free():
    assert (rewrites(prompts(paused(1))), rewrites(prompts(paused(6)))) == ([], [5])


@pytest.mark.parametrize("in_usage", [False, True])
def test_the_caches_life_is_taken_from_the_messages(in_usage):
    def written(turns):
        messages = langchain(turns)
        if in_usage:
            messages[1].response_metadata["usage"] = {"cache_creation": {"ephemeral_1h_input_tokens": 9}}
        else:
            messages[0].content = [{"type": "text", "text": "Fix it.", "cache_control": {"ttl": "1h"}}]
        return messages

    assert [rewrites(prompts(paused(minutes), written=written)) for minutes in (6, 61)] == [[], [5]]


def test_a_loop_costs_little_more_than_the_whole_history_wherever_it_ends():
    sent, whole = prompts(run(steps=40)), prompts(run(steps=40), "buffer")
    assert max(bill(sent[:end]) / bill(whole[:end]) for end in range(1, 42)) < 1.15


def last_prompt(*first, steps=30, spec="compact"):
    return text_of(prompts(run(*first, steps=steps), spec)[-1])


ADVICE = (
    "Round every half cent towards the customer, and never change a price without telling accounts. Keep amounts in "
    "whole cents until they are printed, leave last year's archive exactly as it is, and ask before you remove a test. "
    "Write dates with the day first, run the slow checks once more, and end your report with what you did not verify."
)


@pytest.mark.parametrize(
    "kept",
    [
        step(1, NOISE, tool="Skill", skill="rules"),
        step(1, NOISE, tool="read", path="docs/AGENTS.md"),
        step(1, NOISE, tool="frage", text="Which rows do you mean?"),
        step(1, NOISE, tool="worker_7", brief=ADVICE),
        step(1, ADVICE, tool="load_playbook", name="prices"),
        step(1, f"The user has answered:\n{NOISE}", command="wait"),
        step(1, NOISE, tool="consult", description="case", postcode="N1", profile_id=1, zip_code="N1"),
        step(1, NOISE, tool="generate_codes", file="codes"),
        step(1, f"These are shown only once:\n{NOISE}", command="vault init"),
        step(1, NOISE[:600], command="openssl rand"),
        step(1, NOISE, tool="http", method="POST", url="https://shop.example/orders"),
    ],
    ids=lambda kept: kept[0].content[:30],
)
def test_what_no_tool_can_bring_back_stays_whole(kept):
    sent = prompts(run(kept))[-1]
    assert sent[2][1] == kept[1].text and "left out" in sent[4][1]


def test_a_document_that_the_user_names_stays_and_so_do_the_tools_that_they_name():
    turns = run(step(1, path="notes/brief.txt"), step(2, path="notes/other.txt"), step(3, tool="ledger"))
    turns[0] = replace(turns[0], text="Follow brief.txt throughout.")
    assert [text == NOISE for _, text, _, _ in prompts(turns, "compact:keep=a+ledger")[-1][2:8:2]] == [
        True,
        False,
        True,
    ]


def test_conclusions_failures_and_the_users_asides_stay():
    aside = "<reminder>The user sent a message: use tabs.</reminder>"
    sent = last_prompt(
        step(1, "ok", f"The cause is the cache. {'I wonder about it. ' * 40}I will clear it."),
        step(2, f"{NOISE}\nerror: no disk space\n{NOISE}", command="deploy"),
        step(3, f"Exit code 2\n{NOISE}\nnothing was saved", command="back up"),
        step(4, f"{NOISE}\n{aside}", command="list"),
        step(5, f"{NOISE}\n12 passed in 0.31s", command="test"),
    )
    kept = (
        "The cause is the cache.",
        "I will clear it.",
        "no disk space",
        "Exit code 2",
        "nothing was saved",
        aside,
        "12 passed",
    )
    assert all(text in sent for text in kept) and sent.count("I wonder") < 12 and sent.count("number 75") < 15


ROWS = "\n".join(f"{n}, north, {7 * n}.50, sent" for n in range(700))


@pytest.mark.parametrize(
    ("result", "why"),
    [
        (f"{ROWS}\nERROR: payout aborted", "ERROR: payout aborted"),
        (f"KeyError: 'rate'\n{ROWS}", "KeyError: 'rate'"),
        (f"{ROWS}\nFEHLER: abgebrochen\n{ROWS}", "FEHLER: abgebrochen"),
        (f"{NOISE}\n错误：付款失败\n{NOISE}", "错误：付款失败"),
        (json.dumps({"rows": [{"status": "sent", "text": ROWS}], "status": "failed"}), '"status": "failed"'),
        (json.dumps({"stdout": ROWS, "stderr": f"no funds {ROWS}", "exit_code": 1}, indent=1), "no funds"),
        (json.dumps({"zeilen": ROWS, "ergebnis": "abgelehnt"}), '"ergebnis": "abgelehnt"'),
    ],
    ids=["last line", "first line", "German", "Chinese", "status", "stderr", "unknown field"],
)
def test_a_failure_with_no_flag_shows_in_the_stub(result, why):
    stub = prompts(run(step(1, result, command="pay"), steps=35), "compact:read=1", written=openai)[-1][2][1]
    assert "shortened" in stub and why in stub and len(stub) < 800


@pytest.mark.parametrize("answer", ["Error: the disk is full", '{"ok": false}', "写入失败：磁盘已满"])
def test_a_write_that_failed_replaces_nothing(answer):
    text = "\n".join(f"call_number_{n}(with_a_value)" for n in range(30))
    first, second = step(1, "ok", path="a.py", text=text), step(2, answer, path="a.py", text=f"{text}\nend()")
    assert prompts(run(first, second, steps=2), "compact:read=1")[-1][1][2] == first[0].tool_calls


def test_a_call_goes_whole_once_a_later_one_replaces_it_and_not_before():
    def script(version):
        return "\n".join(
            ["# run", *(f"call_number_{n}(with_a_value)" for n in range(20)), f"print('version {version}')"]
        )

    writes = [step(n, "ok", path=path, text=script(n)) for n, path in enumerate(["a.py", "b.py", "a.py"])]
    sent = prompts(run(*writes, steps=2), "compact:read=1")[-1]
    assert [calls for _, _, calls, _ in sent[1:4:2]] == [writes[1][0].tool_calls, writes[2][0].tool_calls]


LISTING = "\n".join(f"{n}\t    parser_setting_{n} = load(table, row, column, {n})" for n in range(1, 301))


def test_of_a_file_the_parts_in_question_stay_and_then_its_names():
    first = step(1, LISTING, path="a.py"), step(2, "ok", "The fault is in parser_setting_155.")
    soon, late = last_prompt(*first, steps=15), last_prompt(*first, steps=60, spec="compact:read=1")
    assert "parser_setting_156 = load" in soon and "parser_setting_55 = load" not in soon
    assert "= load" not in late and "it mentions parser_setting_1," in late


def test_a_file_that_a_notice_points_at_comes_back():
    notice = step(2, "Unchanged since the last read.", path="a.py")
    sent = prompts([*run(step(1, LISTING, path="a.py"), steps=40), *notice, *step(3)], written=openai)
    assert [LISTING in text_of(prompt) for prompt in sent[-3:]] == [False, True, True]


def test_under_a_budget_instructions_are_the_last_to_go():
    sent = prompts(run(step(1, ADVICE, tool="Skill", skill="rules"), steps=60), budget=400)[-1]
    assert ADVICE in text_of(sent) and len(sent) < 60


def test_under_a_budget_instructions_never_go_only_to_leave_room_and_failures_go_late():
    rules, failure = step(1, ADVICE * 6, tool="Skill", skill="rules"), step(2, "Error: no funds", command="pay")
    assert ADVICE in text_of(prompts(run(rules, steps=60), budget=480)[-1])
    assert "no funds" in text_of(prompts(run(failure, steps=60), budget=400)[-1])


def test_under_a_budget_the_current_plan_stays_and_an_earlier_one_goes():
    plans = [step(n, "ok", tool="aufgaben", items=[{"text": f"job {n}", "status": "pending"}]) for n in (1, 2)]
    sent = text_of(prompts(run(*plans, steps=60), budget=400)[-1])
    assert "job 2" in sent and "job 1" not in sent


@pytest.mark.parametrize("budget", [50, 400, 3000])
def test_a_budget_is_a_hard_limit(budget):
    sent = prompts(run(steps=60), budget=budget)
    assert max(size(prompt[1:-2]) for prompt in sent) <= budget and len(sent[-1]) > 3


def test_under_a_budget_most_calls_still_only_append():
    assert len(rewrites(prompts(run(*(step(n, "row " * 100) for n in range(60)), steps=0), budget=1000))) < 25


def test_a_step_too_long_to_read_is_shortened_like_any_other():
    endless = "I wonder about it. " * 20_000
    assert len(text_of(prompts(run(step(1, endless, endless), steps=4))[-1])) < 30_000


def wordy_run(steps, seed=0):
    """Long calls stay whole, so a rewrite across many of them saves too little, and their cuts are left open."""
    draw = random.Random(seed)
    listing = "\n".join(f"{n}: value_{n} = compute(other)" for n in range(200))
    choices = [(NOISE, 1500)] * 6 + [(NOISE * 8, 1), (listing, 1)] * bool(seed)
    own = (draw.choice(choices) for _ in range(steps))
    return run(
        *(
            step(n, result.replace("o", f"o{n}"), path=f"m{draw.randrange(20)}.py", query=f"x{n} " * words)
            for n, (result, words) in enumerate(own)
        ),
        steps=0,
    )


@pytest.mark.parametrize("seed", matrix([1, 2, 3], always=[1]))
def test_the_search_for_a_rewrite_stops_only_where_no_older_cut_pays(seed, monkeypatch):
    sent = prompts(wordy_run(50, seed), written=openai)
    monkeypatch.setattr(OpenCuts, "promise", lambda *_: math.inf)
    assert rewrites(sent) and sent == prompts(wordy_run(50, seed), written=openai)


def test_a_restart_weighs_few_cuts_a_call_however_many_are_open(monkeypatch):
    weighed, gain = [], CachePrices.gain
    monkeypatch.setattr(CachePrices, "gain", lambda *given, **named: weighed.append(1) or gain(*given, **named))
    messages = openai(wordy_run(150))
    assert memtrial.Conversation("compact", tokenizer=count_words, strict=True).prepare(messages) == messages
    assert len(weighed) < 5 * 150
