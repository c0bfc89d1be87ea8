"""LoCoMo, LongMemEval and StructFlowBench: chats whose labels name the turns that a question needs."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from memtrial.schema.dialogue import QUESTION, Case, Dialogue, Fact, Notes, Probe, ProbeLabels
from memtrial.strategies import Turn
from memtrial.strategies.messages.blocks import read_content

SYSTEM = "Answer the question about the conversation in a few words. If it is not mentioned, say so."
KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}
_CITATION = re.compile(r"D:?(\d+):(\d+)")
_STRUCTFLOW_SYSTEM = "You are a helpful assistant."
_NO_LINK = "unrelatedness"


def read_locomo(path: Path, notes: Notes, dialogues: slice, audit: Path | None) -> Iterator[Case]:
    corrections = {error["question_id"]: error for error in json.loads(audit.read_bytes())} if audit else {}
    for index, record in list(enumerate(json.loads(path.read_bytes())))[dialogues]:
        for number, question in enumerate(record["qa"]):
            if error := corrections.get(f"locomo_{index}_qa{number}"):
                notes["questions corrected by the audit"] += 1
                question["evidence"] = error["correct_evidence"] or question["evidence"]
                if error["error_type"] != "WRONG_CITATION":
                    question["answer"] = error["correct_answer"]
        yield locomo_case(record, notes)


def locomo_case(record: dict[str, Any], notes: Notes) -> Case:
    """LoCoMo: months of chat between two people, then questions about it."""
    turns = tuple(_turns(record["conversation"]))
    positions = {turn.id: position for position, turn in enumerate(turns)}
    probes, labels = [], {}
    for number, question in enumerate(record["qa"]):
        asked = Turn(QUESTION, "user", question["question"], time=turns[-1].time)
        probe = Probe(f"{record['sample_id']}/q{number}", len(turns), (asked,))
        probes.append(probe)
        labels[probe.id] = _labels(question, turns, positions, notes)
    dialogue = Dialogue(record["sample_id"], turns, tuple(probes), SYSTEM)
    return Case(dialogue, labels, tuple((str(turn.visit),) for turn in turns))


def _turns(conversation: dict[str, Any]) -> Iterator[Turn]:
    visits = sorted(int(match[1]) for key in conversation if (match := re.fullmatch(r"session_(\d+)", key)))
    for visit in visits:
        written = conversation[f"session_{visit}_date_time"]
        time = datetime.strptime(written, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for line in conversation[f"session_{visit}"]:
            caption = f" [image: {line['blip_caption']}]" if line.get("blip_caption") else ""
            first = line["speaker"] == conversation["speaker_a"]
            text = line["text"] + caption
            yield Turn(line["dia_id"], "user" if first else "assistant", text, line["speaker"], time, f"v{visit}")


def _labels(question: dict[str, Any], turns: tuple[Turn, ...], positions: dict[str, int], notes: Notes) -> ProbeLabels:
    kind = KINDS[question["category"]]
    answer = str(question["answer"]) if "answer" in question else None
    evidence = _evidence(question["evidence"], positions)
    facts = tuple(Fact((position,)) for position in evidence)
    topics = tuple(sorted({str(turns[position].visit) for position in evidence}))
    if kind == "adversarial":
        notes["unanswerable questions, scored apart"] += 1
        return ProbeLabels(facts, topics, kind, None, "unanswerable")
    if not evidence:
        notes["questions left out: their evidence is missing or names no turn"] += 1
        return ProbeLabels(kind=kind, answer=answer, status="unresolved")
    if not all(citation in positions for citation in question["evidence"]):
        notes["questions whose misspelt evidence ids were repaired"] += 1
    return ProbeLabels(facts, topics, kind, answer)


def _evidence(citations: list[str], positions: dict[str, int]) -> list[int]:
    """The cited positions, or none if any citation can't be resolved: part of a label is not the label."""
    found = []
    for citation in citations:
        ids = [f"D{int(visit)}:{int(line)}" for visit, line in _CITATION.findall(citation)]
        if not ids or not all(turn_id in positions for turn_id in ids):
            return []
        found += [positions[turn_id] for turn_id in ids]
    return sorted(set(found))


