"""Files as cases: a log's dialogues get probes, and a labelled format keeps its own."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from memtrial.corpora import native
from memtrial.corpora.long_chats import locomo_case, longmemeval_case
from memtrial.corpora.probes import probed_case, with_derived_facts, with_labels
from memtrial.corpora.rare_words import RareWords, is_caseless
from memtrial.corpora.task_dialogues import crosswoz_case, sgd_case
from memtrial.logs.dialogues import Format, Logged
from memtrial.logs.limits import NotALog
from memtrial.logs.reader import Advance, read_dialogues
from memtrial.schema.dialogue import Case, Notes, renamed
from memtrial.schema.settings import Settings
from memtrial.strategies.engine.core import Per
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.message import valid_text

_LABELLED = {
    "native": Format(lambda record: "memtrial" in record, native.read),
    "sgd": Format(
        lambda record: record.keys() >= {"dialogue_id", "services", "turns"}, lambda record, _: [sgd_case(record)]
    ),
    "locomo": Format(
        lambda record: record.keys() >= {"qa", "conversation"},
        lambda record, reader: [locomo_case(record, reader.notes)],
    ),
    "longmemeval": Format(
        lambda record: "haystack_sessions" in record, lambda record, reader: [longmemeval_case(record, reader.notes)]
    ),
    "crosswoz": Format(
        lambda record: record.keys() >= {"sys-usr", "messages"}, lambda record, _: [crosswoz_case(record)]
    ),
}
_FILE = re.compile(r"\A.*:(?=dialogue-\d+(?:[~+]|\Z))", re.DOTALL)
_NOTES_IN_AN_ERROR = 3
_CHARACTERS_READ_AHEAD = 5_000_000


def read_logs(paths: Sequence[Settings], notes: Notes, advance: Advance | None = None) -> Iterator[Case]:
    """As one corpus, in which ids are unique. One without an id gets its file's name and a number."""
    rare = RareWords()
    for batch in _batches(_cases(paths, notes, advance)):
        for case, needs_rare_words in batch:
            if needs_rare_words:
                rare.count(case.dialogue.turns)
        for case, needs_rare_words in batch:
            derive = with_labels if case.per_call else with_derived_facts
            yield derive(case, rare) if needs_rare_words else case


def _batches(cases: Iterable[tuple[Case, bool]]) -> Iterator[list[tuple[Case, bool]]]:
    """Only the dialogues that follow a case tell which of its words are rare. No other case waits for them."""
    batch, size = [], 0
    for case, needs_rare_words in cases:
        batch.append((case, needs_rare_words))
        size += sum(len(turn.content) for turn in case.dialogue.turns)
        if not batch[0][1] or size > _CHARACTERS_READ_AHEAD:
            yield batch
            batch, size = [], 0
    yield batch


def _cases(paths: Sequence[Settings], notes: Notes, advance: Advance | None) -> Iterator[tuple[Case, bool]]:
    """Each with whether its facts are to be derived from a script without capitals."""
    taken: Counter[str] = Counter()
    refusals: list[NotALog] = []
    for file, found in read_dialogues(paths, _LABELLED, notes, refusals, advance):
        if not found.dialogue.turns and not found.dialogue.probes:
            notes["blank dialogues left out"] += 1
            continue
        name = found.dialogue.id or f"dialogue-{len(taken) + 1}"
        while name in taken:
            taken[name] += 1
            name = f"{name}~{taken[name]}"
            notes["dialogues with a repeated id were renamed"] += 1
        taken[name] = 1
        if not found.dialogue.id and (stem := _stem(file, paths)):
            name = f"{stem}:{name}"
        if isinstance(found, Logged):
            is_chat = not found.dialogue.agent
            yield _case(found, name, paths[0].per), is_chat and is_caseless(found.dialogue.turns)
        else:
            yield (found if name == found.dialogue.id else renamed(found, name)), False
    if not taken:
        counted = "".join(f"; {n} {what}" for what, n in notes.most_common(_NOTES_IN_AN_ERROR) if n)
        raise MemtrialError("\n".join([f"{paths[0].corpus} holds no dialogue{counted}", *map(str, refusals)]))


def without_file(name: str) -> str:
    """A dialogue's id as a seed takes it, so that no file's name decides a result."""
    return _FILE.sub("", name)


def _case(logged: Logged, name: str, per: Per | None) -> Case:
    case = probed_case(replace(logged.dialogue, id=name), per, logged.topics, logged.usage, logged.marks, logged.calls)
    own = tuple(probe for probe in case.dialogue.probes if probe.at + len(probe.current) >= logged.borrowed)
    labels = {probe.id: case.labels[probe.id] for probe in own if case.labels}
    return replace(case, dialogue=replace(case.dialogue, probes=own), labels=labels)


def _stem(file: str, paths: Sequence[Settings]) -> str:
    """A member's path below its folder or archive, or a single file's name, without its suffixes."""
    above = next((path.corpus for path in paths if Path(path.corpus) in Path(file).parents), None)
    inside = Path(file).relative_to(above).as_posix() if above else Path(file).name
    return valid_text(re.sub(r"(\.[A-Za-z][A-Za-z0-9]{1,6}){1,2}$", "", inside))
