"""`--dry-run`: the requests, tokens and money that a run would take. It contacts no endpoint and keeps nothing."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from memtrial.corpora.corpus import open_corpus
from memtrial.replay.folder.database import Database
from memtrial.replay.folder.files import read_manifest
from memtrial.replay.load import sample_probe_ranges
from memtrial.replay.models.prices import Price, PriceTable
from memtrial.replay.models.services import Models
from memtrial.replay.timing import REFERENCE_PROMPT, sample_probes
from memtrial.running.answering import JUDGE_TRIALS, choose, with_dates
from memtrial.running.pricing import with_price_and_tokenizer
from memtrial.running.prompts import Prompts
from memtrial.running.runner import execute, timed_by_reader
from memtrial.schema.manifest import Manifest
from memtrial.schema.settings import ModelSpec, Settings
from memtrial.schema.table import Table, count
from memtrial.scoring.replayed import all_replayed
from memtrial.strategies.engine.services import Chat, Completion, turn_tokens
from memtrial.strategies.text.tokenizers import load_tokenizer

_OWN_CALLS, _EMBEDDING = "Strategies' and labellers' LLM calls", "Embedding"


class _Requests(NamedTuple):
    number: float
    prompt_tokens: float
    output_tokens: float


class _Tally:
    def __init__(self) -> None:
        self.phases: defaultdict[str, list[_Requests]] = defaultdict(list)

    def add(self, phase: str, requests: float, prompt: float, output: float = 0) -> None:
        if requests:
            self.phases[phase].append(_Requests(requests, prompt, output))


def estimate(settings: Settings, *, progress: bool) -> Table:
    settings = with_price_and_tokenizer(settings)
    if settings.answers:
        unlabelled = settings.model_copy(update={"label_topics": False, "label_facts": False})
        settings = with_dates(settings, open_corpus(unlabelled, facts=False).cases)
    tally, count_tokens = _Tally(), load_tokenizer(settings.tokenizer_name)

    class StandIn(Models):
        """Every reply is as long as it may be."""

        def chat(self) -> Chat | None:
            return self if settings.chat_model_name else None

        def complete(self, prompt: str, max_tokens: int) -> Completion:
            tally.add(_OWN_CALLS, 1, count_tokens(prompt), max_tokens)
            return Completion("a " * max_tokens, count_tokens(prompt), max_tokens)

    remote_embedder = ModelSpec.parse(settings.embedder or "").provider
    offline = {
        **{"reader": "none", "chat_model": None, "judge": None, "timed": 0, "concurrency": (), "answers": False},
        **{
            "reader_prompt": None,
            "judge_prompt": None,
            "store": (),
            "scheduler": None,
            "embedder": None if remote_embedder else settings.embedder,
        },
    }
    with TemporaryDirectory() as scratch:
        execute(
            settings.model_copy(update=offline), Path(scratch), fresh=False, progress=progress, models_class=StandIn
        )
        with closing(Database(Path(scratch))) as database:
            _add_requests(tally, settings, read_manifest(Path(scratch)), database)
    return _table(tally, settings)


def _add_requests(tally: _Tally, settings: Settings, manifest: Manifest, database: Database) -> None:
    count_tokens, reading = load_tokenizer(settings.tokenizer_name), settings.reader != "none"
    asked: defaultdict[str, list[tuple[str, int, int]]] = defaultdict(list)
    sample = sample_probes(database, manifest.corpus.probes, settings, count_tokens) if reading else []
    for sampled in sample:
        first = max(0, sampled.number - 1) if settings.mode == "conversational" else sampled.number
        asked[sampled.case.dialogue.id] += [
            ("Timing", n, settings.reply_tokens) for n in range(first, sampled.number + 1)
        ]
    if sample:
        references = len(sample) + 2  # With the endpoint's check and the warm-up.
        size = turn_tokens(REFERENCE_PROMPT[0], count_tokens)
        tally.add("Timing", references, references * size, references * settings.reply_tokens)
    for probe_range in sample_probe_ranges(database, settings) * len(settings.concurrency):
        asked[probe_range.case.dialogue.id] += [("Load", n, settings.reply_tokens) for n in probe_range.numbers]
    chosen, longest, actions = choose(database, settings, manifest.corpus)
    for key, case in database.cases() if chosen else ():
        asked[case.dialogue.id] += [("Answers", number, longest) for number in chosen.get(key, ())]
        if actions and (sizes := database.sizes(manifest.sizes_series, key)):
            for probe in map(case.dialogue.probes.__getitem__, chosen.get(key, ())):
                whole_history = sizes.preamble + sum(sizes.turns[: probe.at + len(probe.current)])
                tally.add("Answers", 1, whole_history, longest)
    prompts = Prompts.of(settings)
    read = timed_by_reader([arm.name for arm in manifest.arms], settings)
    for replayed in all_replayed(manifest, database):
        scores = replayed.scores()
        tally.add(_EMBEDDING, sum(s.embed_calls for s in scores), sum(s.embed_tokens for s in scores))
        for phase, number, output in asked[replayed.case.dialogue.id]:
            if phase == "Timing" and replayed.arm.name not in read:
                continue
            template = count_tokens(prompts.reader or "") if phase == "Answers" else 0
            tally.add(phase, 1, scores[number].prompt_tokens + template, output)
    if settings.judge:
        verdicts = sum(sent.number for sent in tally.phases["Answers"]) + JUDGE_TRIALS
        size = count_tokens(prompts.judge) + 2 * settings.answer_tokens
        tally.add("Judging", verdicts, verdicts * size, verdicts * prompts.judge_tokens)


def _table(tally: _Tally, settings: Settings) -> Table:
    prices = PriceTable(settings)
    tariff = prices.tariff()
    name, reader = prices.charged_by(settings.reader) or (tariff.name, tariff.reader)
    by_phase = {
        _OWN_CALLS: prices.of(settings.chat_model_name),
        _EMBEDDING: tariff.embedder,
        "Judging": prices.of(settings.judge),
    }
    # In a conversation, a provider may charge extra for writing the prompt to its cache.
    cached = 0 if settings.mode == "conversational" else None

    def totals(sent: list[_Requests], price: Price) -> list[float]:
        dollars = sum(price.at(prompt / number).dollars(prompt, output, cached) for number, prompt, output in sent)
        return [*map(sum, zip(*sent, strict=True)), dollars]

    phases = {phase: totals(sent, by_phase.get(phase) or reader) for phase, sent in tally.phases.items() if sent}
    phases["Total"] = [sum(used[column] for used in phases.values()) for column in range(4)]
    rows = [[phase, *map(count, used[:3]), f"{used[3]:,.4f}"] for phase, used in phases.items()]
    own_models = {_OWN_CALLS: settings.chat_model_name, _EMBEDDING: "the embedder", "Judging": settings.judge}
    priced = (own_models[phase] if by_phase.get(phase) else name for phase in list(phases)[:-1])
    payees = " and ".join(f"{model}'s" for model in dict.fromkeys(priced)) or f"{name}'s"
    notes = [
        f"An upper estimate at {payees} prices: the longest replies, no cache hit and no reuse. Nothing was sent.",
        f"Tokens are counted with {settings.tokenizer_name}.",
    ]
    return Table("Dry run", ["Phase", "Requests", "Input tokens", "Output tokens", "US$"], rows, notes)
