"""From a corpus's name to its cases."""

import hashlib
import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from importlib.resources import files
from itertools import chain, groupby, islice
from pathlib import Path
from random import Random
from typing import Literal

from memtrial.corpora.beam import read_beam
from memtrial.corpora.catalogue import catalogue, corpus_files, in_data_folder
from memtrial.corpora.coding import generate_coding
from memtrial.corpora.long_chats import read_locomo, read_structflow
from memtrial.corpora.model_facts import sampled_calls, with_model_facts
from memtrial.corpora.model_topics import with_model_topics
from memtrial.corpora.probes import probed_case, recorded_usage, with_derived_facts, with_labels
from memtrial.corpora.support import generate_support
from memtrial.corpora.task_dialogues import read_crosswoz, read_sgd, read_shuffled_sgd
from memtrial.corpora.user_logs import read_logs, without_file
from memtrial.corpora.visits import chain_visits
from memtrial.logs.checkpoints import is_postgres
from memtrial.logs.reader import Advance
from memtrial.logs.sources import is_hub_id
from memtrial.schema.defaults import LONG_CORPUS, LONG_VISITS
from memtrial.schema.dialogue import QUESTION, Case, Notes, Probe
from memtrial.schema.manifest import CHECKPOINTS, HUB_DATASET, LOCAL_FILES
from memtrial.schema.settings import Settings
from memtrial.strategies import Turn
from memtrial.strategies.engine.services import Chat
from memtrial.strategies.errors import MemtrialError

_LONGMEMEVAL_SAMPLE = "longmemeval/longmemeval_s_sample60.json"


@dataclass(frozen=True)
class Corpus:
    name: str
    credit: str
    cases: Iterable[Case]
    """Read once, lazily. `notes` is complete after that."""
    notes: Notes = field(default_factory=Counter)


@dataclass(frozen=True)
class BuiltIn:
    about: str
    source: str | None
    """Its table in the catalogue. None if it is generated."""
    read: Callable[[Settings, Notes], Iterable[Case]]
    visits: int | None = None
    """Set where it is read in a seeded shuffle: how many dialogues make a customer, unless the run says."""


def _sgd_long(settings: Settings, notes: Notes) -> Iterable[Case]:
    visits = settings.visits or LONG_VISITS
    notes[f"visit{'s' * (visits > 1)} for each customer, from shuffled dialogues: no fact crosses a visit"] = visits
    return read_shuffled_sgd(corpus_files("sgd", "dev/"), settings.seed)


def _locomo(dialogues: slice) -> Callable[[Settings, Notes], Iterable[Case]]:
    def read(settings: Settings, notes: Notes) -> Iterable[Case]:
        audit = corpus_files("locomo-audit")[0] if settings.audited else None
        return read_locomo(corpus_files("locomo")[0], notes, dialogues, audit)

    return read


def _crosswoz(dialogues: slice) -> Callable[[Settings, Notes], Iterable[Case]]:
    return lambda *_: read_crosswoz(corpus_files("crosswoz")[0], dialogues)


def _structflow(dialogues: slice) -> Callable[[Settings, Notes], Iterable[Case]]:
    return lambda *_: read_structflow(corpus_files("structflow")[0], dialogues)


def _longmemeval(_: Settings, notes: Notes) -> Iterable[Case]:
    sample = None if in_data_folder("longmemeval/longmemeval_s_cleaned.json") else in_data_folder(_LONGMEMEVAL_SAMPLE)
    notes["questions of the 500 make up this sample"] = 60 if sample else 0
    return read_logs([Settings(corpus=str(sample or corpus_files("longmemeval")[0]))], notes)


def _beam(chats: range) -> Callable[[Settings, Notes], Iterable[Case]]:
    def read(_: Settings, notes: Notes) -> Iterator[Case]:
        for number in chats:
            chat, questions = corpus_files("beam", f"{number}/")
            yield read_beam(f"chat{number}", chat, questions, notes)

    return read


def _assistant(half: str) -> Callable[[Settings, Notes], Iterable[Case]]:
    path = files("memtrial").joinpath(f"datasets/{half}.jsonl")
    return lambda _, notes: read_logs([Settings(corpus=str(path))], notes)


def _agent_runs(source: str, prefix: str = "") -> Callable[[Settings, Notes], Iterable[Case]]:
    def read(settings: Settings, notes: Notes) -> Iterable[Case]:
        return read_logs([Settings(corpus=str(path), per=settings.per) for path in corpus_files(source, prefix)], notes)

    return read


