"""The options that `run` and `sweep` share. One that is not given is not passed on, so defaults live in one place."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from memtrial.schema import defaults

OptionTable = dict[str, tuple[Any, str]]

CORPUS_OPTIONS: OptionTable = {
    "format": (
        str,
        "openai, anthropic, langchain, sharegpt, chatgpt, mini-swe-agent, swe-agent, tau2, csv, tsv, parquet, hf or "
        "native. [default: by content]",
    ),
    "encoding": (str, "The files' encoding. [default: utf-8]"),
    "columns": (list[str], "FIELD=NAME, such as text=Body; repeatable."),
    "roles": (list[str], "NAME=ROLE, such as Shopper=user; repeatable."),
    "messages": (str, "Where each record keeps its list of messages, such as state.chat.log."),
    "date_order": (str, "day-first, month-first or year-first, for dates such as 01/02/2024."),
    "zones": (list[str], "NAME=OFFSET for an ambiguous time zone, such as CST=+08:00; repeatable."),
    "split": (str, "The split of a Hugging Face dataset."),
    "skip_bad": (bool, "Go on past broken records, and count them."),
    "topic": (str, "The column or tag that holds each message's topic."),
    "derive_facts": (bool, "Hide a labelled corpus's facts, and derive them as for a log."),
    "audited": (bool, "Apply the public audit's corrections to LoCoMo."),
    "per": (str, "call or turn: what a probe is. [default: call on logs; a labelled corpus's own probes]"),
    "visits": (int, "Chain this many dialogues into one returning customer."),
    "part": (str, "search or held-back: the half of the dialogues that `tune` searches on, or reports on."),
    "limit": (int, "Use a seeded sample of this many dialogues."),
    "seed": (int, "Seeds every sample, and the synthetic corpus. [default: 0]"),
    "tokenizer": (str, "A hub id, folder, tiktoken encoding or estimate. [default: the priced model's]"),
}
RUN_OPTIONS: OptionTable = {
    "corpus": (str, "A corpus's name, a file or folder of logs, or a Hugging Face dataset. [default: support]"),
    "strategy": (list[str], "A SPEC such as window:messages=4; repeatable. [default: all, with controls]"),
    **CORPUS_OPTIONS,
    "reader": (
        str,
        f"A hub id or folder, openai:MODEL, a LangChain provider:model, or none. [default: {defaults.READER}]",
    ),
    "embedder": (str, "A sentence-transformers id or folder, or provider:model. [default: by language]"),
    "dates": (bool, "Begin a recalled turn with its date where that changes, within the budget."),
    "chat_model": (str, "The model that strategies call. [default: the reader]"),
    "store": (list[str], "A URL for long-term strategies; repeat it for shards. [default: a temporary SQLite file]"),
    "jobs": (int, "Replay in this many processes. [default: 1]"),
    "scheduler": (str, "Replay on the Dask cluster at this address."),
    "label_topics": (bool, "Have the chat model label topics."),
    "timed": (int, f"How many probes to time. [default: {defaults.TIMED_PROBES}]"),
    "base_url": (str, "The OpenAI-compatible server of models written openai:MODEL."),
    "timeout": (float, "Seconds to wait for an endpoint, or for a cluster's first worker. [default: 120]"),
    "mode": (str, "cold (no prefix reuse) or conversational. [default: cold]"),
    "concurrency": (str, "Also replay this many dialogues at once, such as 1,4,16."),
    "reply_tokens": (int, "The longest reply to a timed request or from the judge. [default: 16]"),
    "answers": (bool, "Have the reader answer the probes that have a gold answer, or give an agent's next action."),
    "answer_limit": (int, "Answer a seeded sample of this many."),
    "answer_tokens": (int, "The longest answer. [default: 32]"),
    "judge": (str, "A model that grades the answers."),
    "price": (str, "The model to price as, such as gemini-2.5-pro. [default: the log's, else the reader]"),
    "prices": (Path, "A TOML file of prices that add to or replace the built-in ones."),
    "no_cache": (bool, "Price the run as if the provider had no prompt cache."),
    "max_cost": (float, "Stop, ready to resume, before this command spends more US dollars than this."),
    "dry_run": (bool, "Only estimate requests, tokens and money."),
    "repeat_rate": (float, "The share of questions that are asked twice. [default: 0]"),
    "before": (str, "The strategy to compare against. [default: buffer]"),
    "after": (str, "The strategy to compare, which is no control. [default: fusion]"),
    "out": (Path, "The run folder. [default: runs/CORPUS]"),
    "fresh": (bool, "Measure again what the folder already holds."),
}


def _flag(name: str) -> str:
    return {"columns": "--column", "roles": "--role", "zones": "--zone"}.get(name, f"--{name.replace('_', '-')}")


def with_options(table: OptionTable) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Fill a command's `**options` from a table."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def wrapper(**given: Any) -> None:
            command(**{name: value for name, value in given.items() if value is not None})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        shared = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, Option(_flag(name), help=text, show_default=False)],
            )
            for name, (kind, text) in table.items()
        ]
        wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
        vars(wrapper)["__signature__"] = inspect.Signature(own + shared)
        return wrapper

    return decorate


def comma_separated(values: list[str]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",")]
