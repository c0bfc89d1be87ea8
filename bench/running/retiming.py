"""Timing a finished run's memories again, for the gate. It calls none of the run's paid models, and writes nothing."""

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from memtrial.replay.arms import Arms
from memtrial.replay.folder import provenance
from memtrial.replay.folder.database import RECORDS, REPLIES, Database
from memtrial.replay.folder.files import read_manifest
from memtrial.replay.models.reader import Reader
from memtrial.replay.models.services import Models, RunServices
from memtrial.replay.player import StrategyFailure, blueprint_of
from memtrial.replay.timing import sample_probes, time_memory
from memtrial.replay.workers import code_of
from memtrial.schema.manifest import Manifest, digest
from memtrial.schema.records import Timing
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.embedders import Embedder


class _NeedsAModel(BaseException):
    """Not an `Exception`, so that no strategy mistakes it for a failed model call and goes on."""


class _Offline(Models):
    """A chat model's replies are those that the run kept."""

    def get(self, name: str) -> Reader:
        raise _NeedsAModel(name)

    def embedder(self, name: str) -> Embedder:
        if self.spec(name).provider:
            raise _NeedsAModel(name)
        return super().embedder(name)


def code_digest(arms: Arms) -> str:
    return digest({arm.spec: code_of(blueprint_of(arm.spec)) for arm in arms.all})


def time_again(folder: Path, names: Collection[str], rounds: int) -> Iterator[list[Timing]]:
    """Each round times the rows in `names` at the run's timed probes. A `MemtrialError` says why that can't be done."""
    if not all((folder / name).is_file() for name in (RECORDS, REPLIES)):
        raise MemtrialError(f"{folder} is not a whole run folder")
    manifest = read_manifest(folder)
    if manifest.machine != provenance.machine():
        raise MemtrialError("the run was made on another machine")
    if manifest.settings.get("store"):
        raise MemtrialError("the run used a --store")
    with (
        closing(Database(folder)) as database,
        closing(Database(folder, REPLIES)) as replies,
        closing((models := _Offline(_settings(manifest), replies)).store),
    ):
        try:
            arms = Arms(RunServices(models, manifest.corpus.language))
            for arm in manifest.arms:
                arms.add(arm.spec, [arm.budget])
            if code_digest(arms) != manifest.code:
                raise MemtrialError("the code has changed since the run")
            sample = sample_probes(database, manifest.corpus.probes, models.settings, arms.shared.count_tokens)
            wanted = [arm for arm in manifest.arms if arm.name in names]
            for number in range(rounds + 1):
                timings = [timing for arm in wanted for timing in time_memory(arms, arm, sample)]
                # The first round loads the models and fills the caches that the run's replay had filled.
                if number:
                    yield timings
        except _NeedsAModel as model:
            raise MemtrialError(f"that would call {model}") from None
        except StrategyFailure as failure:
            raise MemtrialError(f"a strategy failed {failure}") from None


def _settings(manifest: Manifest) -> Settings:
    models = {role: manifest.models[role] for role in ("tokenizer", "embedder", "chat_model")}
    kept = {key: value for key, value in manifest.settings.items() if key in ("seed", "dates", "timed", "timed_at")}
    return Settings.checked({"reader": "none", **models, **kept})
