"""The tables that list and describe corpora and strategies."""

import inspect
from array import array
from collections import Counter
from collections.abc import Iterator

import numpy as np

from memtrial.corpora.corpus import BUILT_IN, credit_of, open_corpus
from memtrial.logs.reader import Advance
from memtrial.replay.peers import OUTSIDE_PEERS, PEERS
from memtrial.running.pricing import with_price_and_tokenizer
from memtrial.schema.settings import Settings
from memtrial.schema.table import Table, count, percent
from memtrial.strategies.engine.registry import load_factory, parameter_model, registered
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.language import language_of
from memtrial.strategies.text.tokenizers import load_tokenizer


def corpora_table() -> Table:
    rows = [[name, built_in.about, credit_of(built_in)] for name, built_in in BUILT_IN.items()]
    return Table("Built-in corpora", ["Name", "What", "Source"], rows, ["--corpus also takes your own logs."], range(3))


def describe(settings: Settings, advance: Advance | None = None) -> Table:
    if not settings.tokenizer:
        settings = with_price_and_tokenizer(settings)
    corpus, count_tokens = open_corpus(settings, advance=advance), load_tokenizer(settings.tokenizer_name)
    lengths, sizes = array("q"), array("q")
    roles, languages, totals, marks = Counter[str](), Counter[str](), Counter[str](), set[str]()
    kinds = Counter[str]()
    for case in corpus.cases:
        turns, labels = case.dialogue.turns, case.labels.values()
        lengths.append(len(turns))
        sizes.append(sum(turn_tokens(turn, count_tokens) for turn in turns))
        roles.update(turn.role for turn in turns)
        languages[language_of(turn.text for turn in turns if turn.role == "user")] += 1
        marks.update(case.marks)
        kinds.update(fact.kind for own in labels for fact in own.facts)
        usage = [probe.usage for probe in case.dialogue.probes if probe.usage]
        totals.update(
            probes=len(labels),
            calls=len(labels) if case.per_call else 0,
            with_usage=len(usage),
            recorded=sum(own.input_tokens for own in usage) or case.dialogue.recorded_input_tokens or 0,
            facts=sum(len(own.facts) for own in labels),
            with_facts=sum(bool(own.facts) and own.status == "scored" for own in labels),
            with_topics=sum(bool(own.topics) for own in labels),
            with_answers=sum(own.answer is not None for own in labels),
            attachments=sum(turn.attachments for turn in turns),
            timed=sum(turn.time is not None for turn in turns),
        )

    def coverage(key: str) -> str:
        return f"{totals[key]:,} ({percent(totals[key] / max(1, totals['probes']))})"

    names = {"zh": "Chinese", "en": "English", "other": "in other languages"}
    rows = [
        ["Dialogues", count(len(lengths))],
        ["Turns", f"{sum(lengths):,}: " + ", ".join(f"{n:,} {role}" for role, n in roles.most_common())],
        ["Turns a dialogue", _spread(lengths)],
        ["Tokens a dialogue", f"{_spread(sizes)}, counted with {settings.tokenizer_name}"],
        ["Languages", ", ".join(f"{n:,} {names[language]}" for language, n in languages.most_common())],
        ["Turns with a time", count(totals["timed"])],
        ["Attachments", count(totals["attachments"])],
        ["Probes", count(totals["probes"]) + (", one for each model call" if totals["calls"] else "")],
        ["· with facts", f"{coverage('with_facts')}, {totals['facts']:,} facts{_by_kind(kinds)}"],
        ["· with topics", coverage("with_topics")],
        ["· with answers", coverage("with_answers")],
    ]
    if totals["recorded"]:
        rows += [["· with usage", coverage("with_usage")], ["Recorded input tokens", count(totals["recorded"])]]
    notes = [f"{number:,} {what}." for what, number in sorted((+corpus.notes).items())]
    title = ", ".join([corpus.name, *sorted(marks)])
    return Table(title, ["", ""], rows, notes or ["Nothing was repaired or left out."], (0, 1))


def _by_kind(kinds: Counter[str]) -> str:
    if kinds.keys() <= {"value"}:
        return ""
    return ": " + ", ".join(f"{number:,} {kind}s" for kind, number in kinds.most_common())


def _spread(values: "array[int]") -> str:
    return f"median {np.median(values):,.0f}, from {min(values):,} to {max(values):,}"


def strategy_tables() -> Iterator[Table]:
    yield from tables_of({name: name for name in sorted(registered())} | PEERS | OUTSIDE_PEERS)


def tables_of(targets: dict[str, str]) -> Iterator[Table]:
    for name, target in targets.items():
        try:
            factory = load_factory(target)
        except MemtrialError as error:
            yield Table(f"{name}: {error}", [], [])
            continue
        about = (inspect.getdoc(factory) or "").partition("\n")[0]
        rows = [
            [
                parameter,
                "" if field.default is None or field.is_required() else str(field.default),
                field.description or "",
            ]
            for parameter, field in parameter_model(factory).model_fields.items()
        ]
        yield Table(f"{name}: {about}", ["Parameter", "Default", "Meaning"], rows, text_columns=(0, 1, 2))
