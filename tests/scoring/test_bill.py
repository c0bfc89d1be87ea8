"""Money per call, and the fit to a log's recorded usage."""

import numpy as np
import pytest
from helpers import chat, tool_use

from memtrial.replay.models.prices import FREE, Price, Tariff
from memtrial.schema.dialogue import Case, Dialogue, Probe, ProbeLabels, Usage
from memtrial.schema.manifest import Arm
from memtrial.schema.records import Record, Sizes
from memtrial.scoring.bill import costs
from memtrial.scoring.calibration import Calibration, Counts, calibrate, goodness, was_trimmed
from memtrial.scoring.prompt_cache import shared_prefix
from memtrial.scoring.recorded import recorded_usage
from memtrial.scoring.replayed import Replayed
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.packing import Context

PRICE = Price(input=1e6, cache_read=1e5, output=4e6)
"""A dollar a token."""
TURNS = (*chat("task"), *tool_use("a", "one"), *tool_use("b", "two"), *tool_use("c", "three"), chat("", "done")[1])
# A preamble of 50, a task of 100, and steps of 10 + 200.
SIZES = Sizes([100, 10, 200, 10, 200, 10, 200, 10], [150, 260, 260, 260], 50)
EVERYTHING = [
    Record(Context()),
    Record(Context(pinned=[0])),
    Record(Context(210, [1, 2], pinned=[0])),
    Record(Context(420, [1, 2, 3, 4], pinned=[0])),
]
PROMPTS = [150, 360, 570, 780]


def loop(usages=(None,) * 4, total=None):
    spans = [(0, 1), (1, 3), (3, 5), (5, 7)]
    probes = tuple(Probe(f"p{at}", at, TURNS[at:end], usage) for (at, end), usage in zip(spans, usages, strict=True))
    labels = {probe.id: ProbeLabels() for probe in probes}
    dialogue = Dialogue("d", TURNS, probes, recorded_input_tokens=total)
    return Case(dialogue, labels, per_call=True)


def costs_of(case, calibration):
    replayed = Replayed(Arm("buffer", "buffer", None, {}, ""), case, SIZES, EVERYTHING)
    tariff = Tariff(name="test", reader=PRICE, chat=PRICE, embedder=FREE)
    return list(costs(replayed, replayed.scores(), tariff, calibration))


def counts(logged, recorded):
    return Counts(np.array(logged, float), np.array(recorded, float))


def test_each_call_reads_the_one_before_from_the_cache():
    calls = costs_of(loop(), Calibration())
    assert [call.billed_tokens for call in calls] == PROMPTS
    assert [call.cached_tokens for call in calls] == [0, *PROMPTS[:-1]]
    assert calls[3].input_cached == pytest.approx(210 + 57)
    assert (calls[3].cached, calls[3].uncached) == pytest.approx((267 + 40, 780 + 40))


def test_a_stub_ends_the_shared_prefix_where_it_stands():
    stubbed = Record(Context(225, [1, 2, 3, 4], {2: Fragment("a stub", 5, stub=True)}, pinned=[0]))
    assert shared_prefix(loop().dialogue, SIZES, [*EVERYTHING[:3], stubbed], 3) == 50 + 100 + 10


def test_the_fit_applies_to_the_prompt_and_its_cached_part_and_a_recorded_reply_is_kept():
    last = costs_of(loop([Usage(1, output_tokens=500)] * 4), Calibration(2, {"d": 1000}))[3]
    assert (last.billed_tokens, last.cached_tokens) == (2 * 780 + 1000, 2 * 570 + 1000)
    assert last.apart_from_prompt == pytest.approx(4 * 500)


def test_one_ratio_and_a_hidden_part_for_each_dialogue():
    logs = {"a": counts([100, 200, 400], [1120, 1240, 1480]), "b": counts([100, 600], [420, 1020])}
    fitted = calibrate(logs)
    assert (fitted.ratio, fitted.hidden("a"), fitted.hidden("b")) == pytest.approx((1.2, 1000, 300))
    assert fitted.hidden("not recorded") == pytest.approx(650)
    assert goodness(fitted, logs).error_per_call == pytest.approx(0, abs=1e-9)


def test_a_hidden_part_is_never_negative():
    fitted = calibrate({"a": counts([100, 200], [50, 200])})
    assert (fitted.ratio, fitted.hidden("a")) == pytest.approx((0.9, 0))


def test_single_calls_keep_our_tokenizer():
    fitted = calibrate({"a": counts([100], [700])})
    assert (fitted.ratio, fitted.hidden("a")) == (1, 600)


def test_what_was_really_billed():
    usages = [Usage(2 * prompt + 70, 10, 100 if n else None, model="m") for n, prompt in enumerate(PROMPTS)]
    recorded, fitted = recorded_usage([(loop(usages), SIZES)], PRICE)
    assert (recorded.calls, recorded.billed_tokens, recorded.cached_share) == (4, 1000, 0.075)
    assert (recorded.usd_input_cached, recorded.usd_cached) == pytest.approx((932_500, 972_500))
    assert (fitted.ratio, recorded.fit.hidden_tokens) == pytest.approx((2, 70))


@pytest.mark.parametrize("usage", [None, Usage(0)])
def test_nothing_is_fitted_without_usage(usage):
    assert recorded_usage([(loop([usage] * 4), SIZES)], PRICE) == (None, Calibration())


@pytest.mark.parametrize(
    ("recorded", "trimmed"),
    [
        ([2100, 4300, 6500, 8700], False),
        ([1000, 1500, 2000, 2500], True),
        ([9000, 9900, 10000, 10100], True),
        ([5000, 7000, 4000, 9000], True),
    ],
)
def test_an_agent_that_trims_its_history_is_noticed(recorded, trimmed):
    assert was_trimmed(counts([2000, 4000, 6000, 8000], recorded)) == trimmed


def test_a_total_far_below_the_history_shows_trimming_and_fits_nothing():
    recorded, fitted = recorded_usage([(loop(total=sum(PROMPTS) // 2), SIZES)], PRICE)
    assert (recorded.trimmed_dialogues, recorded.trimmed_share, recorded.fit, fitted) == (1, 0.5, None, Calibration())
