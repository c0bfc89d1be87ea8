"""A corpus read into the run's database, and what is learnt of it on the way."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import cache
from itertools import islice, pairwise
from typing import Any

import msgspec

from memtrial.corpora.corpus import TUNING_DATA, open_corpus
from memtrial.corpora.model_facts import LABELLED
from memtrial.logs.reader import Advance
from memtrial.replay.folder.database import Database
from memtrial.running.replacements import replacements
from memtrial.schema.dialogue import Case, Mark, Usage, current_positions, question
from memtrial.schema.manifest import CorpusInfo, Unit
from memtrial.schema.settings import Settings
from memtrial.strategies.engine.services import Chat
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.language import language_of

_QUESTIONS_FOR_THE_LANGUAGE = 20


def stage_corpus(
    settings: Settings, database: Database, chat: Chat | None, advance: Advance | None = None
) -> CorpusInfo:
    replaced = replacements(settings)
    corpus, survey = open_corpus(settings, chat, advance=advance), _Survey()
    # The hash is of the log as it was written, so that a new system prompt doesn't make it another corpus.
    cases = survey.passing(corpus.cases)
    database.stage_cases(replace(case, dialogue=replace(case.dialogue, **replaced)) for case in cases)
    counts = [probes for _, probes in database.probe_counts()]
    if not sum(counts) and survey.per_call and survey.has_user_turns:
        if settings.per == "call":
            raise MemtrialError(f"{settings.corpus} has no reply, so no model call to measure: use --per turn")
        return stage_corpus(settings.model_copy(update={"per": "turn"}), database, chat)
    if not sum(counts):
        raise MemtrialError(f"{settings.corpus} has no user turn to measure")
    if settings.label_facts and settings.chat_model_name and not corpus.notes[LABELLED]:
        causes = "".join(f" {number:,} {what}." for what, number in corpus.notes.items() if "left out, as" in what)
        raise MemtrialError(f"no call was labelled.{causes or ' None has more than one exchange before it.'}")
    return CorpusInfo(
        name=corpus.name,
        hash=survey.hash.hexdigest(),
        credit=corpus.credit,
        synthetic="synthetic" in survey.marks,
        language=language_of(text for _, case in islice(database.cases(), 200) for text in _questions(case)),
        dialogues=len(counts),
        probes=sum(counts),
        notes=dict(sorted((+corpus.notes).items())),
        derived_facts="derived facts" in survey.marks,
        model_labelled_topics="model-labelled topics" in survey.marks,
        model_labelled_facts="model-labelled facts" in survey.marks,
        model_written="model-written" in survey.marks,
        per=survey.unit(settings),
        calls=survey.calls,
        loop_calls=survey.loop_calls,
        actions_in_text="actions in text" in survey.marks,
        tuning=TUNING_DATA.get(settings.corpus),
    )


class _Survey:
    """What is learnt of the cases as they go by, to save a second pass over the corpus."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.marks: set[Mark] = set()
        self.calls = 0
        self.loop_calls = 0
        self.per_call = False
        self.has_user_turns = False
        self._probes_are_in_the_dialogue = True

    def passing(self, cases: Iterable[Case]) -> Iterator[Case]:
        for case in cases:
            dialogue = case.dialogue
            self.hash.update(_content(case))
            self.marks.update(case.marks)
            answered = [before.role for before, turn in pairwise(dialogue.turns) if turn.role == "assistant"]
            self.calls += len(answered)
            self.loop_calls += answered.count("tool")
            self.per_call |= case.per_call
            self.has_user_turns |= any(turn.role == "user" for turn in dialogue.turns)
            if not all(current_positions(dialogue, probe) for probe in dialogue.probes):
                self._probes_are_in_the_dialogue = False
            yield case

    def unit(self, settings: Settings) -> Unit:
        if self.per_call:
            return "call"
        return "turn" if settings.per == "turn" and self._probes_are_in_the_dialogue else "probe"


def _questions(case: Case) -> Iterable[str]:
    """What users said, each once however many calls it led to."""
    if case.per_call:
        asked = (turn.text for turn in case.dialogue.turns if turn.role == "user")
    else:
        asked = (question(case.dialogue, probe) for probe in case.dialogue.probes)
    return islice(asked, _QUESTIONS_FOR_THE_LANGUAGE)


def _content(case: Case) -> bytes:
    """What the corpus's hash covers. Ids may hold a file's name, so they are left out."""
    probes = case.dialogue.probes
    # A model's name alone only picks the price, which the gate compares by itself.
    hashed = (replace(p, id="", usage=None if p.usage == Usage(0, model=p.model) else p.usage) for p in probes)
    dialogue = replace(case.dialogue, id="", probes=tuple(hashed), prompt_changes={})
    # Baselines from before facts had replaced values still compare, on their other figures.
    labels = (case.labels[probe.id] for probe in probes)
    bare = (replace(own, facts=tuple(replace(fact, replaces=()) for fact in own.facts)) for own in labels)
    content = (replace(case, dialogue=dialogue, labels={}), *bare)
    return msgspec.json.encode(_without_defaults(content), order="deterministic")


def _without_defaults(value: Any) -> Any:
    """Baselines hold the hash, so a field that is added later must not change it while it has its default."""
    if isinstance(value, str):
        return value
    if isinstance(value, tuple | list):
        return list(map(_without_defaults, value))
    kind: type = type(value)
    if not (known := _defaults(kind)):
        return value
    return {name: _without_defaults(own) for name, default in known if (own := getattr(value, name)) != default}


@cache
def _defaults(kind: type) -> list[tuple[str, object]]:
    declared = fields(kind) if is_dataclass(kind) else ()
    return [(f.name, f.default_factory() if callable(f.default_factory) else f.default) for f in declared]
