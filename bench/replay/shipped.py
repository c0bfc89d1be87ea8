"""What the replay plans with: an application's own memory, or a SPEC with the run's models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

from memtrial.schema.dialogue import Case, Dialogue
from memtrial.strategies import Services
from memtrial.strategies.engine import fetch
from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.core import ConversationCore
from memtrial.strategies.engine.history import Fragment, History
from memtrial.strategies.engine.order import Order
from memtrial.strategies.engine.packing import NOTE_SEPARATOR, Context
from memtrial.strategies.engine.positions import Positions
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD
from memtrial.strategies.engine.strategy import Memory
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.tokenizers import TokenCounter


@dataclass(frozen=True, eq=False, kw_only=True)
class RunConfig(Config):
    """A strategy that the run has checked, and lends its own models to."""

    run: Services
    build: Callable[[History], Memory]

    def __post_init__(self) -> None:
        """Building it once more to check it may be costly."""

    @classmethod
    def of(cls, run: Services, build: Callable[[History], Memory]) -> "RunConfig":
        return cls("", run.budget, embedder="the run's", dates=run.dates, run=run, build=build)

    @cached_property
    def memory_budget(self) -> int | None:
        return self.budget

    @cached_property
    def count_tokens(self) -> TokenCounter:
        return self.run.count_tokens

    @property
    def uses_long_term(self) -> bool:
        return self.run.uses_long_term

    def start(self, history: History, *_: object, **__: object) -> ConversationCore:
        return ConversationCore(self.build(history), self.run, history)


def config_of(made: object) -> Config | None:
    config = getattr(made, "_config", None)
    return config if isinstance(config, Config) else None


def is_subclassed(made: object) -> bool:
    return not type(made).__module__.startswith("memtrial.")


def shipped_config(made: object, case: Case) -> Config | None:
    """None where its plans may not be what it sends. It is then played as a peer."""
    if (config := config_of(made)) is None or is_subclassed(made) or config.shadow:
        return None
    if "actions in text" in case.marks and not config.actions_in_text:
        raise MemtrialError("this agent acts in text, and the memory was made without actions_in_text=True")
    return config


class Recount:
    """A shipped memory fits its budget in its own tokens. The run's figures are all in the run's."""

    def __init__(self, dialogue: Dialogue, run: Services) -> None:
        self._history = History(run.count_tokens, dates=run.dates)
        for turn in dialogue.turns:
            self._history.append(turn)
        self._order, self._run = Order(self._history, None), run
        self._excerpt = cache(self._recounted)

    def __call__(self, context: Context) -> Context:
        history, count = self._history, self._run.count_tokens
        excerpts = {position: self._excerpt(position, own) for position, own in context.excerpts.items()}
        notes = [
            replace(note, tokens=count(NOTE_SEPARATOR + note.text) if index else count(note.text) + MESSAGE_OVERHEAD)
            for index, note in enumerate(context.notes)
        ]
        bridges = {after: self._order.sized(gap.roles) for after, gap in context.bridges.items()}
        tokens = sum(
            history.tokens_before[r.stop] - history.tokens_before[r.start] for r in Positions.of(context.turns).runs
        )
        tokens += sum(own.tokens - history.tokens[position] for position, own in excerpts.items())
        tokens += sum(note.tokens for note in notes) + sum(gap.tokens for gap in bridges.values())
        tools = count(fetch.SCHEMA) if context.tool_tokens else 0
        return replace(context, tokens=tokens, excerpts=excerpts, notes=notes, bridges=bridges, tool_tokens=tools)

    def _recounted(self, position: int, own: Fragment) -> Fragment:
        return replace(own, tokens=self._run.turn_tokens(own.in_place_of(self._history.turns[position])))
