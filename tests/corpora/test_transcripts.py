"""Claude Code, Codex and pi: each call once, with the history that the model was sent."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import need

from memtrial import MemtrialError
from memtrial.corpora.convert import convert
from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings


def write(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def dialogues(path, **options):
    return [case.dialogue for case in open_corpus(Settings(corpus=str(path), **options), facts=False).cases]


def prompts(path):
    """The texts that each call was sent."""
    calls = ((dialogue, probe) for dialogue in dialogues(path) for probe in dialogue.probes)
    return [[turn.text for turn in (*dialogue.turns[: probe.at], *probe.current)] for dialogue, probe in calls]


def inputs(path):
    return [probe.usage.input_tokens for dialogue in dialogues(path) for probe in dialogue.probes]


class Claude(list):
    def __init__(self, session="s", **shared):
        self.shared, self.tip = {"sessionId": session, "cwd": "C:\\work\\shop", "isSidechain": False, **shared}, None

    def event(self, kind, **fields):
        uuid, time = f"{self.shared['sessionId']}{self.shared.get('agentId', '')}-{len(self)}", f"09:00:{len(self):02}"
        event = {"type": kind, "uuid": uuid, "parentUuid": self.tip, "timestamp": f"2026-01-05T{time}Z"}
        self.append({**event, **self.shared, **fields})
        self.tip = uuid
        return uuid

    def user(self, content, **fields):
        return self.event("user", message={"role": "user", "content": content}, **fields)

    def reply(self, content, name=None, model="claude-opus-4-6"):
        usage = {"input_tokens": 3, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 7}
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": 7}
        name = name or f"msg-{self.tip}"
        message = {"id": name, "role": "assistant", "model": model, "content": content, "usage": usage}
        return self.event("assistant", message=message)

    def exchange(self, question):
        self.user(question)
        return self.reply(question.lower())

    def call(self, name, reply=None, **arguments):
        return self.reply([{"type": "tool_use", "id": name, "name": "Read", "input": arguments}], reply)

    def result(self, name, text, failed=False, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": name, "content": text, "is_error": failed}], **fields)

    def compact(self, summary, **metadata):
        links = {"parentUuid": None, "logicalParentUuid": self.tip}
        self.event("system", subtype="compact_boundary", compactMetadata=metadata, **links)
        self.user(summary, isCompactSummary=True)


def test_a_reply_in_pieces_with_parallel_calls_is_one_call(tmp_path):
    log = Claude()
    log.user("Look")
    log.reply([{"type": "thinking", "thinking": "Two files.", "signature": "x"}], "m")
    first, second = log.call("a", "m"), log.call("b", "m")
    log.result("b", "no such file", failed=True, parentUuid=second)
    log.event("progress", data={"type": "hook_progress"}, parentUuid=first)
    log.result("a", "seven trays", parentUuid=first)
    log.event("system", subtype="stop_hook_summary", content="A hook ran.")
    log.event("attachment", attachment={"type": "hook_success", "content": "Done."})
    log.event("attachment", attachment={"type": "queued_command", "prompt": "Hurry"})
    log.reply("Seven.")
    path = write(tmp_path / "s.jsonl", log)
    assert prompts(path) == [["Look"], ["Look", "", "no such file", "seven trays", "Hurry"]]
    (dialogue,) = dialogues(path)
    assert (dialogue.transcript, dialogue.project, dialogue.agent) == ("s", "shop", "claude-code")
    assert [(turn.time.second, turn.failed) for turn in dialogue.turns[1:4]] == [(1, False), (4, True), (6, False)]
    assert (dialogue.turns[1].thinking, dialogue.probes[0].usage.hour_write_tokens) == ("Two files.", 7)


def test_compactions_and_rewinds_start_stretches_that_the_native_format_keeps(tmp_path):
    log = Claude()
    start = log.exchange("A")
    log.exchange("B")
    log.tip = start
    log.exchange("C")
    log.compact("Summary")
    log.exchange("D")
    path = write(tmp_path / "s.jsonl", log)
    assert prompts(path) == [["A"], ["A", "a", "B"], ["A", "a", "C"], ["Summary", "D"]]
    assert [(d.id, d.after_compaction) for d in dialogues(path)] == [("s", False), ("s.2", False), ("s.3", True)]
    convert(Settings(corpus=str(path)), native := tmp_path / "native.jsonl")
    assert dialogues(native) == dialogues(path) == dialogues(path, derive_facts=True)
    for source in (path, native):
        assert [p.query.text for d in dialogues(source, per="turn") for p in d.probes] == ["A", "B", "C", "D"]


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("follows", ["s-5", "s-3"])
def test_a_compaction_keeps_its_preserved_messages_after_the_summary(tmp_path, listed, follows):
    log = Claude()
    log.exchange("A")
    log.exchange("B")
    kept = {"anchorUuid": "s-5", "headUuid": "s-2", "tailUuid": "s-3", "uuids": ["s-2", "s-3"]}
    log.compact("Summary", **{"preservedMessages" if listed else "preservedSegment": kept})
    log.tip = follows
    log.exchange("C")
    assert prompts(write(tmp_path / "s.jsonl", log)) == [["A"], ["A", "a", "B"], ["Summary", "B", "b", "C"]]


def test_a_micro_compaction_clears_results_for_later_calls_only(tmp_path):
    log = Claude()
    log.user("A")
    log.call("a")
    log.result("a", "a long listing")
    log.reply("Read.")
    log.event("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["a"]})
    log.exchange("B")
    _, before, after = prompts(write(tmp_path / "s.jsonl", log))
    assert (before[2], after) == ("a long listing", ["A", "", "[Old tool result content cleared]", "Read.", "B"])


def test_every_paid_reply_is_a_call_and_no_synthetic_one(tmp_path):
    log = Claude()
    log.reply("The log begins here.")
    log.user("A")
    log.reply([])
    log.user("B")
    log.call("unanswered")
    log.call("also unanswered")
    log.user("C")
    log.reply("No response requested.", model="<synthetic>")
    log.exchange("D")
    path = write(tmp_path / "s.jsonl", log)
    assert inputs(path) == [100] * 5
    assert prompts(path)[-1][-2:] == ["No response requested.", "D"]


def test_a_projects_folder_is_read_as_it_lies(tmp_path):
    log, fork, helper = Claude("a"), Claude("b"), Claude("a", isSidechain=True, agentId="x")
    fork.tip = log.exchange("A")
    fork.exchange("B")
    helper.exchange("Search")
    path = write(tmp_path / "shop/a.jsonl", log)
    path.write_text(path.read_text().replace("}\n{", "}{") + '{"type": "summary"}\n{"type": "us')
    write(tmp_path / "shop/b.jsonl", [{**event, "sessionId": "b"} for event in (*log, *fork)])
    write(tmp_path / "shop/a/subagents/agent-x.jsonl", helper)
    write(tmp_path / "shop/a/tool-results/mail.json", [[{"role": "user", "content": "Not a transcript"}]])
    write(tmp_path / "shop/sessions-index.json", [{"version": 1, "entries": []}])
    write(tmp_path / "shop/c.jsonl", [{"type": "summary", "summary": "A title", "leafUuid": "x"}])
    assert sorted(prompts(tmp_path)) == [["A"], ["A", "a", "B"], ["Search"]]
    assert sorted(dialogue.transcript for dialogue in dialogues(tmp_path)) == ["a", "a.x", "b"]
    shares = []
    list(open_corpus(Settings(corpus=str(tmp_path)), advance=shares.append).cases)
    assert (len(shares), sum(shares)) == (6, pytest.approx(1))


def test_a_file_may_end_inside_a_character(tmp_path):
    log = Claude()
    log.exchange("A")
    path = write(tmp_path / "s.jsonl", log)
    path.write_bytes(path.read_bytes() + '{"type": "user", "message": "托'.encode()[:-1])
    assert prompts(path) == [["A"]]


def test_a_sub_agent_that_repeats_the_main_thread_leaves_it_its_calls(tmp_path):
    log, helper = Claude("a"), Claude("a", agentId="x")
    helper.tip = log.exchange("A")
    helper.exchange("B")
    write(tmp_path / "a.jsonl", log)
    write(tmp_path / "a/subagents/agent-x.jsonl", [{**e, "isSidechain": True, "agentId": "x"} for e in (*log, *helper)])
    assert [(dialogue.transcript, len(dialogue.probes)) for dialogue in dialogues(tmp_path)] == [("a", 1), ("a.x", 1)]


def test_a_broken_file_is_named_and_does_not_stop_a_folder(tmp_path):
    log = Claude()
    log.exchange("A")
    log.exchange("B")
    path = write(tmp_path / "s.jsonl", log)
    path.write_text(path.read_text().replace("\n", '\n{"type": "us\n', 1))
    (tmp_path / "a.jsonl").write_text('{"type": "us')
    corpus = open_corpus(Settings(corpus=str(tmp_path)))
    assert [len(case.labels) for case in corpus.cases] == [2]
    assert all(place in " ".join(corpus.notes) for place in ("s.jsonl, line 2", "a.jsonl, line 1"))
    with pytest.raises(MemtrialError, match=r"s\.jsonl, line 2: not valid JSON"):
        dialogues(path)


@pytest.mark.parametrize("options", [{"limit": 2}, {"part": "search"}])
def test_samples_and_halves_take_whole_transcripts(tmp_path, options):
    for name in "abcd":
        log = Claude(name)
        log.exchange("A")
        log.compact("Summary")
        log.exchange("B")
        write(tmp_path / f"{name}.jsonl", log)
    first, again, second, once_more = (dialogue.transcript for dialogue in dialogues(tmp_path, **options))
    assert first == again != second == once_more


def test_what_any_user_turn_said_is_no_fact(tmp_path):
    log = Claude()
    log.exchange("Start")
    log.user("Look at src/said.py")
    log.call("a", path=".")
    log.result("a", "src/said.py src/found.py")
    log.exchange("Go on")
    log.user("And on")
    log.call("b", path="src/said.py src/found.py")
    (case,) = open_corpus(Settings(corpus=str(write(tmp_path / "s.jsonl", log)))).cases
    assert [fact.words for fact in case.labels[case.dialogue.probes[-1].id].facts] == [("src/found.py",)]


class Codex(list):
    def __init__(self, session="s", **meta):
        self.total = 0
        self.event("session_meta", id=session, cwd="/code/shop", base_instructions={"text": "Be brief."}, **meta)
        self.event("turn_context", model="gpt-5-codex")

    def event(self, kind, **payload):
        self.append({"timestamp": f"2026-01-05T09:00:{len(self):02}Z", "type": kind, "payload": payload})

    def say(self, role, text):
        self.event("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])

    def count(self, tokens, record=False):
        self.total += tokens
        info = {"last_token_usage": {"input_tokens": tokens}, "total_token_usage": {"input_tokens": self.total}}
        if record:
            self.event("token_usage_record", response_id=f"r{self.total}", usage=info["last_token_usage"])
        for _ in range(2):
            self.event("event_msg", type="token_count", info=info)

    def exchange(self, question, tokens):
        self.say("user", question)
        self.say("assistant", question.lower())
        self.count(tokens)


@pytest.mark.parametrize("record", [False, True])
@pytest.mark.parametrize("position", [0, 2, 3])
def test_codex_counts_belong_to_their_calls_wherever_a_version_writes_them(tmp_path, position, record):
    log = Codex()
    log.say("user", "A")
    for number in (1, 2):
        items = [
            {"type": "reasoning", "summary": [], "encrypted_content": "x"},
            {"type": "function_call", "name": "shell", "arguments": "{}", "call_id": f"c{number}"},
            {"type": "function_call_output", "call_id": f"c{number}", "output": f"Exit code: {number - 1}\nOutput:"},
        ]
        for item in [*items[:position], None, *items[position:]]:
            log.event("response_item", **item) if item else log.count(100 * number, record)
    log.count(300, record)
    path = write(tmp_path / "rollout.jsonl", log)
    (dialogue,) = dialogues(path)
    assert inputs(path) == [100, 200, 300]
    assert (dialogue.system, dialogue.probes[0].usage.model) == ("Be brief.", "gpt-5-codex")
    assert [turn.failed for turn in dialogue.turns if turn.role == "tool"] == [False, True]


def test_codex_compactions_and_rollbacks(tmp_path):
    log = Codex()
    log.exchange("A", 100)
    log.exchange("B", 200)
    log.event("event_msg", type="thread_rolled_back", num_turns=1)
    log.exchange("C", 300)
    log.event("compacted", message="Summary")
    log.exchange("D", 400)
    log.event("compacted", message="", replacement_history=[{"type": "message", "role": "user", "content": "Kept"}])
    log.exchange("E", 500)
    path = write(tmp_path / "rollout.jsonl", log)
    assert prompts(path)[2:] == [["A", "a", "C"], ["A", "C", "Summary", "D"], ["Kept", "E"]]
    assert [dialogue.after_compaction for dialogue in dialogues(path)] == [False, False, True, True]


def test_a_codex_fork_repeats_calls_and_a_lookalike_session_does_not(tmp_path):
    for log in (Codex("a"), Codex("b", forked_from_id="a"), Codex("c", forked_from_id="b"), Codex("d")):
        name = log[0]["payload"]["id"]
        log.exchange("A", 100)
        log.exchange(name.upper() * 2, 200)
        write(tmp_path / f"{name}.jsonl", log)
    assert billed(tmp_path)[0] == {"a": [100, 200], "b": [200], "c": [200], "d": [100, 200]}


def test_codex_calls_that_are_alike_were_each_paid(tmp_path):
    log = Codex()
    for _ in range(3):
        log.exchange("A", 100)
        log.event("event_msg", type="thread_rolled_back", num_turns=1)
    assert inputs(write(tmp_path / "rollout.jsonl", log)) == [100] * 3


def billed(path):
    """Each transcript's calls, by their input tokens, with the notes."""
    corpus, found = open_corpus(Settings(corpus=str(path)), facts=False, partly_logged=True), {}
    for case in corpus.cases:
        found.setdefault(case.dialogue.transcript, []).extend(p.usage.input_tokens for p in case.dialogue.probes)
    return found, " ".join(+corpus.notes)


