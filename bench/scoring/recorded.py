"""What a log says was really billed, and how near the cache model comes to that by itself."""

from collections import defaultdict

from msgspec.structs import replace

from memtrial.replay.models.prices import Tokens
from memtrial.schema.summary import Recorded
from memtrial.scoring.anchor import prompt_size
from memtrial.scoring.bill import REQUESTS
from memtrial.scoring.calibration import goodness
from memtrial.scoring.calls import Calls, Log, whole_histories


class RecordedBill:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._calls = 0
        self._sums = defaultdict[str, float](float)
        self._models: set[str] = set()

    def add(self, calls: Calls) -> None:
        if not any(call.anchor for call in calls.each):
            return
        sums, modelled = self._sums, calls.price(whole_histories(calls.dialogue, calls.sizes), anchored=False)
        for call, estimate in zip(calls.each, modelled, strict=True):
            if call.anchor is None:
                continue
            usage, paid, prompt = call.anchor.usage, call.anchor.paid, prompt_size(call.anchor.usage)
            self._calls += 1
            self._models.update(filter(None, [usage.model]))
            sums["tokens"] += paid.input
            sums["read"] += paid.read
            sums["output"] += call.output
            sums["with_output"] += usage.output_tokens is not None
            sums["counted_replies"] += call.output_was_counted
            sums["input_uncached"] += call.price.charge(Tokens(paid.input), prompt)
            sums["input_cached"] += call.price.charge(paid, prompt)
            sums["replies"] += call.price.charge(Tokens(output=call.output), prompt)
            sums["estimate"] += call.price.charge(estimate.tokens)

    def row(self) -> Recorded | None:
        log = self._log
        if not self._calls and not log.trimmed:
            return None
        logged, sent = (sum(own[column] for own in log.trimmed) for column in (0, 1))
        return replace(
            self._billed() if self._calls else Recorded(),
            trimmed_dialogues=len(log.trimmed),
            trimmed_share=sent / logged if log.trimmed else None,
            fit=goodness(log.calibration, log.untrimmed) if log.untrimmed else None,
        )

    def _billed(self) -> Recorded:
        mean = {figure: total / self._calls for figure, total in self._sums.items()}
        has_cache, has_output = bool(self._log.recording_cache), bool(mean["with_output"])
        uncached, cached, replies = (mean[name] * REQUESTS for name in ("input_uncached", "input_cached", "replies"))
        return Recorded(
            calls=self._calls,
            billed_tokens=mean["tokens"],
            output_tokens=mean["output"] if has_output else None,
            cached_share=mean["read"] / mean["tokens"] if has_cache else None,
            usd_input_uncached=uncached,
            usd_input_cached=cached if has_cache else None,
            usd_uncached=uncached + replies if has_output else None,
            usd_cached=cached + replies if has_cache and has_output else None,
            models=sorted(self._models),
            cache_model_error=mean["estimate"] / mean["input_cached"] - 1 if has_cache and cached else None,
            counted_replies=int(self._sums["counted_replies"]),
        )