BUILT_IN = {
    "support": BuiltIn("Synthetic returning customers", None, lambda run, _: generate_support("en", run.seed)),
    "support-zh": BuiltIn("Synthetic, in Chinese", None, lambda run, _: generate_support("zh", run.seed)),
    "coding": BuiltIn("Synthetic runs of a coding agent", None, lambda run, _: generate_coding(run.seed, run.per)),
    "assistant": BuiltIn("Model-written chats with an assistant", None, _assistant("assistant")),
    "assistant-tune": BuiltIn("As many again, for tuning", None, _assistant("assistant-tune")),
    "sgd": BuiltIn("Service dialogues with tool calls", "sgd", lambda *_: read_sgd(corpus_files("sgd", "dev/"))),
    "sgd-train": BuiltIn("Its tuning split", "sgd", lambda *_: read_sgd(corpus_files("sgd", "train/"))),
    LONG_CORPUS: BuiltIn("sgd, as customers of eight visits", "sgd", _sgd_long, LONG_VISITS),
    "locomo": BuiltIn("Ten long chats, with questions", "locomo", _locomo(slice(None))),
    "locomo-tune": BuiltIn("Its first three, for tuning", "locomo", _locomo(slice(3))),
    "locomo-test": BuiltIn("Its other seven", "locomo", _locomo(slice(3, None))),
    "crosswoz": BuiltIn("Chinese travel service", "crosswoz", _crosswoz(slice(None))),
    "crosswoz-tune": BuiltIn("Its first 100, for tuning", "crosswoz", _crosswoz(slice(100))),
    "crosswoz-test": BuiltIn("Its other 400", "crosswoz", _crosswoz(slice(100, None))),
    "structflow": BuiltIn("Chats with a general assistant", "structflow", _structflow(slice(1, None, 2))),
    "structflow-tune": BuiltIn("Its tuning split", "structflow", _structflow(slice(0, None, 2))),
    "longmemeval": BuiltIn("Histories of 100,000 tokens", "longmemeval", _longmemeval),
    "beam": BuiltIn("Long chats in which facts change", "beam", _beam(range(6, 21))),
    "beam-tune": BuiltIn("Its first five, for tuning", "beam", _beam(range(1, 6))),
    "entire": BuiltIn("People's work with Claude Code, with usage", "entire", _agent_runs("entire", "dev/")),
    "entire-train": BuiltIn("Its tuning split", "entire", _agent_runs("entire", "train/")),
    "swe": BuiltIn("A coding agent's runs, with usage", "swe", _agent_runs("swe", "dev/")),
    "swe-train": BuiltIn("Its tuning split", "swe", _agent_runs("swe", "train/")),
    "tau2": BuiltIn("A service agent's runs, with usage", "tau2", _agent_runs("tau2")),
}

TUNING_DATA: dict[str, Literal["all", "part"]] = {
    "support": "all",
    "support-zh": "all",
    "assistant-tune": "all",
    "beam-tune": "all",
    "sgd-train": "all",
    "locomo": "part",
    "locomo-tune": "all",
    "crosswoz": "part",
    "crosswoz-tune": "all",
    "structflow-tune": "all",
    "entire-train": "all",
    "swe-train": "all",
}


def credit_of(built_in: BuiltIn) -> str:
    return str(catalogue()[built_in.source]["credit"]) if built_in.source else "generated by memtrial"


def open_corpus(
    settings: Settings,
    chat: Chat | None = None,
    *,
    facts: bool = True,
    partly_logged: bool = False,
    advance: Advance | None = None,
) -> Corpus:
    """Without `facts`, a log's calls have no labels. `with_labels` gives one case its own.

    `partly_logged` adds the sub-agents whose usage is known, but too few of whose messages to measure a strategy on.
    """
    corpus = _open(settings, None if settings.label_facts else advance)
    cases = corpus.cases if partly_logged else _fully_logged(corpus.cases, corpus.notes)
    if settings.topic:
        cases = _with_some_topic(cases, settings.topic)
    cases = (_with_chosen_probes(case, settings) for case in cases)
    own_visits = BUILT_IN[settings.corpus].visits if settings.corpus in BUILT_IN else None
    if visits := settings.visits or own_visits:
        cases = chain_visits(map(with_labels, cases), visits)
    if settings.part:
        cases = _half(cases, settings.seed, searched=settings.part == "search")
    if settings.limit:
        # A shuffle's start is a seeded sample already, and has the same probes however it is cut into customers.
        cases = islice(cases, settings.limit) if own_visits else _sample(cases, settings.limit, settings.seed)
    if facts or settings.label_facts or settings.label_topics or settings.repeat_rate:
        cases = map(with_labels, cases)
    if settings.label_topics:
        if chat is None:
            raise MemtrialError("--label-topics needs a model: pass --chat-model")
        cases = (with_model_topics(case, chat, corpus.notes) for case in cases)
    if settings.label_facts and chat:
        unlabelled = settings.model_copy(update={"label_facts": False, "label_topics": False, "repeat_rate": 0})
        sample = sampled_calls(open_corpus(unlabelled, facts=False).cases, settings.label_limit, settings.seed)
        cases = with_model_facts(cases, sample, chat, corpus.notes, advance)
    if settings.repeat_rate:
        cases = (_with_repeats(case, settings.repeat_rate, settings.seed) for case in cases)
    return replace(corpus, cases=cases)


