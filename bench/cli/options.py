"""The options that `run` and `sweep` share. One that is not given is not passed on, so defaults live in one place."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from memtrial import defaults

OptionTable = dict[str, tuple[Any, str]]

CORPUS_OPTIONS: OptionTable = {
    "limit": (int, "Use a seeded sample of this many dialogues."),
    "seed": (int, "Seeds every sample, and the synthetic corpus. [default: 0]"),
    "tokenizer": (str, "A hub id, folder or tiktoken encoding. [default: the reader's]"),
}
RUN_OPTIONS: OptionTable = {
    "corpus": (str, "A corpus's name. [default: support]"),
    "strategy": (list[str], "A SPEC such as window:messages=4; repeatable. [default: all, with controls]"),
    **CORPUS_OPTIONS,
    "reader": (str, f"A hub id or folder; none for no LLM. [default: {defaults.READER}]"),
    "embedder": (str, "A sentence-transformers id or folder. [default: by language]"),
    "chat_model": (str, "The model that strategies call. [default: the reader]"),
    "timed": (int, f"How many probes to time. [default: {defaults.TIMED_PROBES}]"),
    "repeat_rate": (float, "The share of questions that are asked twice. [default: 0]"),
    "before": (str, "The strategy to compare against. [default: buffer]"),
    "after": (str, "The strategy to compare. [default: fusion]"),
    "out": (Path, "The run folder. [default: runs/CORPUS]"),
    "fresh": (bool, "Measure again what the folder already holds."),
}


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
                annotation=Annotated[kind | None, Option(f"--{name.replace('_', '-')}", help=text, show_default=False)],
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