@pytest.mark.parametrize("file", ["s/subagents/agent-aside.jsonl", "agent-aside.jsonl"])
def test_a_side_question_repeats_replies_under_new_request_ids(tmp_path, file):
    log = Claude()
    log.exchange("A")
    log.exchange("B")
    write(tmp_path / "s.jsonl", [{**event, "requestId": "first"} for event in log])
    log.exchange("By the way")
    write(tmp_path / file, [{**e, "isSidechain": True, "agentId": "aside", "requestId": "second"} for e in log])
    assert billed(tmp_path)[0] == {"s": [100, 100], "s.aside": [100]}


def test_a_sub_agent_in_progress_events_is_billed_once_and_replayed_only_from_its_own_file(tmp_path):
    log, helper = Claude(), Claude(isSidechain=True, agentId="x")
    log.exchange("A")
    helper.user("Search")
    helper.call("a", "m")
    helper.call("b", "m")
    for event in helper:
        log.event("progress", data={"type": "agent_progress", "agentId": "x", "message": event})
    path = write(tmp_path / "logs/s.jsonl", log)
    convert(Settings(corpus=str(path)), native := tmp_path / "native.jsonl")
    for source in (path, native):
        assert (billed(source)[0], prompts(source)) == ({"s": [100], "s.x": [100]}, [["A"]])
    helper.result("a", "Found")
    helper.reply("Done")
    write(tmp_path / "logs/s/subagents/agent-x.jsonl", helper)
    assert (billed(path.parent)[0], inputs(path.parent)) == ({"s": [100], "s.x": [100, 100]}, [100] * 3)


