"""Cache breakpoints for LangChain's Anthropic models."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.cache_marks import Ttl, marked_request

Model = TypeVar("Model")
_BUILDER = "_get_request_payload"


def with_breakpoints(model: Model, exchanges: Callable[[], Sequence[int]], ttl: Ttl | None) -> Model:
    """A copy of a `ChatAnthropic` that marks these exchanges, or any other model as it is.

    The marks go into the finished request. Only that shows whether middleware further in caches, for how long, and
    how many of the four slots it has taken. LangChain has no public hook at that point.
    """
    original: Any = model
    if not any(kind.__name__ == "ChatAnthropic" for kind in type(model).__mro__):
        return model
    if not hasattr(model, _BUILDER):
        cause = f"this release of langchain-anthropic has no {_BUILDER}, so memtrial can't place cache breakpoints"
        if ttl:
            raise MemtrialError(f"{cause}: upgrade memtrial, or leave cache= out")
        # No caching was asked of us, so the memory goes on working.
        warnings.warn(cause, stacklevel=1)
        return model
    build, wanted = getattr(model, _BUILDER), exchanges()

    def marked(*arguments: Any, **options: Any) -> dict[str, Any]:
        return marked_request(build(*arguments, **options), wanted, ttl)

    copy: Model = original.model_copy()
    vars(copy)[_BUILDER] = marked
    return copy
