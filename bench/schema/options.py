"""Every option of a run, declared once with its type, default and help. Its class is its group.

The flags, the Python keywords, `Settings` and the manifest all come from here. So that `--help` stays quick, this file
imports nothing large, and `Settings` does the checking.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, ParamSpec, TypeVar, dataclass_transform, get_args

from annotated_types import Ge, Gt, Interval, MinLen

from memtrial.schema import defaults

P = ParamSpec("P")
R = TypeVar("R")

Format = Literal[
    "openai", "anthropic", "langchain", "sharegpt", "chatgpt", "csv", "tsv", "parquet", "hf", "native",
    "sgd", "locomo", "longmemeval", "crosswoz", "mini-swe-agent", "swe-agent", "tau2",
    "claude-code", "codex", "pi",
    "requests", "langfuse", "langsmith", "otel", "langgraph", "llamaindex", "opencode", "cline", "gemini-cli",
]  # fmt: skip
Column = Literal[
    "dialogue", "role", "text", "question", "answer", "time", "order", "id", "visit", "tool_calls", "tool_call_id",
]  # fmt: skip
Strategies = str | type | Sequence[str | type] | None
UNRECORDED = object()
"""Marks an option on which no figure depends, so that a run doesn't record it."""
_REPEATED = {"strategies": "strategy", **{f"{name}s": name for name in ("budget", "column", "role", "zone", "label")}}
_CORPUS = "A corpus's name, a file or folder of logs, or a Hugging Face dataset."
_STRATEGIES = "A SPEC such as window:messages=4; repeatable. [default: all, with controls]"


@dataclass_transform(kw_only_default=True)
class Options:
    """A group of options, each written `name: Annotated[type, limits, "help"] = default`."""

    def __init_subclass__(cls, *, kw_only: bool = True, **others: Any) -> None:
        """Only editors read `kw_only`."""
        super().__init_subclass__(**others)


class _Common(Options):
    seed: Annotated[int, "Seeds every sample, and the synthetic corpus."] = 0
    tokenizer: Annotated[
        str | None, "A hub id, folder, tiktoken encoding or estimate. [default: the priced model's]"
    ] = None


class _Files(_Common):
    """From files to dialogues."""

    format: Annotated[Format | None, f"One of {', '.join(get_args(Format))}. [default: by content]"] = None
    encoding: Annotated[str, "The files' encoding."] = "utf-8"
    columns: Annotated[Mapping[Column, str], "FIELD=NAME, such as text=Body; repeatable."] = {}
    roles: Annotated[
        Mapping[str, Literal["system", "user", "assistant", "tool"]], "NAME=ROLE, such as Shopper=user; repeatable."
    ] = {}
    messages: Annotated[
        str | None, MinLen(1), "Where each record keeps its list of messages, such as state.chat.log."
    ] = None
    date_order: Annotated[
        Literal["day-first", "month-first", "year-first"] | None,
        "day-first, month-first or year-first, for dates such as 01/02/2024.",
    ] = None
    zones: Annotated[Mapping[str, str], "NAME=OFFSET for an ambiguous time zone, such as CST=+08:00; repeatable."] = {}
    split: Annotated[str | None, "The split of a Hugging Face dataset."] = None
    skip_bad: Annotated[bool, "Go on past broken records, and count them."] = False
    limit: Annotated[int | None, Gt(0), "Use a seeded sample of this many dialogues."] = None


class ReadingOptions(_Files):
    """From files to dialogues and probes."""

    topic: Annotated[str | None, "The column or tag that holds each message's topic."] = None
    derive_facts: Annotated[bool, "Hide a labelled corpus's facts, and derive them as for a log."] = False
    audited: Annotated[bool, "Apply the public audit's corrections to LoCoMo."] = False
    per: Annotated[
        Literal["call", "turn"] | None,
        "call or turn: what a probe is. [default: call on logs; a labelled corpus's own probes]",
    ] = None
    visits: Annotated[int | None, Gt(0), "Chain this many dialogues into one returning customer."] = None
    repeat_rate: Annotated[float, Interval(ge=0, le=1), "The share of questions that are asked twice."] = 0.0


