"""What a call is sent when its memory has failed, or is still behind. None of it needs a model."""

from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.core import ConversationCore
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.registry import parse_spec, resolve
from memtrial.strategies.engine.services import Services
from memtrial.strategies.engine.strategy import Memory
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.tokenizers import or_estimate

_EMBEDDING = frozenset({"focus", "hybrid", "vector", "store", "profile", "warmup"})


class Fallback:
    """Follows the thread for as long as calls fall back, so that each pays only for what is new."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._core: ConversationCore | None = None

    def context(self, turns: list[Turn], end: int) -> Context:
        """As much as the budget allows, and all if there is none."""
        core, self._core = self._core, None
        if core is None or turns[: min(end, len(core.history.turns))] != core.history.turns:
            services = Services(or_estimate(self._config.count_tokens), budget=self._config.memory_budget)
            core = ConversationCore(self._memory(services), services)
        for turn in turns[len(core.history.turns) : end]:
            core.observe(turn)
        self._core = core
        return core.context(turns[end:])

    def release(self) -> None:
        self._core = None

    def _memory(self, services: Services) -> Memory:
        if services.budget is None:
            return resolve("buffer").build(services)
        parts = {parse_spec(part.spec)[0] for part in self._config.blueprint.walk()}
        # A search would bring back what `pruned` has let expire.
        if parts & _EMBEDDING and "pruned" not in parts:
            return resolve("fusion:long=(hybrid:without=meaning)").build(services)
        return resolve("window").build(services)
