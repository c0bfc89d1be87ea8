"""What a log says was really billed, and the calibration that follows from it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from memtrial.replay.folder.database import Database
from memtrial.replay.models.prices import Price
from memtrial.schema.dialogue import Case, Dialogue, Usage
from memtrial.schema.manifest import Manifest
from memtrial.schema.records import Sizes
from memtrial.schema.summary import Recorded
from memtrial.scoring.bill import REQUESTS
from memtrial.scoring.calibration import Calibration, Counts, calibrate, falls_short, goodness, was_trimmed


def sized_cases(manifest: Manifest, database: Database) -> Iterator[tuple[Case, Sizes]]:
    for key, case in database.cases():
        if sizes := database.sizes(manifest.sizes_series, key):
            yield case, sizes


def recorded_usage(cases: Iterable[tuple[Case, Sizes]], price: Price) -> tuple[Recorded | None, Calibration]:
    usages: list[Usage] = []
    untrimmed: dict[str, Counts] = {}
    trimmed: list[tuple[float, float]] = []
    for case, sizes in cases:
        dialogue = case.dialogue
        history = [0, *accumulate(sizes.turns)]
        # A count of 0 is a logger's placeholder.
        counted = [
            (history[probe.at] + fixed, probe.usage)
            for probe, fixed in zip(dialogue.probes, sizes.fixed, strict=True)
            if probe.usage and probe.usage.input_tokens > 0
        ]
        if counted:
            usages += [usage for _, usage in counted]
            counts = Counts(
                logged=np.array([logged for logged, _ in counted], float),
                recorded=np.array([usage.input_tokens for _, usage in counted], float),
            )
            if was_trimmed(counts):
                trimmed.append((float(counts.logged.sum()), float(counts.recorded.sum())))
            else:
                untrimmed[dialogue.id] = counts
        elif total := dialogue.recorded_input_tokens:
            logged = _logged_total(dialogue, history, sizes.preamble)
            if falls_short(logged, total):
                trimmed.append((logged, total))
    calibration = calibrate(untrimmed)
    if not usages and not trimmed:
        return None, calibration
    recorded = replace(
        _billed(usages, price) if usages else Recorded(),
        trimmed_dialogues=len(trimmed),
        trimmed_share=sum(sent for _, sent in trimmed) / sum(logged for logged, _ in trimmed) if trimmed else None,
        fit=goodness(calibration, untrimmed) if untrimmed else None,
    )
    return recorded, calibration


def _logged_total(dialogue: Dialogue, history: Sequence[int], preamble: int) -> int:
    """What all its calls would take with the whole history."""
    calls = [position for position, turn in enumerate(dialogue.turns) if position and turn.role == "assistant"]
    return sum(preamble + history[position] for position in calls)


def _billed(usages: Sequence[Usage], price: Price) -> Recorded:
    tokens = sum(usage.input_tokens for usage in usages) / len(usages)
    input_uncached = fmean(price.at(usage.input_tokens).dollars(usage.input_tokens) for usage in usages) * REQUESTS
    cached_share = input_cached = uncached = cached = output_tokens = None
    # Providers leave the count out when nothing was cached, so only a log with none at all doesn't tell.
    if any(usage.cached_tokens is not None for usage in usages):
        cached_share = sum(usage.cached_tokens or 0 for usage in usages) / len(usages) / tokens
        input_cached = (
            sum(_input_dollars(usage, price.at(usage.input_tokens)) for usage in usages) / len(usages) * REQUESTS
        )
    if outputs := [usage.output_tokens for usage in usages if usage.output_tokens is not None]:
        output_tokens = sum(outputs) / len(outputs)
        replies = price.dollars(0, output_tokens) * REQUESTS
        uncached = input_uncached + replies
        cached = None if input_cached is None else input_cached + replies
    return Recorded(
        calls=len(usages),
        billed_tokens=tokens,
        output_tokens=output_tokens,
        cached_share=cached_share,
        usd_input_uncached=input_uncached,
        usd_input_cached=input_cached,
        usd_uncached=uncached,
        usd_cached=cached,
        models=sorted({usage.model for usage in usages if usage.model}),
    )


def _input_dollars(usage: Usage, price: Price) -> float:
    read = usage.cached_tokens or 0
    if usage.cache_write_tokens is None or price.cache_write is None:
        return price.dollars(usage.input_tokens, 0, read)
    written = usage.cache_write_tokens
    fresh = usage.input_tokens - read - written
    return price.dollars(fresh) + price.dollars(read, 0, read) + written * price.cache_write / 1e6