class CorpusOptions(ReadingOptions):
    part: Annotated[
        Literal["search", "held-back"] | None,
        "search or held-back: the half of the dialogues that `tune` searches on, or reports on.",
    ] = None


class _Prices(_Common):
    price: Annotated[
        str | None, "The model to price as, such as gemini-2.5-pro. [default: the log's, else the reader]"
    ] = None
    prices: Annotated[str | Path | None, "A TOML file of prices that add to or replace the built-in ones."] = None


class ReplayOptions(_Prices):
    """The models, prices and machines with which strategies are measured."""

    reader: Annotated[str, "A hub id or folder, openai:MODEL, a LangChain provider:model, or none."] = defaults.READER
    embedder: Annotated[
        str | None, "A sentence-transformers id or folder, or provider:model. [default: by language]"
    ] = None
    chat_model: Annotated[str | None, "The model that strategies call. [default: the reader]"] = None
    base_url: Annotated[str | None, "The OpenAI-compatible server of models written openai:MODEL."] = None
    timeout: Annotated[float, Gt(0), "Seconds to wait for an endpoint, or for a cluster's first worker."] = 120
    dates: Annotated[bool, "Begin a recalled turn with its date. [default: with --answers to dated questions]"] = False
    store: Annotated[
        Sequence[str], "A URL for long-term strategies; repeat it for shards. [default: a temporary SQLite file]"
    ] = ()
    jobs: Annotated[int, Interval(ge=1, le=256), UNRECORDED, "Replay in this many processes."] = 1
    scheduler: Annotated[str | None, UNRECORDED, "Replay on the Dask cluster at this address."] = None
    timed: Annotated[int, Ge(0), "How many probes to time."] = defaults.TIMED_PROBES
    timed_at: Annotated[
        int | None, Gt(0), "Time only probes whose history has about this many tokens, one in a dialogue."
    ] = None
    mode: Annotated[Literal["cold", "conversational"], "cold (no prefix reuse) or conversational."] = "cold"
    reply_tokens: Annotated[int, Gt(0), "The longest reply to a timed request or from the judge."] = 16
    no_cache: Annotated[bool, "Price the run as if the provider had no prompt cache."] = False
    max_cost: Annotated[
        float | None, Ge(0), "Stop, ready to resume, before this command spends more US dollars than this."
    ] = None


class RunOptions(ReplayOptions, CorpusOptions):
    """With those that `tune` has no use for."""

    system: Annotated[str | Path | None, "A text file with the system prompt, in place of the logged one."] = None
    tools: Annotated[str | Path | None, "A JSON file with the tool schemas, in place of the logged ones."] = None
    label_topics: Annotated[bool, "Have the chat model label topics."] = False
    label_facts: Annotated[bool, "Have the chat model label what calls needed, and save labelled.jsonl."] = False
    label_limit: Annotated[int, Gt(0), "How many calls it labels, in a seeded sample."] = 200
    concurrency: Annotated[
        Sequence[Annotated[int, Interval(ge=1, le=1024)]], "Also replay this many dialogues at once, such as 1,4,16."
    ] = ()
    answers: Annotated[
        bool, "Have the reader answer the probes that have a gold answer, or give an agent's next action."
    ] = False
    answer_limit: Annotated[int | None, Gt(0), "Answer a seeded sample of this many."] = None
    answer_tokens: Annotated[int, Gt(0), "The longest answer."] = 32
    judge: Annotated[str | None, "A model that grades the answers."] = None
    reader_prompt: Annotated[
        str | Path | None, "A file with the reader's prompt, with {context}, {question} and perhaps {date}."
    ] = None
    judge_prompt: Annotated[str | Path | None, "A file with the judge's, with {question}, {gold} and {answer}."] = None
    before: Annotated[str | None, "The strategy to compare against. [default: buffer]"] = None
    after: Annotated[str | None, "The strategy to compare, which is no control. [default: fusion]"] = None
    timed_pair: Annotated[bool, "Measure TTFT for those two only, to save the reader's time."] = False
    labels: Annotated[
        Mapping[str, str | type], "LABEL=SPEC, to call a strategy by that label in tables and plots; repeatable."
    ] = {}