def test_a_codex_sub_agent_repeats_the_counts_of_tool_calls_that_it_leaves_out(tmp_path):
    parent = Codex("p")
    parent.say("user", "A")
    parent.event("response_item", type="function_call", name="shell", arguments="{}", call_id="c")
    parent.event("response_item", type="function_call_output", call_id="c", output="Done")
    parent.count(100)
    parent.say("assistant", "a")
    parent.count(200)
    write(tmp_path / "p.jsonl", parent)
    for name in "ab":
        child = Codex(name, forked_from_id="p", source={"subagent": {"thread_spawn": {"parent_thread_id": "p"}}})
        child += [event for event in parent if "call_id" not in event["payload"]]
        child.total = parent.total
        child.exchange(name.upper() * 2, 300)
        write(tmp_path / f"{name}.jsonl", child)
    assert billed(tmp_path)[0] == {"p": [100, 200], "a": [300], "b": [300]}
    assert prompts(tmp_path)[-1] == ["A", "a", "BB"]


@pytest.mark.parametrize("folder", ["", "sessions"])
def test_an_archived_codex_fork_is_read_and_leaves_its_parent_its_calls(tmp_path, folder):
    parent, fork = Codex("p"), Codex("f", forked_from_id="p")
    parent.exchange("A", 100)
    fork.exchange("A", 100)
    fork.exchange("B", 200)
    write(tmp_path / "sessions/p.jsonl", parent)
    write(tmp_path / "archived_sessions/f.jsonl", fork)
    assert billed(tmp_path / folder)[0] == {"p": [100], "f": [200]}


