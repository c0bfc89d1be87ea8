"""Token counters: a real vocabulary's, or an estimate that needs none."""

import hashlib
import math
import re
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock

from cachetools import LRUCache, cached

from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.text.limits import LONGEST_READ, OPENING

TokenCounter = Callable[[str], int]
ESTIMATE = "estimate"
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_CACHED_TEXTS = 32_768
_LONGEST_CACHED = 2_000
_SLICE = 2_000
_SAMPLES = 32
_IDEOGRAPH = "[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_LIKELY_TOKEN = re.compile(
    rf"""
      [ ._(\t-]?(?:[A-Z]?[a-z]{{1,8}}|[A-Z]{{1,4}})
    | \d{{1,3}}
    | [ ]?(?:{_IDEOGRAPH}|[\u00c0-\u1fff]{{1,3}})
    | [ ]?(?:([-=_*#./~])\1{{3,31}}|[!-/:-@\[-`{{-~]{{1,3}})\n*
    | \s{{1,40}}(?!\S)
    | [\s\S]
    """,
    re.VERBOSE,
)


@cache
def load_tokenizer(name: str) -> TokenCounter:
    """`ESTIMATE`, a tiktoken encoding, a hub id or a model's folder. Special tokens count as plain text."""
    if name == ESTIMATE:
        return _remembering(bounded(_estimate))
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
            return _estimate(text)

    return counted


def model_file(model: str, name: str) -> str:
    """A file of a model's folder or hub repository. One that is on disk already costs no request."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(model).is_dir():
        return str(Path(model, name))
    cached = try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else hf_hub_download(model, name)


def _estimate(text: str) -> int:
    """Near o200k_base's count, from the lengths of words and runs. Four ideographs make about three tokens."""
    ideographs = 0 if text.isascii() else len(re.findall(_IDEOGRAPH, text))
    return _LIKELY_TOKEN.subn("", text)[1] - ideographs // 4


def _tiktoken(name: str) -> TokenCounter:
    import tiktoken

    encoding = tiktoken.get_encoding(name)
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