def _fully_logged(cases: Iterable[Case], notes: Notes) -> Iterator[Case]:
    for case in cases:
        if "partly logged" in case.marks:
            note = "sub-agents' calls that only progress events show were left out (audit counts them)"
            notes[note] += len(case.dialogue.probes)
        else:
            yield case


def _open(settings: Settings, advance: Advance | None) -> Corpus:
    name, notes = settings.corpus, Counter[str]()
    built_in = BUILT_IN.get(name)
    if settings.audited and (built_in is None or built_in.source != "locomo"):
        raise MemtrialError("--audited is for the locomo corpora")
    if built_in:
        audit = f", with {catalogue()['locomo-audit']['credit']}" if settings.audited else ""
        return Corpus(name, credit_of(built_in) + audit, built_in.read(settings, notes), notes)
    if is_postgres(name):
        return Corpus(name, CHECKPOINTS, read_logs([settings], notes), notes)
    if Path(name).exists():
        return Corpus(Path(name).resolve().name, LOCAL_FILES, read_logs([settings], notes, advance), notes)
    if settings.format == "hf" or is_hub_id(name):
        return Corpus(name, HUB_DATASET, read_logs([settings], notes), notes)
    raise MemtrialError(f"no corpus {name!r}: it is no file or folder, nor one of {', '.join(BUILT_IN)}")


def _with_chosen_probes(case: Case, settings: Settings) -> Case:
    if settings.derive_facts:
        if not case.per_call and settings.per != "call":
            return with_derived_facts(case)
        calls = {probe.at + len(probe.current) for probe in case.dialogue.probes} if case.per_call else None
        return probed_case(case.dialogue, "call", case.turn_topics, recorded_usage(case.dialogue), case.marks, calls)
    if settings.per == "call" and not case.per_call:
        raise MemtrialError(
            f"--per call: {settings.corpus} has its own probes, and its labels are for those. "
            "Leave --per out, or add --derive-facts to measure every call with derived facts."
        )
    return case


def _with_some_topic(cases: Iterable[Case], name: str) -> Iterator[Case]:
    found = False
    for case in cases:
        found = found or bool(case.turn_topics)
        yield case
    if not found:
        raise MemtrialError(f"--topic: no message has a column or tag named {name!r}")


def _transcripts(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """The stretches of a transcript together, and any other dialogue by itself."""
    return (list(group) for _, group in groupby(cases, lambda case: case.dialogue.transcript or object()))


def _half(cases: Iterable[Case], seed: int, *, searched: bool) -> Iterator[Case]:
    """Of each two transcripts in a row, a seeded draw gives one to each half. So the halves are even, in one pass."""
    for number, stretches in enumerate(_transcripts(cases)):
        first_is_searched = hashlib.sha256(f"half:{seed}:{number // 2}".encode()).digest()[0] % 2 == 0
        if (first_is_searched == (number % 2 == 0)) == searched:
            yield from stretches


def _sample(cases: Iterable[Case], size: int, seed: int) -> Iterator[Case]:
    """Holds `size` transcripts at most. A larger sample with the same seed contains the smaller."""
    numbered = enumerate(_transcripts(cases))
    chosen = heapq.nsmallest(size, numbered, key=lambda c: hashlib.sha256(f"{seed}:{c[0]}".encode()).digest())
    for _, stretches in sorted(chosen, key=lambda pair: pair[0]):
        yield from stretches


def _with_repeats(case: Case, rate: float, seed: int) -> Case:
    """A question returns just before a later one, drawn at random. A tool step, or the last question, at once."""
    draw, probes = Random(f"{seed}:{without_file(case.dialogue.id)}"), case.dialogue.probes
    questions = [number for number, probe in enumerate(probes) if probe.current[0].role == "user"]
    places, labels = [[probe] for probe in probes], dict(case.labels)
    # Rounded at random, so that short dialogues keep the rate too.
    repeated = draw.sample(list(enumerate(probes)), int(rate * len(probes) + draw.random()))
    for number, probe in repeated:
        name = f"{probe.id}/again"
        labels[name] = labels[probe.id]
        if probe.current[0].role == "user" and number < questions[-1]:
            later = questions[draw.randrange(bisect_right(questions, number), len(questions))]
            at = probes[later].at
            time = probes[later].query.time or (case.dialogue.turns[at - 1].time if at else None)
            places[later].insert(0, Probe(name, at, (Turn(QUESTION, "user", probe.query.text, time=time),)))
        else:
            places[number].append(replace(probe, id=name))
    return replace(case, dialogue=replace(case.dialogue, probes=tuple(chain.from_iterable(places))), labels=labels)