def test_codex_forks_and_reverts_that_point_at_a_history_are_sent_it(tmp_path):
    def save(name, log, first):
        return write(tmp_path / name, [{**event, "ordinal": first + n} for n, event in enumerate(log)])

    page = "00000000-0000-7000-8000-000000000002"
    parent = Codex("p")
    parent.exchange("A", 100)
    parent.exchange("Reverted", 200)
    reverted = Codex("p", history_base={"thread_id": "p", "end_ordinal_exclusive": 6})
    reverted.exchange("B", 300)
    fork = Codex("f", forked_from_id="p", history_base={"thread_id": page, "end_ordinal_exclusive": 12})
    fork.exchange("C", 400)
    save("rollout-p.jsonl", parent, 0)
    save(f"rollout-p_{page}.jsonl", reverted, 6)
    alone = save("a-fork.jsonl", fork, 12)
    assert sorted(prompts(tmp_path)) == [["A"], ["A", "a", "B"], ["A", "a", "B", "b", "C"], ["A", "a", "Reverted"]]
    assert "without their parent's history" in billed(alone)[1]


def test_a_codex_tier_holds_until_the_settings_change(tmp_path):
    log = Codex()
    for tokens, settings in enumerate([{"service_tier": "priority"}, None, {}], 1):
        if settings is not None:
            log.event("event_msg", type="thread_settings_applied", thread_settings=settings)
        log.exchange("A", tokens)
    (dialogue,) = dialogues(write(tmp_path / "rollout.jsonl", log))
    assert [probe.usage.service_tier for probe in dialogue.probes] == ["priority", "priority", None]


