"""A command's flags, from a group of options. One that is not given is not passed on, so defaults live in one place."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin

import typer

from memtrial.schema.options import Option, flag, options_of


def with_flags(group: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Fill a command's `**options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def wrapper(**given: Any) -> None:
            command(**{name: value for name, value in given.items() if value is not None})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        parameters = own + [_as_flag(option) for option in options_of(group).values() if option.help]
        wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        return wrapper

    return decorate


def _as_flag(option: Option) -> inspect.Parameter:
    name, default, empty = option.parameter.name, option.parameter.default, inspect.Parameter.empty
    shown = f" [default: {default}]" if type(default) in (str, int, float) else ""
    described = typer.Option(
        flag(name) + "/--no-dates" * (name == "dates"), help=f"{option.help}{shown}", show_default=False
    )
    return option.parameter.replace(
        kind=inspect.Parameter.KEYWORD_ONLY,
        default=empty if default is empty else None,
        annotation=Annotated[_typed_as(option.parameter.annotation) | None, described],
    )


def _typed_as(annotation: Any) -> Any:
    """What typer should read. It is text unless the option can only be a number or a switch; `Settings` checks it."""
    kinds = set(get_args(annotation)) - {NoneType} if isinstance(annotation, UnionType) else {annotation}
    if any(get_origin(kind) in (Mapping, Sequence) for kind in kinds):
        return list[str]
    return kinds.pop() if kinds in ({bool}, {int}, {float}, {Path}) else str
