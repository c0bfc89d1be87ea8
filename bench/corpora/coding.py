"""The synthetic agent corpus: seeded runs of a coding agent that fixes wrong limits in a made-up project."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from random import Random
from typing import Any

from memtrial.corpora.probes import derived_case
from memtrial.schema.dialogue import Case, Dialogue
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.engine.core import Per
from memtrial.strategies.messages.arguments import canonical_json
from memtrial.strategies.messages.turn import Role

RUNS = 12

_SYSTEM = (
    "You are a coding agent in a Python repository. Find the cause before you edit, change as little as you can, "
    "and run the tests before you say that you are done."
)
_TOOLS = {
    "search": ("Find the lines that hold a text.", {"query": "string"}),
    "read_file": ("Show a file, with line numbers.", {"path": "string"}),
    "edit_file": ("Replace a text that occurs once.", {"path": "string", "old_str": "string", "new_str": "string"}),
    "run_tests": ("Run a test file, or all of them.", {"path": "string", "verbose": "boolean"}),
}
_PACKAGES = ("ledger", "depot", "courier", "roster", "kiosk", "harbour")
_NOUNS = ("invoice", "parcel", "refund", "route", "coupon", "shift", "pallet", "tariff", "voucher", "booking")
_VERBS = ("merge", "split", "round", "rank", "settle", "expire", "price", "audit")
_FIELDS = ("net_amount", "gross_weight", "due_days", "retry_count", "unit_price", "stock_level")
_FUNCTIONS_A_FILE = 5
_SUITE_SIZE = 600

Step = tuple[str, dict[str, Any], str]
"""A tool's name, its arguments and its result."""


@dataclass
class _Function:
    verb: str
    noun: str
    field: str
    limit: int
    comparison: str = "<="

    @property
    def name(self) -> str:
        return f"{self.verb}_{self.noun}s"

    @property
    def constant(self) -> str:
        return f"{self.verb}_{self.noun}_limit".upper()

    @property
    def check(self) -> str:
        return f"kept = [row for row in rows if row.{self.field} {self.comparison} {self.constant}]"

    @property
    def source(self) -> list[str]:
        return [
            f"{self.constant} = {self.limit}",
            "",
            f"def {self.name}(rows):",
            f'    """{self.verb.title()} each {self.noun} that is within the limit."""',
            f"    {self.check}",
            f"    return sorted(kept, key=lambda row: row.{self.noun}_id)",
            "",
        ]


def generate_coding(seed: int, per: Per | None = None) -> Iterator[Case]:
    schemas = [
        {
            "name": name,
            "description": about,
            "parameters": {"type": "object", "properties": {key: {"type": kind} for key, kind in arguments.items()}},
        }
        for name, (about, arguments) in _TOOLS.items()
    ]
    for number in range(RUNS):
        turns = _Run(number, seed).turns()
        yield derived_case(
            Dialogue(f"coding-{number}", turns, (), _SYSTEM, json.dumps(schemas)), per, marks=("synthetic",)
        )