def longmemeval_case(record: dict[str, Any], notes: Notes) -> Case:
    """LongMemEval: one question after about fifty visits."""
    # Only roles, text and dates reach a turn: `has_answer` and the visits' own ids give the evidence away.
    visits = sorted(
        zip(map(_visit_time, record["haystack_dates"]), record["haystack_sessions"], strict=True), key=lambda v: v[0]
    )
    turns: list[Turn] = []
    evidence = []
    for number, (time, messages) in enumerate(visits, 1):
        for message in messages:
            if not (read := read_content(message["content"])).text:
                notes["empty messages left out"] += 1
                continue
            evidence += [len(turns)] * bool(message.get("has_answer"))
            visit = f"v{number}"
            turns.append(Turn(f"t{len(turns)}", message["role"], read.text, time=time, visit=visit, opaque=read.unread))
    name, kind = record["question_id"], record["question_type"]
    facts = tuple(Fact((position,)) for position in evidence)
    if kind == "knowledge-update" and evidence:
        # The last visit with evidence has the update, and those before it what was true until then.
        old = tuple(fact for fact in facts if turns[fact.turns[0]].visit != turns[evidence[-1]].visit)
        facts = (*old, *(replace(fact, replaces=old) for fact in facts[len(old) :]))
    topics = tuple(sorted({str(turns[position].visit) for position in evidence}))
    if name.endswith("_abs"):
        notes["unanswerable questions, scored apart"] += 1
        labels = ProbeLabels(facts, topics, kind, None, "unanswerable")
    else:
        notes["questions left out: no turn is marked as their evidence"] += not facts
        labels = ProbeLabels(facts, topics, kind, str(record["answer"]), "scored" if facts else "unresolved")
    question = Turn(QUESTION, "user", record["question"], time=_visit_time(record["question_date"]))
    dialogue = Dialogue(name, tuple(turns), (Probe(name, len(turns), (question,)),), SYSTEM)
    return Case(dialogue, {name: labels}, tuple((str(turn.visit),) for turn in turns))


def _visit_time(written: str) -> datetime:
    day, _, clock = written.split()
    return datetime.strptime(f"{day} {clock}", "%Y/%m/%d %H:%M").replace(tzinfo=UTC)


def read_structflow(path: Path, dialogues: slice) -> Iterator[Case]:
    numbered = list(enumerate(json.loads(path.read_bytes())))
    return (_structflow_case(f"chat{number}", record) for number, record in numbered[dialogues])


def _structflow_case(name: str, record: dict[str, Any]) -> Case:
    """StructFlowBench: a request's facts are the earlier answers that it is linked to."""
    turns: list[Turn] = []
    requests: dict[str, int] = {}
    for number, exchange in enumerate(record["whole_conv"], 1):
        # Links count the exchanges. One chat's own names for them start again halfway.
        requests[f"c{number}"] = len(turns)
        turns.append(Turn(f"t{len(turns)}", "user", exchange["user prompt"]))
        turns.append(Turn(f"t{len(turns)}", "assistant", exchange["assistant answer"]))
    links = {requests[link["target"][0]]: link for link in record["structure"] if link["relation"] != _NO_LINK}
    probes, labels = [], {}
    for at, link in sorted(links.items()):
        probes.append(Probe(f"{name}/{turns[at].id}", at, (turns[at],)))
        answers = tuple(Fact((requests[source] + 1,)) for source in link["source"])
        labels[probes[-1].id] = ProbeLabels(answers, kind=link["relation"])
    return Case(Dialogue(name, tuple(turns), tuple(probes), _STRUCTFLOW_SYSTEM), labels)
