"""BEAM: long chats with an assistant in which facts change, then questions about them."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from memtrial.corpora.long_chats import SYSTEM
from memtrial.schema.dialogue import QUESTION, Case, Dialogue, Fact, Notes, Probe, ProbeLabels
from memtrial.strategies import Turn

_GENERATORS_MARK = re.compile(r"\s*->->[^\n]*\Z")


def read_beam(name: str, chat: Path, questions: Path, notes: Notes) -> Case:
    turns = tuple(_turns(json.loads(chat.read_bytes())))
    positions = {turn.id: position for position, turn in enumerate(turns)}
    probes, labels = [], {}
    for kind, listed in json.loads(questions.read_bytes()).items():
        for number, question in enumerate(listed):
            asked = Turn(QUESTION, "user", question["question"], time=turns[-1].time)
            probes.append(Probe(f"{name}/{kind}{number}", len(turns), (asked,)))
            labels[probes[-1].id] = _labels(kind.replace("_", " "), question, turns, positions, notes)
    return Case(Dialogue(name, turns, tuple(probes), SYSTEM), labels, tuple((str(turn.visit),) for turn in turns))


def _turns(batches: list[dict[str, Any]]) -> Iterator[Turn]:
    for number, batch in enumerate(batches, 1):
        messages = [message for exchange in batch["turns"] for message in exchange]
        day = next((own["time_anchor"] for own in (batch, *messages) if own.get("time_anchor")), None)
        time = datetime.strptime(day, "%B-%d-%Y").replace(tzinfo=UTC) if day else None
        for message in messages:
            text = _GENERATORS_MARK.sub("", message["content"].strip())
            yield Turn(f"m{message['id']}", message["role"], text, time=time, visit=f"v{number}")


def _labels(
    kind: str, question: dict[str, Any], turns: Sequence[Turn], positions: dict[str, int], notes: Notes
) -> ProbeLabels:
    if kind == "abstention":
        notes["unanswerable questions, scored apart"] += 1
        return ProbeLabels(kind=kind, status="unanswerable")
    answer = question.get("answer") or question.get("ideal_answer") or question.get("ideal_summary")
    sources, old = question.get("source_chat_ids"), []
    if kind == "knowledge update" and isinstance(sources, dict):
        old = _ids(sources.get("original_info"))
        sources = sources.get("updated_info")
    if not (evidence := _ids(sources)) or not positions.keys() >= set(evidence):
        notes["questions left out: their evidence is missing or names no turn"] += 1
        return ProbeLabels(kind=kind, answer=answer, status="unresolved")
    replaced = tuple(Fact((positions[name],)) for name in old if name in positions)
    facts = tuple(Fact((positions[name],), replaces=replaced) for name in evidence)
    return ProbeLabels(facts, tuple(sorted({str(turns[fact.turns[0]].visit) for fact in facts})), kind, answer)


def _ids(sources: object) -> list[str]:
    """From a list, nested lists or a dict of lists."""
    if isinstance(sources, dict | list):
        parts = sources.values() if isinstance(sources, dict) else sources
        return list(dict.fromkeys(name for part in parts for name in _ids(part)))
    return [] if sources is None else [f"m{sources}"]
