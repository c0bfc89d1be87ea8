"""Cache breakpoints for LangChain's Anthropic models."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from memtrial.strategies.messages.cache_marks import Ttl, marked_request

Model = TypeVar("Model")
_BUILDER = "_get_request_payload"


def with_breakpoints(model: Model, exchanges: Callable[[], Sequence[int]], ttl: Ttl | None) -> Model:
    """A copy of a `ChatAnthropic` that marks these exchanges, or any other model as it is.

    The marks go into the finished request. Only that shows whether middleware further in caches, for how long, and
    how many of the four slots it has taken.
    """
    original: Any = model
    if not any(kind.__name__ == "ChatAnthropic" for kind in type(model).__mro__) or not hasattr(model, _BUILDER):
        return model
    build, wanted = getattr(model, _BUILDER), exchanges()

    def marked(*arguments: Any, **options: Any) -> dict[str, Any]:
        return marked_request(build(*arguments, **options), wanted, ttl)

    copy: Model = original.model_copy()
    vars(copy)[_BUILDER] = marked
    return copy
