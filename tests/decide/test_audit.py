"""Logs small enough to price on paper. Haiku 4.5 costs, for a million tokens: 1 as input, 0.10 read, 1.25 written,
2 written for an hour, and 5 as output. Figures are in millionths of a dollar."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import msgspec
import pytest
from helpers import cli

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.report.audit import screen
from memtrial.schema.agent_settings import _stacks
from memtrial.schema.audit import Audit
from memtrial.schema.settings import Settings
from memtrial.strategies.text.tokenizers import load_tokenizer

HAIKU, SONNET = "claude-haiku-4-5", "claude-sonnet-4-5"
START = datetime(2026, 3, 1, 23, 50, tzinfo=UTC)
KEY = "sk-ant-api03-" + "aB3dE5gH7jK9" * 4


def words(tokens):
    """A message of so many tokens, with its overhead."""
    return " word" * (tokens - 4)


def at(minute):
    return (START + timedelta(minutes=minute)).isoformat()


def usage(read, written, hour=False):
    lives = {"ephemeral_5m_input_tokens": 0 if hour else written, "ephemeral_1h_input_tokens": written if hour else 0}
    counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written, "cache_creation": lives}
    return {"input_tokens": 0, "output_tokens": 10, **counts}


def chat(*calls, hour=False):
    """A call is its minute, the tokens that it read and wrote, and perhaps its model."""
    messages, before = [], calls[0][1] + calls[0][2] - 100
    for minute, read, written, *model in calls:
        asked = {"role": "user", "content": words(read + written - before - 10), "timestamp": at(minute)}
        reply = {"role": "assistant", "content": words(10), "model": (model or [HAIKU])[0]}
        messages += [asked, {**reply, "usage": usage(read, written, hour), "timestamp": at(minute)}]
        before = read + written
    return [{"messages": messages}]


def audited(folder, records, **options):
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    return memtrial.audit(folder / "log.jsonl", out=folder / "out", **options)


def causes(audit):
    return {cause: round(usd * 1e6) for cause, usd in audit.causes.items() if round(usd * 1e6)}


def change(audit, name):
    return next(own for own in audit.changes if own.name == name)


def millionths(usd):
    return round(usd * 1e6)


PAUSED = [(0, 0, 10_000), (1, 10_000, 4000), (13, 0, 15_000), (14, 15_000, 1000)]


def test_the_causes_add_up_to_the_bill(tmp_path):
    audit = audited(tmp_path, chat(*PAUSED, (15, 10_000, 7000), (16, 0, 18_000, SONNET)))
    assert causes(audit) == {
        "first_calls": 12_500,
        "opening_read_again": 4 * 1000 + 3000,
        "history_read_again": 400 + 500 + 600 + 2100,
        "new_content": 5000 + 3 * 1250 + 3750,
        "expired": round(14_000 * 1.15),
        "prefix_changed": round(6000 * 1.15),
        "model_changed": round(17_000 * 3.45),
    }
    assert millionths(audit.input_usd) == 37_000 * 1.25 + 35_000 * 0.1 + 18_000 * 3.75
    assert [(miss.call, miss.cause, miss.pause_minutes, miss.lost_tokens) for miss in audit.misses] == [
        (6, "model_changed", 1, 17_000),
        (3, "expired", 12, 14_000),
        (5, "prefix_changed", 1, 6000),
    ]
    assert [(day.name, day.calls) for day in audit.by_day] == [("2026-03-01", 2), ("2026-03-02", 4)]
    assert [(model.name, millionths(model.input_usd)) for model in audit.by_model] == [
        (SONNET, 67_500),
        (HAIKU, 49_750),
    ]
    assert sum(row.usd for row in audit.read_again_by_tool) == pytest.approx(audit.causes["history_read_again"])
    assert not audit.modelled


def test_the_total_is_the_recorded_bill_of_a_run(tmp_path):
    audit = audited(tmp_path, chat(*PAUSED, (16, 0, 18_000, SONNET)))
    quick = {"reader": "none", "tokenizer": "estimate", "timed": 0}
    recorded = memtrial.run(tmp_path / "log.jsonl", "buffer", out=tmp_path / "run", **quick).figures.recorded
    assert audit.input_usd + audit.output_usd == pytest.approx(recorded.usd_cached * 5 / 1000)


def test_a_small_loss_is_no_miss(tmp_path):
    audit = audited(tmp_path, chat((0, 0, 10_000), (1, 8000, 3000)))
    assert causes(audit) == {"first_calls": 12_500, "opening_read_again": 800, "new_content": 3750}


def test_the_changes_that_forget_nothing(tmp_path):
    audit = audited(tmp_path, chat(*PAUSED))
    assert millionths(change(audit, "cache_1h").usd) == 16_000 * 0.75 - round(14_000 * 1.15)
    # Two renewals in the pause and three after the end, each with a reply of one token.
    assert millionths(change(audit, "keep_warm").usd) == 2 * 1405 + 3 * 1605 - round(14_000 * 1.15)
    assert millionths(change(audit, "smaller_opening").usd) == -2 * 1250 - 2 * 100
    assert audit.recommended.names == ["keep_warm"]
    assert "cache_5m" not in [own.name for own in audit.changes]


def test_a_shorter_life_loses_the_cache_in_a_pause(tmp_path):
    audit = audited(tmp_path, chat((0, 0, 10_000), (30, 10_000, 4000), (100, 0, 15_000), hour=True))
    assert millionths(change(audit, "cache_5m").usd) == round(10_000 * 1.15) - 29_000 * 0.75
    assert [miss.call for miss in audit.misses] == [3]


def test_a_provider_is_offered_only_what_it_has(tmp_path):
    audit = audited(tmp_path, chat(*PAUSED), price="gpt-4.1-mini")
    assert "cache_life" not in [own.kind for own in audit.changes]


def agent(results, commands):
    """Each command but the last brings a result. The opening has 10,000 tokens, and each call 100."""
    messages, read, prompt = [{"role": "user", "content": "Fix it."}], 0, 10_000
    for number, (result, command) in enumerate(zip([*results, None], commands, strict=True)):
        padded = json.dumps({"command": command + " word" * (96 - tokens(f"Bash({json.dumps({'command': command})})"))})
        call = {"id": f"c{number}", "type": "function", "function": {"name": "Bash", "arguments": padded}}
        counted = {**usage(read, prompt - read), "output_tokens": 100}
        messages.append({"role": "assistant", "tool_calls": [call], "model": HAIKU, "usage": counted})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result or "done"})
        read, prompt = prompt, prompt + 100 + tokens(result or "") + 4
    return [{"messages": messages}]


def tokens(text):
    return load_tokenizer("estimate")(text)


def listing(size):
    """It ends with a name."""
    return words(size - tokens(" src/deep_end.py")) + " src/deep_end.py"


def test_a_cap_saves_the_writing_and_the_reading_of_what_it_cuts(tmp_path):
    audit = audited(tmp_path, agent([listing(12_000), words(100)], ["cat big", "ls", "ls"]))
    assert millionths(change(audit, "cap_Bash_2000").usd) == -10_000 * 1.25 - 10_000 * 0.1
    dearest = audit.read_again_by_target[0]
    assert (dearest.name[:7], dearest.tool, dearest.tokens, millionths(dearest.usd)) == (
        "cat …",
        "Bash",
        12_000,
        1200,
    )


@pytest.mark.parametrize(
    ("commands", "repair"), [(["cat src/deep_end.py", "ls"], 1210 + 1200), (["ls", "cat src/deep_end.py"], 1230)]
)
def test_a_cap_is_charged_for_what_a_later_call_needed(tmp_path, commands, repair):
    audit = audited(tmp_path, agent([listing(12_000), words(100)], ["cat big", *commands]))
    cap = change(audit, "cap_Bash_2000")
    assert (cap.recall, cap.repair_calls) == (0, 1 / 3)
    assert millionths(cap.usd) == -13_500 + repair + 750 + 12_000 * 1.25
    assert not any(name.startswith("cap") for name in audit.recommended.names)


def test_compacting_earlier_pays_for_its_summary_and_loses_facts(tmp_path):
    results = [listing(29_900), words(14_900), words(100)]
    audit = audited(tmp_path, agent(results, ["cat big", "cat more", "ls", "cat src/deep_end.py"]))
    early = change(audit, "compact_at_50000")
    # The third call has 55,000 tokens, of which it read 40,000.
    assert millionths(early.own_usd) == 4000 + 15_000 + 3000 * 5
    assert (early.lost_facts, early.repair_calls) == (1, 1 / 4)
    # It then writes the summary, and it and the next call read 30,000 and 27,000 fewer.
    assert millionths(early.usd - early.own_usd - early.repairs_usd) == pytest.approx(3750 - 3000 - 2700, abs=15)
    assert "compact_at_100000" not in [own.name for own in audit.changes]


def audited_as(folder, *transcripts):
    """Each transcript is its agent, its name and its logs, with a compaction between two logs."""
    cases = []
    for program, name, *logs in transcripts:
        for number, log in enumerate(logs):
            (path := folder / f"{name}-{number}.jsonl").write_text(json.dumps({"id": path.stem, **log[0]}))
            (case,) = open_corpus(Settings(corpus=str(path), per="call"), facts=False).cases
            own = replace(case.dialogue, agent=program, transcript=name, after_compaction=number > 0)
            cases.append(replace(case, dialogue=own))
    corpus = replace(open_corpus(Settings(corpus=str(path))), cases=cases)
    with patch("memtrial.decide.audit.ledger.open_corpus", return_value=corpus):
        return memtrial.audit(path, out=folder / "out")


def names(audit, kind):
    return {own.name for own in audit.changes if own.kind == kind}


def test_the_main_thread_and_sub_agents_each_have_their_own_cache_setting(tmp_path):
    main = chat((0, 0, 20_000), (1, 20_000, 1000), hour=True)
    audit = audited_as(tmp_path, ("claude-code", "s", main), ("claude-code", "s.a1", chat(*PAUSED)))
    assert {own.name: millionths(own.usd) for own in audit.changes if own.kind == "cache_life"} == {
        "cache_5m": -21_000 * 0.75,
        "subagent_cache_1h": 16_000 * 0.75 - round(14_000 * 1.15),
    }
    assert millionths(audit.recommended.usd) == -15_750 - 4100
    assert '"promptCacheTtl": "5m"' in on_screen(audit) and '"subagentPromptCacheTtl": "1h"' in on_screen(audit)


def test_a_setting_reaches_only_its_own_agent_and_pi_renews_by_itself(tmp_path):
    audit = audited_as(tmp_path, ("pi", "a", chat(*PAUSED)), ("cline", "b", chat((0, 0, 5000), (9, 0, 6000))))
    assert millionths(change(audit, "cache_1h").usd) == 16_000 * 0.75 - round(14_000 * 1.15)
    assert not names(audit, "keep_warm")


def using(tools, results, commands):
    log = agent(results, commands)
    for tool, message in zip(tools, log[0]["messages"][1::2], strict=False):
        message["tool_calls"][0]["function"]["name"] = tool
    return log


@pytest.mark.parametrize(
    ("program", "tools", "cut"),
    [
        # The results have 12,000 and 6,000 tokens, of five characters each. 8,000 characters are 1,600 tokens.
        ("claude-code", ("Bash", "Read"), (11_600, 0)),
        ("claude-code", ("Read", "Bash"), (10_000, 0)),
        ("claude-code", ("mcp__a", "mcp__b"), (12_000, 6000)),
        ("codex", ("shell", "read"), (10_400, 4400)),
        ("gemini-cli", ("run_shell_command", "mcp_a"), (10_400, 4400)),
        ("gemini-cli", ("run_shell_command", "read_file"), (10_400, 0)),
    ],
)
def test_a_cap_cuts_the_tools_and_the_amount_that_its_setting_does(tmp_path, program, tools, cut):
    log = using(tools, [words(12_000), words(6000)], ["ls"] * 3)
    cap = change(audited_as(tmp_path, (program, "a", log)), f"cap_{tools[0]}_2000")
    assert millionths(cap.usd) == pytest.approx(-cut[0] * (1.25 + 0.1) - cut[1] * 1.25, abs=10)


@pytest.mark.parametrize(
    ("program", "tool", "kept", "lost"),
    [
        # Where in 12,000 tokens a name stands.
        ("claude-code", "Bash", 300, 500),
        ("claude-code", "Read", 1900, 2100),
        ("codex", "shell", 700, 900),
        ("codex", "shell", 11_300, 11_100),
        ("gemini-cli", "run_shell_command", 250, 400),
        ("gemini-cli", "run_shell_command", 10_800, 10_600),
    ],
)
def test_a_cap_keeps_the_part_that_its_setting_does(tmp_path, program, tool, kept, lost):
    for place, recall in ((kept, 1), (lost, 0)):
        log = using([tool], [listing(place) + words(12_000 - place)], ["cat big", "cat src/deep_end.py"])
        assert change(audited_as(tmp_path, (program, "a", log)), f"cap_{tool}_2000").recall == recall


def test_what_has_no_setting_or_no_known_effect_is_not_recommended(tmp_path):
    log = using(["read_file"] * 2, [listing(100) + words(40_000), words(6000)], ["ls", "ls", "cat src/deep_end.py"])
    assert not audited_as(tmp_path, ("gemini-cli", "a", log)).recommended.names
    audit = audited_as(tmp_path, ("opencode", "a", log))
    assert not names(audit, "cap_results") | names(audit, "compact_earlier")


@pytest.mark.parametrize(
    ("program", "shown", "left"),
    [
        ("claude-code", [], 15_000),
        ("claude-code", [8000, 9000, 25_000], 9000),
        ("codex", [], 3000),
        # Steps have 5,500 tokens: three fit in 20,000, and two in 30% of 38,500.
        ("pi", [], 3000 + 3 * 5500),
        ("gemini-cli", [], 3000 + 2 * 5500),
    ],
)
def test_a_compaction_leaves_what_the_agents_own_do(tmp_path, program, shown, left):
    work = agent([words(5400)] * 8, ["ls"] * 9)
    # The opening is 5,000 tokens and a message of 90.
    compacted = [chat((0, 0, 5090)), *(chat((0, 0, 5000 + size)) for size in shown)]
    early = change(audited_as(tmp_path, (program, "a", work), (program, "b", *compacted)), "compact_at_50000")
    # The last call has 54,000 tokens. It read a history of 38,500, and now writes what is left instead.
    assert millionths(early.own_usd) == 4850 + 5500 + 3000 * 5
    assert millionths(early.usd - early.own_usd) == pytest.approx(left * 1.25 - 3850, abs=20)


def test_every_setting_says_what_it_affects_and_what_was_checked():
    assert all(way.affects and (way.checked or name == "own") for name, own in _stacks().items() for way in own.ways)


def test_compact_is_the_bill_of_a_run_after_repairs(tmp_path):
    commands = [f"cat file{number}" for number in range(60)]
    audit = audited(tmp_path, agent([f"{number}{words(3000)}" for number in range(59)], commands))
    quick = {"reader": "none", "tokenizer": "estimate", "timed": 0}
    rows = memtrial.run(tmp_path / "log.jsonl", ["buffer", "compact"], out=tmp_path / "run", **quick).figures.rows
    saving = (rows[1].usd_repaired - rows[0].usd_repaired) * 60 / 1000
    assert saving < 0
    assert change(audit, "compact").usd == pytest.approx(saving)


def test_the_recommended_set_is_priced_together(tmp_path):
    commands = ["cat src/deep_end.py", *(f"cat file{number}" for number in range(58)), "cat src/deep_end.py"]
    log = agent([f"{number}{words(3000)}" for number in range(59)], commands)
    for number, message in enumerate(log[0]["messages"]):
        message["timestamp"] = at(0 if number < 100 else 8)
    missed = log[0]["messages"][101]["usage"]
    missed |= usage(0, missed["cache_read_input_tokens"] + missed["cache_creation_input_tokens"])
    audit = audited(tmp_path, log)
    alone = [change(audit, name).usd for name in audit.recommended.names]
    assert len(alone) > 1
    assert sum(alone) < audit.recommended.usd < min(alone)


def test_a_log_without_usage_gets_the_modelled_bill(tmp_path):
    log = chat((0, 0, 10_000), (1, 10_000, 4000))
    log[0]["messages"][0]["content"] = words(10_000)
    for message in log[0]["messages"]:
        message.pop("usage", None)
    audit = audited(tmp_path, log, price=HAIKU)
    assert (audit.modelled, audit.modelled_calls) == (True, 2)
    assert causes(audit) == {"first_calls": 12_500, "opening_read_again": 1000, "new_content": 5000}


def requests(second):
    """Three requests, none of which read the cache. `second` changes the second and the third."""
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("look", "book")]
    said, records = [], []
    for number in range(3):
        said.append({"role": "user", "content": f"Question {number}"})
        body = {"messages": [{"role": "system", "content": f"{words(5000)} Key {KEY} at 10:00"}, *said], "tools": tools}
        body = json.loads(json.dumps(body))
        if number:
            second(body)
        said.append({"role": "assistant", "content": f"Answer {number}"})
        counts = {"prompt_tokens": 5200 + 15 * number, "prompt_tokens_details": {"cached_tokens": 0}}
        response = {"model": "gpt-4.1-mini", "choices": [{"message": said[-1]}], "usage": counts}
        records.append({"request": body, "response": response, "session_id": "s", "timestamp": at(number)})
    return records


def reworded(number, old, new):
    return lambda body: body["messages"][number].update(content=body["messages"][number]["content"].replace(old, new))


@pytest.mark.parametrize(
    ("second", "place", "before", "after"),
    [
        (reworded(0, "10:00", "10:01"), "system", "at 10:00", "at 10:01"),
        (lambda body: body["tools"].reverse(), "tool_order", "look, book", "book, look"),
        (lambda body: body["tools"].pop(), "tools", '"book"', "}]"),
        (reworded(1, "Question", "Query"), "message", "Question 0", "Query 0"),
    ],
)
def test_a_miss_shows_where_the_prompt_changed(tmp_path, second, place, before, after):
    unquoted = next(miss.change for miss in audited(tmp_path, requests(second)).misses if miss.change)
    assert unquoted.place == place and bool(unquoted.before or unquoted.after) == (place == "tool_order")
    shutil.rmtree(tmp_path / "out")
    audit = audited(tmp_path, requests(second), quote=True)
    changes = {miss.call: miss.change for miss in audit.misses}
    assert (audit.calls, changes[3]) == (3, None)
    assert changes[2].place == place and before in changes[2].before and after in changes[2].after
    assert {(tool.name, tool.calls) for tool in audit.unused_tools} == {("look", 3), ("book", 3)}
    assert all(KEY[-12:] not in path.read_text() for path in (tmp_path / "out").iterdir())


def test_a_second_audit_loses_nothing(tmp_path):
    first = audited(tmp_path, chat(*PAUSED))
    audited(tmp_path, chat(*PAUSED[:2]))
    kept = msgspec.json.decode((tmp_path / "out/earlier/1/audit.json").read_bytes(), type=Audit)
    assert (kept.schema, kept.causes) == (1, first.causes)
    (tmp_path / "out/audit.json").write_text("mine")
    with pytest.raises(memtrial.MemtrialError, match="was not written by memtrial"):
        audited(tmp_path, chat(*PAUSED))
    assert (tmp_path / "out/audit.json").read_text() == "mine"


def test_a_log_without_a_reply_is_refused(tmp_path):
    with pytest.raises(memtrial.MemtrialError, match="no model call to audit"):
        audited(tmp_path, [{"id": "a", "messages": [{"role": "user", "content": "Hello"}]}])


def test_the_command_takes_a_runs_flags(tmp_path):
    audited(tmp_path, chat(*PAUSED))
    done = cli("audit", "--corpus", "log.jsonl", "--price", SONNET, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    written = json.loads((tmp_path / "runs/log-audit/audit.json").read_text())
    assert millionths(written["causes"]["first_calls"]) == 37_500
    assert "audit.html" in done.stdout


def test_tune_opens_with_the_causes(tmp_path, capsys):
    audited(tmp_path, chat(*PAUSED))
    memtrial.tune(tmp_path / "log.jsonl", "compact", tokenizer="estimate", out=tmp_path / "tuned", progress=True)
    said = capsys.readouterr().err
    assert "input bill is US$0.0400: expired 40%, first calls 31%" in said and "`memtrial audit`" in said


def test_a_log_whose_prompt_changes_costs_in_a_run_what_it_does_here(tmp_path):
    audit = audited(tmp_path, requests(reworded(0, "10:00", "10:01")))
    quick = {"reader": "none", "tokenizer": "estimate", "timed": 0}
    recorded = memtrial.run(tmp_path / "log.jsonl", "buffer", out=tmp_path / "run", **quick).figures.recorded
    assert audit.input_usd == pytest.approx(recorded.usd_input_cached * 3 / 1000)


def request_log(*, clock=False, cache=True, counted=True):
    """Three calls of 5,000, 6,000 and 7,000 tokens, none of which reads the cache."""
    messages = []
    for call in range(3):
        size = 5000 + 1000 * call
        messages += [{"role": "user", "content": f"{call}{words(990)}"}]
        reply = {"role": "assistant", "content": [{"type": "text", "text": f"{call}{words(10)}"}]}
        counts = usage(0, size) if cache else {**usage(0, 0), "input_tokens": size}
        request = {"model": HAIKU, "system": f"The time is {at(call * clock)}{words(4000)}", "messages": list(messages)}
        response = {**reply, "type": "message", **({"usage": counts} if counted else {})}
        yield {"session_id": "s", "timestamp": at(call), "request": request, "response": response}
        messages += [reply]


def on_screen(audit):
    return " ".join(repr(audit).split())


def test_a_clock_in_the_opening_is_a_change_to_make(tmp_path):
    audit = audited(tmp_path, request_log(clock=True))
    assert audit.recommended.names == ["same_opening"]
    assert millionths(audit.recommended.usd) == -round(11_000 * 1.15)


def test_a_cache_that_is_off_is_a_change_to_make(tmp_path):
    audit = audited(tmp_path, request_log(cache=False))
    assert audit.recommended.names == ["cache_on"] and "cache_control=" in on_screen(audit)
    assert millionths(audit.recommended.usd) == 7000 * 0.25 - 11_000 * 0.9
    assert not any("same_opening" in own.name for own in audit.changes)


def test_a_clock_must_go_before_the_cache_is_turned_on(tmp_path):
    audit = audited(tmp_path, request_log(clock=True, cache=False))
    assert audit.recommended.names == ["same_opening_cache_on"]
    assert millionths(audit.recommended.usd) == 7000 * 0.25 - 11_000 * 0.9
    assert "must stop first: turning the cache on alone adds US$0.0045 (25.0%)" in on_screen(audit)


ASKED, ANSWERED = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}


@pytest.mark.parametrize(
    "records",
    [
        list(request_log(counted=False)),
        [{"messages": [ASKED, {**ANSWERED, "model": HAIKU}]}],
        [{"model": HAIKU, "messages": [ASKED, ANSWERED]}],
    ],
)
def test_a_log_without_usage_is_priced_as_its_model(tmp_path, records):
    audit = audited(tmp_path, records)
    assert audit.modelled and [part.name for part in audit.by_model] == [HAIKU]
    assert audit.input_usd == audited(tmp_path, records, price=HAIKU).input_usd
    quick = {"reader": "none", "tokenizer": "estimate", "timed": 0}
    named = memtrial.run(tmp_path / "log.jsonl", "buffer", out=tmp_path / "run", **quick).figures
    assert named.tariff["name"] == HAIKU
    (tmp_path / "log.jsonl").write_text((tmp_path / "log.jsonl").read_text().replace(HAIKU, ""))
    unnamed = memtrial.run(tmp_path / "log.jsonl", "buffer", out=tmp_path / "other", **quick).figures
    assert named.corpus.hash == unnamed.corpus.hash


CUT = '{"type": "user", "text": "好'.encode()[:-1]


@pytest.mark.parametrize("half", [b'{"request": {"mo', CUT])
def test_a_half_written_last_request_is_left_out_and_named(tmp_path, half):
    (tmp_path / "log.jsonl").write_bytes("".join(f"{json.dumps(row)}\n" for row in request_log()).encode() + half)
    audit = memtrial.audit(tmp_path / "log.jsonl", out=tmp_path / "out")
    assert audit.calls == 3 and "unfinished last line left out (log.jsonl, line 4" in on_screen(audit)


@pytest.mark.parametrize("line", [1, 3])
def test_a_line_cut_inside_a_character_costs_a_transcript_only_that_line(tmp_path, line):
    events = [
        {"type": said["role"], "uuid": str(n + 1), "parentUuid": str(n) if n else None, "sessionId": "s"}
        | {"message": {**said, "id": f"m{n}"}}
        for n, said in enumerate(chat(*PAUSED)[0]["messages"])
    ]
    lines = [json.dumps(event).encode() for event in events]
    lines.insert(line - 1, CUT)
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/s.jsonl").write_bytes(b"\n".join(lines))
    audit = memtrial.audit(tmp_path / "logs", out=tmp_path / "out")
    assert audit.calls == 4 and f"left out (first s.jsonl, line {line}:" in on_screen(audit)


def test_a_corpus_may_be_in_the_home_folder_and_out_is_no_file(tmp_path, monkeypatch):
    audited(tmp_path, chat(*PAUSED))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert memtrial.audit("~/log.jsonl", out=tmp_path / "out").calls == 4
    with pytest.raises(memtrial.MemtrialError, match="--out needs a folder"):
        memtrial.audit("~/log.jsonl", out=tmp_path / "log.jsonl")


def test_its_own_page_is_written_again_but_not_someone_elses(tmp_path):
    for _ in range(2):
        audited(tmp_path, chat((0, 0, 10_000)))
    (tmp_path / "out/audit.html").write_text("mine")
    with pytest.raises(memtrial.MemtrialError, match="not written by memtrial"):
        audited(tmp_path, chat((0, 0, 10_000)))


@pytest.mark.parametrize("first_cached", [0, 2000])
def test_a_transcript_with_no_record_of_caching_is_modelled_beside_one_that_has(tmp_path, first_cached):
    task = [{"type": "text", "text": f"<task>{words(2000)}</task><environment_details></environment_details>"}]
    talk = []
    for n in range(4):
        cached = 2000 + 100 * n if n else first_cached
        tokens = {"prompt": 2010 + 100 * n - cached, "completion": 10, "cached": cached}
        reply = {"role": "assistant", "content": words(10), "modelInfo": {"modelId": HAIKU}}
        talk += [{"role": "user", "content": words(90) if n else task}, {**reply, "metrics": {"tokens": tokens}}]
    (logs := tmp_path / "logs").mkdir()
    (logs / "task.json").write_text(json.dumps(talk))
    alone = memtrial.audit(logs, out=tmp_path / "alone")
    assert alone.modelled and alone.causes["prefix_changed"] == 0

    recorded = audited(logs, chat((0, 0, 5000), (1, 0, 5100)))
    (logs / "out").rename(tmp_path / "recorded")
    both = memtrial.audit(logs, out=tmp_path / "both")
    assert (both.modelled, both.modelled_calls) == (False, 4)
    assert both.causes["prefix_changed"] == pytest.approx(recorded.causes["prefix_changed"]) != 0
    assert "4 calls' cache reads are unknown without ui_messages.json." in screen(both).plain