class _Run:
    def __init__(self, number: int, seed: int) -> None:
        self._number = number
        self._draw = draw = Random(f"coding:{seed}:{number}")
        self._package = draw.choice(_PACKAGES)
        self._files = {
            noun: [
                _Function(verb, noun, draw.choice(_FIELDS), draw.randrange(100, 9000))
                for verb in draw.sample(_VERBS, _FUNCTIONS_A_FILE)
            ]
            for noun in _NOUNS
        }
        self._failing: list[_Function] = []
        self._turns: list[Turn] = []
        self._time = datetime(2025, 3, 3, 9, tzinfo=UTC) + timedelta(days=number)

    def turns(self) -> tuple[Turn, ...]:
        nouns = self._draw.sample(_NOUNS, self._draw.randint(6, 9))
        bugs = [self._draw.choice(self._files[noun]) for noun in nouns]
        later = bugs[-2:] if self._number % 3 == 1 else []
        task = f"Since the last release of {self._package}, rows that are exactly at a limit get lost. Please fix it."
        self._work(task, bugs[: len(bugs) - len(later)], verbose=self._number % 4 == 0)
        if later:
            self._time += timedelta(minutes=self._draw.randint(2, 20))
            self._work("Thanks. I have merged another branch, and the tests fail again. Same cause?", later)
        return tuple(self._turns)

    def _work(self, request: str, bugs: list[_Function], *, verbose: bool = False) -> None:
        for bug in bugs:
            bug.comparison = "<"
        self._failing = list(bugs)
        self._add("user", request)
        self._call("I'll start with the failing tests.", self._tests())
        # The agent reads ahead, so that its edits need files that it saw many calls before.
        for bug in bugs:
            self._call(f"Next, where {bug.name} is defined.", self._search(bug.name))
            others = [self._read(self._draw.choice(_NOUNS))] if self._draw.random() < 0.3 else []
            self._call("Let me read the code around it.", self._read(bug.noun), *others)
        if verbose:
            self._call("Before I edit, I want to see what passes.", self._tests(verbose=True))
        for bug in self._draw.sample(bugs, len(bugs)):
            self._fix(bug)
        self._call("Now the whole suite.", self._tests())
        changed = ", ".join(f"{bug.name} in {self._path(bug.noun)}" for bug in bugs)
        self._add("assistant", f"The tests pass. The comparison left out the limit itself in {changed}.")

    def _fix(self, bug: _Function) -> None:
        if self._draw.random() < 0.25:
            self._call("The limit itself must be let through.", self._edit(bug, "=="))
            self._call("Checking that file.", self._tests(bug.noun))
        self._call("The comparison should include the limit and all below it.", self._edit(bug, "<="))
        self._failing.remove(bug)
        self._call("Checking the fix.", self._tests(bug.noun))

    def _path(self, noun: str) -> str:
        return f"src/{self._package}/{noun}_rules.py"

    def _lines(self, noun: str) -> list[tuple[int, str]]:
        body = [line for function in self._files[noun] for line in function.source]
        return list(enumerate([f'"""The rules for each {noun}."""', "", *body], 1))

    def _search(self, query: str) -> Step:
        found = (f"{self._path(noun)}:{n}: {line}" for noun in _NOUNS for n, line in self._lines(noun) if query in line)
        return "search", {"query": query}, "\n".join(found)

    def _read(self, noun: str) -> Step:
        return "read_file", {"path": self._path(noun)}, "\n".join(f"{n:4}\t{line}" for n, line in self._lines(noun))

    def _edit(self, function: _Function, comparison: str) -> Step:
        old, function.comparison = function.check, comparison
        path = self._path(function.noun)
        return "edit_file", {"path": path, "old_str": old, "new_str": function.check}, f"Edited {path}."

    def _tests(self, noun: str | None = None, *, verbose: bool = False) -> Step:
        failing = [bug for bug in self._failing if noun in (None, bug.noun)]
        passed = (_FUNCTIONS_A_FILE if noun else _SUITE_SIZE) - len(failing)
        lines = []
        if verbose:
            tests = product(range(_SUITE_SIZE), _NOUNS, _VERBS)
            for _, (size, file, verb) in zip(range(passed), tests, strict=False):
                lines.append(f"tests/test_{file}_sizes.py::test_{verb}[{size}] PASSED")
        for bug in failing:
            lines.append(f"FAILED tests/test_{bug.noun}_rules.py::test_{bug.name}_at_the_limit")
            lines.append(f"  AssertionError: {bug.name} dropped a row whose {bug.field} is within {bug.limit}")
        lines.append(f"{len(failing)} failed, {passed} passed in {self._draw.uniform(0.2, 9):.2f}s")
        path = f"tests/test_{noun}_rules.py" if noun else "tests"
        return "run_tests", {"path": path, "verbose": verbose}, "\n".join(lines)

    def _call(self, text: str, *steps: Step) -> None:
        calls = tuple(
            ToolCall(f"call_{len(self._turns)}_{number}", name, canonical_json(arguments))
            for number, (name, arguments, _) in enumerate(steps)
        )
        self._add("assistant", text, calls)
        for call, (_, _, result) in zip(calls, steps, strict=True):
            self._add("tool", result, answers=call.id)

    def _add(self, role: Role, text: str, calls: tuple[ToolCall, ...] = (), answers: str | None = None) -> None:
        self._time += timedelta(seconds=self._draw.randint(1, 12))
        turn = Turn(f"t{len(self._turns)}", role, text, time=self._time, tool_calls=calls, tool_call_id=answers)
        self._turns.append(turn)