def test_a_folder_follows_links_once_and_outlives_what_it_cannot_open(tmp_path, monkeypatch):
    for name, folder in (("a", "logs/shop"), ("b", "disk"), ("c", "logs/locked"), ("d", "saved")):
        log = Claude(name)
        log.exchange("A")
        write(tmp_path / folder / f"{name}.jsonl", log)
    logs, listed = tmp_path / "logs", Path.iterdir
    for name, target in (("work", "disk"), ("work-again", "disk"), ("up", ""), ("gone", "unmounted")):
        (logs / name).symlink_to(tmp_path / target)
    (logs / "half.zip").write_bytes(b"PK\x03\x04 cut short")
    shutil.make_archive(str(logs / "shop/a/tool-results/fetched"), "zip", tmp_path / "saved")

    def iterdir(path):
        if path.name == "locked":
            raise PermissionError("Permission denied")
        return listed(path)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    found, notes = billed(logs)
    assert found == {"a": [100], "b": [100]}
    assert all(part in notes for part in ("read locked", "read half.zip", "it, passed over (up)", "(gone)"))


def pi_message(role, text, **fields):
    usage = {"input": 3, "output": 1, "cacheRead": 90, "cacheWrite": 7} if role == "assistant" else None
    message = {"role": role, "content": [{"type": "text", "text": text}], "usage": usage, **fields}
    return {"type": "message", "message": message}


@pytest.mark.parametrize("version", [1, 3])
def test_pi_keeps_from_the_first_kept_entry_and_drops_an_aborted_reply_as_its_version_does(tmp_path, version):
    entries = [
        *(pi_message(role, text) for role, text in zip(["user", "assistant"] * 2, "AaBb", strict=True)),
        {"type": "compaction", "summary": "Summary", "firstKeptEntryIndex" if version == 1 else "firstKeptEntryId": 3},
        pi_message("user", "C"),
        pi_message("assistant", "c", stopReason="aborted"),
        pi_message("user", "D"),
        pi_message("assistant", "d"),
    ]
    if version > 1:
        entries = [{**entry, "id": n + 1, "parentId": n or None} for n, entry in enumerate(entries)]
    path = write(tmp_path / "s.jsonl", [{"type": "session", "id": "s", "cwd": "/shop", "version": version}, *entries])
    assert inputs(path) == [100] * 4
    assert prompts(path)[-1] == ["Summary", "B", "b", "C", *(["c"] if version == 1 else []), "D"]


def test_entire_has_the_reference_figures(real_data):
    found = dialogues("entire")
    usage = [probe.usage for dialogue in found for probe in dialogue.probes]
    counts = ("input_tokens", "cached_tokens", "cache_write_tokens", "hour_write_tokens")
    totals = [sum(getattr(own, name) or 0 for own in usage) for name in counts]
    assert (len(usage), totals) == (2036, [207_041_535, 196_818_722, 10_173_853, 2_322_360])
    assert sum(map(len, billed("entire")[0].values())) == 2036 + 103
    assert (len({d.transcript for d in found}), sum(d.after_compaction for d in found)) == (20, 10)


@pytest.mark.parametrize(
    ("name", "calls", "tokens"), [("codex-crud", 5, 47_257), ("pi-large", 439, 47_526_750), ("pi-branched", 6, 19_210)]
)
def test_the_samples_have_their_recorded_usage(real_data, name, calls, tokens):
    path = real_data.parent / f"samples/coding-agents/{name}.jsonl"
    need(path.exists(), "needs sample logs in samples/ beside MEMTRIAL_DATA")
    assert (len(found := inputs(path)), sum(found)) == (calls, tokens)