class OutputOptions(Options):
    """These are no part of `Settings`."""

    out: Annotated[str | Path | None, "The run folder. [default: runs/CORPUS, with -sweep or -tune for those]"] = None
    fresh: Annotated[bool, "Measure again what the folder already holds."] = False
    # With no help it has no flag: a command always shows its progress.
    progress: bool = False


class RunArguments(OutputOptions, RunOptions, kw_only=False):
    corpus: Annotated[str | Path, _CORPUS] = defaults.CORPUS
    strategies: Annotated[Strategies, _STRATEGIES] = None
    _: KW_ONLY
    budget: Annotated[int | None, "Memory tokens for each strategy, buffer aside."] = None


class SweepArguments(OutputOptions, RunOptions, kw_only=False):
    corpus: Annotated[str | Path | None, f"{_CORPUS} [default: {defaults.CORPUS}]"] = None
    strategies: Annotated[Strategies, _STRATEGIES] = None
    _: KW_ONLY
    budgets: Annotated[Sequence[int | None] | None, "Budgets such as 250,500,1000; repeatable."] = None
    experiment: str | Path | None = None


class TuneArguments(OutputOptions, ReplayOptions, ReadingOptions, kw_only=False):
    corpus: Annotated[str | Path, _CORPUS]
    strategies: Annotated[
        Strategies, "A strategy to search, or a SPEC whose parameters then stay; repeatable. [default: all]"
    ] = None
    _: KW_ONLY
    min_recall: Annotated[float | str, "The least evidence recall to accept, as 0.9 or 90%."] = defaults.MIN_RECALL
    max_repairs: Annotated[float | str | None, "The most calls that may need a repair. [default: 3%]"] = None
    max_stale: Annotated[float | str | None, "The most stale prompts to accept. [default: 2%]"] = None
    max_p95_ms: Annotated[float | None, "The longest TTFT to accept, at the 95th percentile."] = None
    minutes: Annotated[float | None, "Stop searching after about this long, ready to resume."] = None
    requests_per_month: Annotated[int | None, "Show the bill for so many model calls."] = None
    reader: Annotated[str, "The model to time, for --max-p95-ms."] = "none"


class AuditArguments(_Prices, _Files, kw_only=False):
    corpus: Annotated[str | Path, "A file or folder of logs, or a corpus's name."]
    _: KW_ONLY
    out: Annotated[str | Path | None, "The folder for audit.json and the report. [default: runs/CORPUS-audit]"] = None
    tokenizer: Annotated[str | None, "A hub id, folder, tiktoken encoding or estimate."] = "estimate"
    quote: Annotated[bool, "Quote whole commands, and the places where a prompt changed."] = False
    progress: bool = False


class Option(NamedTuple):
    parameter: inspect.Parameter
    help: str | None
    recorded: bool


def options_of(group: type) -> dict[str, Option]:
    """The group's own options first, and then those that it inherits."""
    found: dict[str, Option] = {}
    for owner in (group, *reversed(group.__mro__[1:])):
        written = inspect.get_annotations(owner)
        positional = list(written)[: list(written).index("_")] if "_" in written else []
        for name, annotation in written.items():
            if name != "_" and name not in found:
                notes = getattr(annotation, "__metadata__", ())
                parameter = inspect.Parameter(
                    name,
                    inspect.Parameter.POSITIONAL_OR_KEYWORD if name in positional else inspect.Parameter.KEYWORD_ONLY,
                    default=vars(owner).get(name, inspect.Parameter.empty),
                    annotation=get_args(annotation)[0] if notes else annotation,
                )
                found[name] = Option(parameter, notes[-1] if notes else None, UNRECORDED not in notes)
    return found


def flag(name: str) -> str:
    return f"--{_REPEATED.get(name, name).replace('_', '-')}"


def takes_options(group: Callable[P, Options]) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """For a function with `**options`. Its callers, their editors and `help` see the group's options instead."""

    def decorate(function: Callable[..., R]) -> Callable[P, R]:
        assert isinstance(group, type)
        parameters = [option.parameter for option in options_of(group).values()]
        vars(function)["__signature__"] = inspect.signature(function).replace(parameters=parameters)
        return function

    return decorate
