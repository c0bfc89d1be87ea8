"""From a SPEC, such as `window:messages=4` or `my_module:MyMemory`, to a memory."""

import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import entry_points
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError, create_model
from pydantic_core import core_schema

from memtrial.strategies.engine.selection import Selection
from memtrial.strategies.engine.services import Services
from memtrial.strategies.engine.strategy import Forgetful, Memory, Query, Strategy, offers_fetch, recall_async
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.messages.turn import Turn

ENTRY_POINT_GROUP = "memtrial.strategies"


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """The name (or `module:attr`) and the parameters, as text."""
    name, _, rest = spec.strip().partition(":")
    attribute, _, after = rest.partition(":")
    if attribute and "=" not in attribute:
        name, rest = f"{name}:{attribute}", after
    parameters: dict[str, str] = {}
    for item in _split_outside_brackets(rest, spec) if rest else ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or not key:
            raise MemtrialError(f"strategy {spec!r}: expected name=value, got {item!r}")
        if key in parameters:
            raise MemtrialError(f"strategy {spec!r}: {key} is given twice")
        parameters[key] = value[1:-1] if value.startswith("(") and value.endswith(")") else value
    return name, parameters


def format_spec(name: str, parameters: dict[str, str]) -> str:
    items = [f"{key}=({value})" if "," in value else f"{key}={value}" for key, value in parameters.items()]
    return f"{name}:{','.join(items)}" if items else name


def _split_outside_brackets(text: str, spec: str) -> list[str]:
    items, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if character == "," and depth == 0:
            items.append(text[start:index])
            start = index + 1
    if depth:
        raise MemtrialError(f"strategy {spec!r}: unbalanced brackets")
    return [*items, text[start:]]


def switched_off(without: str, known: Iterable[str]) -> frozenset[str]:
    names, known = frozenset(name.strip() for name in without.split("+")) - {""}, list(known)
    if unknown := sorted(names.difference(known)):
        raise MemtrialError(f"without: no part is named {unknown[0]!r} (there are: {', '.join(known)})")
    return names


@dataclass(frozen=True)
class Blueprint:
    """A strategy with validated parameters. Each dialogue or thread builds a memory of its own from it."""

    spec: str
    factory: Callable[..., Memory]
    arguments: dict[str, Any]
    """Every parameter, defaults included."""
    given: frozenset[str]
    takes_services: bool

    def build(self, services: Services) -> Memory:
        # Defaults are left to the factory, so a dataclass makes new lists for each memory.
        passed = {k: v for k, v in self.arguments.items() if k in self.given or isinstance(v, Blueprint)}
        return self.factory(**passed, **({"services": services} if self.takes_services else {}))

    def walk(self) -> Iterator["Blueprint"]:
        """This blueprint and those of its parts."""
        yield self
        for argument in self.arguments.values():
            if isinstance(argument, Blueprint):
                yield from argument.walk()

    def budget_under(self, budget: int | None) -> int | None:
        """`buffer` is the "before" of every comparison, so no budget applies to it."""
        return None if parse_spec(self.spec)[0] == "buffer" else budget


def _resolve_part(spec: str) -> Blueprint:
    try:
        return resolve(spec)
    except MemtrialError as error:
        raise ValueError(str(error)) from None


Part = Annotated[
    Blueprint | str,
    Field(validate_default=True),
    GetPydanticSchema(lambda *_: core_schema.no_info_after_validator_function(_resolve_part, core_schema.str_schema())),
]
"""A parameter that names another strategy."""


@cache
def registered() -> dict[str, str]:
    """Each strategy's name and its `module:attr`."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


def resolve(spec: str, factory: Callable[..., Any] | None = None) -> Blueprint:
    name, given = parse_spec(spec)
    factory = factory or load_factory(name)
    model = parameter_model(factory)
    try:
        arguments = dict(model.model_validate(given))
    except ValidationError as error:
        known = ", ".join(model.model_fields) or "none"
        problems = [
            f"no parameter {problem['loc'][0]!r} (it has: {known})"
            if problem["type"] == "extra_forbidden"
            else f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        if any(field.annotation is Services for field in model.model_fields.values()):
            problems.append("the parameter that takes Services must be named services")
        raise MemtrialError(f"strategy {spec!r}: {'; '.join(problems)}") from None
    return Blueprint(spec, factory, arguments, frozenset(given), "services" in inspect.signature(factory).parameters)


def load_factory(name: str) -> Callable[..., Memory]:
    factory: Callable[..., Memory] = load_object(name)
    if not callable(factory):
        raise MemtrialError(f"strategy {name!r} is neither a class nor a function that makes a memory")
    return factory


def load_object(name: str) -> Any:
    if name not in registered() and ":" not in name:
        raise MemtrialError(f"no strategy {name!r}: choose from {', '.join(sorted(registered()))}, or give module:attr")
    if name.partition(":")[0] in registered() and ":" in name:
        raise MemtrialError(f"strategy {name!r}: parameters are written name=value")
    try:
        return pkgutil.resolve_name(registered().get(name, name))
    except MemtrialError:
        raise
    except Exception as error:
        raise MemtrialError(f"cannot load strategy {name!r}: {first_line(error)}") from error


@lru_cache(maxsize=256)
def parameter_model(factory: Callable[..., Memory]) -> type[BaseModel]:
    """The factory's keyword parameters, validated by their annotations or else by the type of their defaults."""
    try:
        hints = get_type_hints(factory.__init__ if inspect.isclass(factory) else factory, include_extras=True)
    except NameError:  # Annotations that name what is imported only for type checkers.
        hints = {}
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        if (
            name == "services"
            or name.startswith("_")
            or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ):
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[name] = (hints.get(name, Any if default is None or default is ... else type(default)), default)
    config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)
    return create_model("Parameters", __config__=config, **fields)


class ChildMemory(Strategy):
    """A part of another strategy. It forgets in place if it knows how, and else is rebuilt from what remains."""

    def __init__(self, part: Blueprint | str, services: Services) -> None:
        self._blueprint = resolve(part) if isinstance(part, str) else part
        self._services = services
        self.memory = self._blueprint.build(services)
        self._turns: list[Turn] = []
        self.offers_fetch = offers_fetch(self.memory)

    def observe(self, turn: Turn) -> None:
        self._turns.append(turn)
        self.memory.observe(turn)

    def recall(self, query: Query) -> Iterable[Selection]:
        return self.memory.recall(query)

    async def arecall(self, query: Query) -> Iterable[Selection]:
        return await recall_async(self.memory, query)

    def forget(self, turn_ids: Collection[str]) -> None:
        self._turns = [turn for turn in self._turns if turn.id not in turn_ids]
        if isinstance(self.memory, Forgetful):
            self.memory.forget(turn_ids)
            return
        self.memory = self._blueprint.build(self._services)
        for turn in self._turns:
            self.memory.observe(turn)
