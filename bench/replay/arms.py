"""The arms of a run: each strategy under each budget, and how to start one on a dialogue."""

import uuid
from collections.abc import Sequence
from typing import Any

from memtrial.replay.folder.provenance import is_built_in
from memtrial.replay.models.services import RunServices
from memtrial.replay.peers import OUTSIDE_PEERS
from memtrial.replay.player import AnyPlayer, blueprint_of, is_peer, start_player
from memtrial.replay.shipped import config_of
from memtrial.replay.workers import Unit, code_of
from memtrial.schema.dialogue import Case
from memtrial.schema.manifest import Arm, digest
from memtrial.strategies.builtin.summary import Summary
from memtrial.strategies.engine.outside import close_memory
from memtrial.strategies.engine.registry import Blueprint, parse_spec
from memtrial.strategies.errors import MemtrialError


class Arms:
    def __init__(self, run_services: RunServices) -> None:
        self.shared = run_services
        self.all: list[Arm] = []
        self._blueprints: dict[str, Blueprint] = {}
        self._code: dict[str, dict[str, str]] = {}

    def add(self, spec: str, budgets: Sequence[int | None]) -> list[Arm]:
        blueprint = self._blueprints[spec] = blueprint_of(spec)
        self._code[spec] = code_of(blueprint)
        added: list[Arm] = []
        for budget in dict.fromkeys(map(blueprint.budget_under, budgets)):
            made = self._try_building(spec, blueprint, budget)
            if config_of(made) and not blueprint.takes_services:
                # It has a budget of its own, and never hears of the run's.
                budget = None
            name = spec if budget is None or len(budgets) == 1 else f"{spec} @{budget}"
            if all(arm.name != name for arm in (*self.all, *added)):
                peer = is_peer(made) or _is_outside_peer(spec)
                series = self._series(spec, blueprint, budget)
                added.append(
                    Arm(name, spec, budget, _parameters(blueprint), series, blueprint.factory is Summary, peer)
                )
        self.all += added
        return added

    @property
    def healthy(self) -> list[Arm]:
        return [arm for arm in self.all if arm.error is None]

    def start(self, arm: Arm, case: Case) -> AnyPlayer:
        return start_player(arm.spec, self._blueprints[arm.spec], self.shared.services(arm.budget), case)

    def portable(self) -> set[str]:
        """The SPECs that another process can import: not those defined in the running script or notebook."""
        return {
            spec
            for spec, blueprint in self._blueprints.items()
            if all(part.factory.__module__ != "__main__" for part in blueprint.walk())
        }

    def unit(self, arm: Arm, case: bytes) -> Unit:
        settings, embedder = self.shared.settings, str(self.shared.names["embedder"])
        return Unit(
            arm.spec,
            arm.budget,
            settings.seed,
            settings.tokenizer_name,
            embedder,
            case,
            self._code[arm.spec],
            settings.dates,
        )

    def _try_building(self, spec: str, blueprint: Blueprint, budget: int | None) -> object:
        """Wrong set-up stops the run before it starts. A plugin's own crash is left for the replay to report."""
        try:
            made = blueprint.build(self.shared.services(budget))
            close_memory(made)
            return made
        except MemtrialError as error:
            raise MemtrialError(f"strategy {spec!r}: {error}") from None
        except (Exception, SystemExit):
            return None

    def _series(self, spec: str, blueprint: Blueprint, budget: int | None) -> str:
        if not is_built_in(blueprint) or _is_outside_peer(spec):
            # Nothing shows that it behaves as it did, so no earlier record is found.
            return uuid.uuid4().hex
        code, settings = self._code[spec], self.shared.settings
        return digest([spec, _parameters(blueprint), budget, self.shared.stamps, settings.seed, settings.dates, code])


def _is_outside_peer(spec: str) -> bool:
    return parse_spec(spec)[0] in OUTSIDE_PEERS


def _parameters(blueprint: Blueprint) -> dict[str, Any]:
    def as_json(value: object) -> object:
        if isinstance(value, Blueprint):
            return value.spec
        return value if value is None or isinstance(value, str | int | float) else str(value)

    return {name: as_json(value) for name, value in blueprint.arguments.items()}
