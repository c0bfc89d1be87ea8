"""An application's own `MemoryMiddleware` or `Conversation`, measured with its own settings."""

from memtrial.schema.dialogue import Case
from memtrial.strategies import Services
from memtrial.strategies.conversation.core import ConversationCore
from memtrial.strategies.conversation.setup import MemorySetup
from memtrial.strategies.core.errors import MemtrialError
from memtrial.strategies.core.history import History
from memtrial.strategies.models.langchain import MultilingualEmbedder
from memtrial.strategies.text.language import LanguageWatch


def setup_of(made: object) -> MemorySetup | None:
    setup = getattr(made, "_setup", None)
    return setup if isinstance(setup, MemorySetup) else None


def is_subclassed(made: object) -> bool:
    return not type(made).__module__.startswith("memtrial.")


def core_of(made: object, run: Services, case: Case) -> ConversationCore | None:
    """Its strategy, to replay as a SPEC is. None where that would not be what it sends: then it is played as a peer."""
    if (setup := setup_of(made)) is None or is_subclassed(made):
        return None
    if "actions in text" in case.marks and not setup.actions_in_text:
        raise MemtrialError("this agent acts in text, and the memory was made without actions_in_text=True")
    turns = case.dialogue.turns
    counts_alike = setup.count_tokens is run.count_tokens and (
        setup.dates == run.dates or not any(turn.time for turn in turns)
    )
    cuts_alike = setup.per == "call" or all(probe.current[0].role == "user" for probe in case.played)
    if setup.shadow or not counts_alike or not cuts_alike:
        return None
    multilingual = setup.embedder_follows_language and not LanguageWatch().is_english(turns)
    return setup.start(
        History(setup.count_tokens, dates=setup.dates),
        MultilingualEmbedder() if multilingual else setup.embedder,
        setup.chat,
        run.long_term() if setup.uses_long_term else None,
    )
