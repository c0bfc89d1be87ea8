"""The price and the tokenizer of a command whose user named none. Every command takes them from here."""

from collections import Counter
from collections.abc import Iterable

from memtrial.corpora.corpus import open_corpus
from memtrial.replay.models.prices import PriceTable
from memtrial.schema.dialogue import Case
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.tokenizers import ESTIMATE, load_tokenizer

_STAND_IN_ENCODING = "o200k_base"


def with_price_and_tokenizer(settings: Settings, cases: Iterable[Case] | None = None) -> Settings:
    """The log's price, and the priced model's tokenizer. `cases` saves reading the corpus again."""
    if not (settings.price or settings.priced_by_log):
        # Only model calls carry what the log records, so cases that were read by turn won't do.
        if cases is None or settings.per == "turn":
            cases = open_corpus(
                settings.model_copy(update={"per": None, "label_topics": False, "label_facts": False})
            ).cases
        settings = _priced_as_logged(settings, cases)
    tokenizer = settings.tokenizer or _tokenizer_of(PriceTable(settings).tariff().name)
    return settings.model_copy(update={"tokenizer": tokenizer})


def _priced_as_logged(settings: Settings, cases: Iterable[Case]) -> Settings:
    input_tokens, reports_cache, uses_cache = Counter[str](), False, False
    for usage in (probe.usage for case in cases for probe in case.dialogue.probes if probe.usage is not None):
        if usage.model:
            input_tokens[usage.model] += usage.input_tokens or 1
        reports_cache |= usage.cached_tokens is not None
        uses_cache |= any(own.cached_tokens or own.cache_write_tokens for own in (usage, *usage.side_calls))
    prices = PriceTable(settings)
    price = next(filter(None, (prices.name_of(model) for model, _ in input_tokens.most_common())), None)
    no_cache = settings.no_cache or (reports_cache and not uses_cache)
    return settings.model_copy(update={"price": price, "no_cache": no_cache, "priced_by_log": True})


def _tokenizer_of(model: str) -> str:
    from tiktoken import encoding_name_for_model

    try:
        encoding = encoding_name_for_model(model.rpartition("/")[2])
    except KeyError:
        encoding = _STAND_IN_ENCODING
    try:
        load_tokenizer(encoding)
    except MemtrialError:
        return ESTIMATE
    return encoding
