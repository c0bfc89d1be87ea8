"""An application's own `MemoryMiddleware` or `Conversation`, measured with its own settings."""

from memtrial.schema.dialogue import Case
from memtrial.strategies import Services
from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.core import ConversationCore
from memtrial.strategies.engine.history import History
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.embedders import MultilingualEmbedder
from memtrial.strategies.text.language import LanguageWatch


def config_of(made: object) -> Config | None:
    config = getattr(made, "_config", None)
    return config if isinstance(config, Config) else None


def is_subclassed(made: object) -> bool:
    return not type(made).__module__.startswith("memtrial.")


def core_of(made: object, run: Services, case: Case) -> ConversationCore | None:
    """Its strategy, to replay as a SPEC is. None where that would not be what it sends: then it is played as a peer."""
    if (config := config_of(made)) is None or is_subclassed(made):
        return None
    if "actions in text" in case.marks and not config.actions_in_text:
        raise MemtrialError("this agent acts in text, and the memory was made without actions_in_text=True")
    turns = case.dialogue.turns
    counts_alike = config.count_tokens is run.count_tokens and (
        config.dates == run.dates or not any(turn.time for turn in turns)
    )
    cuts_alike = config.per == "call" or all(probe.current[0].role == "user" for probe in case.dialogue.probes)
    if config.shadow or not counts_alike or not cuts_alike:
        return None
    multilingual = not config.embedder and not LanguageWatch().is_english(turns)
    return config.start(
        History(config.count_tokens, dates=config.dates),
        MultilingualEmbedder() if multilingual else config.embedder_and_name[0],
        config.chat,
        run.long_term() if config.uses_long_term else None,
        run.cache_minutes,
    )
