"""LongMemEval: one question after about fifty visits."""

from datetime import UTC, datetime
from typing import Any

from memtrial.corpora.locomo import SYSTEM
from memtrial.schema.dialogue import Case, Dialogue, Fact, Notes, Probe, ProbeLabels
from memtrial.strategies import Turn
from memtrial.strategies.messages.blocks import read_content


def longmemeval_case(record: dict[str, Any], notes: Notes) -> Case:
    # Only roles, text and dates reach a turn: `has_answer` and the visits' own ids give the evidence away.
    visits = sorted(
        zip(map(_time, record["haystack_dates"]), record["haystack_sessions"], strict=True), key=lambda v: v[0]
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
    topics = tuple(sorted({str(turns[position].visit) for position in evidence}))
    if name.endswith("_abs"):
        notes["unanswerable questions, scored apart"] += 1
        labels = ProbeLabels(facts, topics, kind, None, "unanswerable")
    else:
        notes["questions left out: no turn is marked as their evidence"] += not facts
        labels = ProbeLabels(facts, topics, kind, str(record["answer"]), "scored" if facts else "unresolved")
    question = Turn("question", "user", record["question"], time=_time(record["question_date"]))
    dialogue = Dialogue(name, tuple(turns), (Probe(name, len(turns), (question,)),), SYSTEM)
    return Case(dialogue, {name: labels}, tuple((str(turn.visit),) for turn in turns))


def _time(written: str) -> datetime:
    day, _, clock = written.split()
    return datetime.strptime(f"{day} {clock}", "%Y/%m/%d %H:%M").replace(tzinfo=UTC)
