"""Token counters: a real vocabulary's, or an estimate that needs none."""

import hashlib
import math
from collections.abc import Callable
from functools import cache, lru_cache
from threading import Lock

from cachetools import LRUCache, cached

from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.text.estimate import estimate
from memtrial.strategies.text.hub import model_file
from memtrial.strategies.text.limits import LONGEST_READ, OPENING
from memtrial.strategies.timeouts import downloading

TokenCounter = Callable[[str], int]
ESTIMATE = "estimate"

_CACHED_TEXTS = 32_768
_LONGEST_CACHED = 2_000
_SLICE = 2_000
_SAMPLES = 32


@cache
def load_tokenizer(name: str) -> TokenCounter:
    """`ESTIMATE`, a tiktoken encoding, a hub id or a model's folder. Special tokens count as plain text."""
    if name == ESTIMATE:
        return _remembering(bounded(estimate))
    import tiktoken

    try:
        count = _tiktoken(name) if name in tiktoken.list_encoding_names() else _hugging_face(name)
    except Exception as error:
        raise MemtrialError(
            f"cannot load the tokenizer {name!r} ({first_line(error)}). Give a hub id, a model's folder or a tiktoken "
            "encoding; offline, tiktoken reads its vocabulary from TIKTOKEN_CACHE_DIR."
        ) from error
    return _remembering(bounded(count))


def bounded(count: TokenCounter) -> TokenCounter:
    """A counter that takes a moment for any text. One past `LONGEST_READ` is counted on even samples."""

    def counted(text: str) -> int:
        if len(text) <= OPENING:
            return count(text)
        starts = range(0, len(text), _SLICE)
        if len(text) > LONGEST_READ:
            samples = [text[start : start + _SLICE] for start in starts[:: len(starts) // _SAMPLES]]
            return math.ceil(sum(map(count, samples)) * len(text) / sum(map(len, samples)))
        slices = [text[start : start + _SLICE] for start in starts]
        # Tokenizers take quadratic time over a long run with no break in it, or with nothing else.
        return sum(map(count, slices)) if any(len(part.split(None, 1)) < 2 for part in slices[:-1]) else count(text)

    return counted


def or_estimate(count: TokenCounter) -> TokenCounter:
    """A counter that never fails, for when it may be the tokenizer that has."""

    def counted(text: str) -> int:
        try:
            return count(text)
        except Exception:
            return estimate(text)

    return counted


def _tiktoken(name: str) -> TokenCounter:
    import tiktoken

    encoding = downloading(f"tiktoken's vocabulary {name}", lambda: tiktoken.get_encoding(name))
    return lambda text: len(encoding.encode_ordinary(text))


def _hugging_face(name: str) -> TokenCounter:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(model_file(name, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


def _remembering(count: TokenCounter) -> TokenCounter:
    # Long texts are remembered by digest, so that the cache never holds a large log in memory.
    short = lru_cache(maxsize=_CACHED_TEXTS)(count)
    long = cached(LRUCache(_CACHED_TEXTS), key=lambda text: hashlib.sha1(text.encode()).digest(), lock=Lock())(count)
    return lambda text: short(text) if len(text) <= _LONGEST_CACHED else long(text)
