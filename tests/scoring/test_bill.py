"""Money per call, and how a log's recorded usage anchors it."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from helpers import chat, shared_prefix, tool_use
from msgspec import structs

from memtrial.replay.models.prices import FREE, Price, Tariff
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels, Usage
from memtrial.schema.manifest import Arm
from memtrial.schema.records import Record, Sizes
from memtrial.schema.row import Row
from memtrial.scoring.bill import Bill
from memtrial.scoring.calibration import Counts, calibrate, goodness, never_sent, was_trimmed
from memtrial.scoring.calls import Log
from memtrial.scoring.costs import costs
from memtrial.scoring.recorded import RecordedBill
from memtrial.scoring.replayed import Replayed
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.packing import Context

PRICE = Price(input=1e6, cache_read=1e5, output=4e6)
"""A dollar a token."""
WRITING = Price(input=1e6, cache_read=1e5, cache_write=1.25e6, cache_write_1h=2e6, output=4e6, cache_minutes=5)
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
# At the last call, the first result is a stub of 20.
STUBBED = [*EVERYTHING[:3], Record(Context(240, [1, 2, 3, 4], {2: Fragment("a stub", 20, stub=True)}, pinned=[0]))]
NOTHING = [EVERYTHING[0], *[EVERYTHING[1]] * 3]


def loop(usages=(None,) * 4, minutes=None, **fields):
    spans, turns = [(0, 1), (1, 3), (3, 5), (5, 7)], list(TURNS)
    for (_, end), minute in zip(spans, minutes or (), strict=False):
        turns[end - 1] = replace(turns[end - 1], time=datetime(2026, 1, 1) + timedelta(minutes=minute))
    probes = [Probe(f"p{at}", at, tuple(turns[at:end]), usage) for (at, end), usage in zip(spans, usages, strict=True)]
    dialogue = Dialogue(**{"id": "d", "turns": tuple(turns), "probes": tuple(probes), **fields})
    return Case(dialogue, {probe.id: ProbeLabels() for probe in probes}, per_call=True)


def paid(last_read=1570, *, hour=False, prompts=PROMPTS):
    """With 1,000 hidden tokens. All that a call doesn't read is written."""
    sizes = [1000 + prompt for prompt in prompts]
    reads = [0, *sizes[:2], last_read]
    return [Usage(n, 10, read, n - read, "m", hour * (n - read)) for n, read in zip(sizes, reads, strict=True)]


def priced(case, records=EVERYTHING, price=WRITING, sizes=SIZES, others=(), **models):
    """Each call's cost, and the recorded row."""
    replayed = Replayed(Arm("a", "a", None, {}, ""), case, sizes, records)
    tariff = Tariff(name="test", reader=price, chat=price, embedder=FREE, models=models, anchored=True)
    log = Log([(own, sizes) for own in (*others, case)], tariff)
    calls, recorded = log.calls(case, sizes), RecordedBill(log)
    recorded.add(calls)
    return list(costs(replayed, replayed.scores(), tariff, calls)), recorded.row()


def last_call(*given, **more):
    call = priced(*given, **more)[0][-1]
    return round(call.billed_tokens, 3), round(call.cached_tokens, 3), round(call.input_cached, 3)


def counts(logged, recorded):
    return Counts(np.array(logged, float), np.array(recorded, float))


def test_each_call_reads_the_one_before_from_the_cache():
    calls = priced(loop(), price=PRICE)[0]
    assert [call.billed_tokens for call in calls] == PROMPTS
    assert [call.cached_tokens for call in calls] == [0, *PROMPTS[:-1]]
    assert calls[3].input_cached == pytest.approx(210 + 57)
    assert (calls[3].cached, calls[3].uncached) == pytest.approx((267 + 40, 780 + 40))


def test_a_stub_ends_the_shared_prefix_where_it_stands():
    stubbed = Record(Context(225, [1, 2, 3, 4], {2: Fragment("a stub", 5, stub=True)}, pinned=[0]))
    assert shared_prefix(loop().dialogue, SIZES, [*EVERYTHING[:3], stubbed], 3) == 50 + 100 + 10


@pytest.mark.parametrize("rule", ["prefix", "breakpoints", "units"])
@pytest.mark.parametrize("last_read", [0, 900, 1300, 1570, 1700])
def test_the_whole_history_costs_what_was_paid(rule, last_read):
    price = WRITING.model_copy(update={"cache_rule": rule, "cache_block": 128, "cache_minimum": 1024})
    usages = [*paid(prompts=[150, 377, 561, 0])[:3], Usage(1803, 10, last_read, 1800 - last_read)]
    calls, recorded = priced(loop(usages, [0, 1, 30, 31]), price=price)
    assert sum(call.cached for call in calls) * 250 == pytest.approx(recorded.usd_cached)
    assert calls[3].input_cached == pytest.approx(3 + 0.1 * last_read + 1.25 * (1800 - last_read))


@pytest.mark.parametrize(
    ("last_read", "read"),
    [
        pytest.param(1570, 1160, id="a hit: the rewrite is paid from the stub on"),
        pytest.param(0, 0, id="a miss: nothing more is lost"),
        pytest.param(1000, 1000, id="only the opening was read"),
        pytest.param(1100, 1100, id="the miss begins before the stub"),
        pytest.param(1400, 1160, id="the miss begins after the stub"),
    ],
)
def test_a_rewrite_pays_for_what_the_record_read(last_read, read):
    assert last_call(loop(paid(last_read)), STUBBED) == (1600, read, 0.1 * read + 1.25 * (1600 - read))


@pytest.mark.parametrize(("last_read", "read"), [(1570, 1390), (1400, 1220), (1260, 1170), (1100, 1100)])
def test_a_partial_miss_is_at_the_same_place_in_a_shorter_prompt(last_read, read):
    early = Record(Context(30, [1, 2], STUBBED[3].context.excerpts, pinned=[0]))
    assert last_call(loop(paid(last_read)), [*STUBBED[:2], early, STUBBED[3]])[:2] == pytest.approx((1600, read))


def test_a_hit_is_not_taken_for_expired_and_the_model_alone_is_scored():
    calls, recorded = priced(loop(paid(), [0, 1, 2, 30]), STUBBED)
    assert calls[3].cached_tokens == pytest.approx(1160)
    bill = 1.25 * 1780 + 0.1 * (1150 + 1360 + 1570)
    assert recorded.cache_model_error == pytest.approx(1.15 * 1570 / bill)


def test_writes_for_an_hour_have_their_price_and_their_life():
    case = loop(paid(hour=True), [0, 10, 20, 30])
    assert last_call(case, STUBBED) == (1600, 1160, 116 + 2 * 440)
    assert priced(case)[1].cache_model_error == pytest.approx(0, abs=0.001)


def test_a_call_has_its_own_models_price():
    usages = [*paid()[:3], Usage(1780, 10, 0, 0, "dear")]
    assert last_call(loop(usages), STUBBED, dear=Price(input=3e6, cache_write=9e6)) == (1600, 0, 4800)


def test_a_history_that_the_agent_did_not_cache_stays_uncached():
    usages = [Usage(1000 + prompt, 10, 1050, 0) for prompt in PROMPTS]
    assert last_call(loop(usages), STUBBED) == (1600, 1050, 105 + 550)


def test_a_call_without_usage_is_modelled():
    billed, read, _ = last_call(loop([*paid()[:3], None]))
    assert (billed, read) == pytest.approx((1780, 1570), abs=1)


def test_a_log_without_cache_counts_anchors_only_the_size():
    calls, recorded = priced(loop([Usage(2 * prompt + 1000, 500) for prompt in PROMPTS]), STUBBED)
    assert (calls[3].billed_tokens, calls[3].cached_tokens) == pytest.approx((2200, 1320), abs=1)
    assert (calls[3].apart_from_prompt, recorded.usd_input_cached, recorded.cache_model_error) == (2000, None, None)


def test_further_passes_are_paid_as_recorded():
    usages = [*paid()[:3], Usage(2 * 1780, 10, 1570 + 1780, 210, prompt_tokens=1780)]
    assert last_call(loop(usages), STUBBED) == (1600 + 1780, 1160 + 1780, 116 + 178 + 1.25 * 440)


def test_no_credit_for_cutting_what_was_never_sent():
    usages = [Usage(tokens, 10, 0) for tokens in (150, 200, 300, 400)]
    assert [last_call(loop(usages), records)[0] for records in (EVERYTHING, STUBBED, NOTHING)] == [400, 400, 360]


def test_one_plain_drop_is_never_sent_from_then_on():
    dropped = counts([1000, 21000, 22000, 42000], [6000, 26000, 24000, 44000])
    assert not was_trimmed(dropped) and never_sent(dropped, 1).tolist() == [0, 0, 3000, 3000]


@pytest.mark.parametrize(
    ("kept", "signed", "expected"),
    [
        pytest.param(500, True, (1600, 1150), id="a cut drops signed thinking, and the rewrite begins there"),
        pytest.param(500, False, (2100, 1660), id="other reasoning stays with its reply"),
        pytest.param(0, False, (1600, 1160), id="reasoning that was not sent back"),
    ],
)
def test_thinking_is_billed_where_the_record_shows_it(kept, signed, expected):
    usages = paid(1570 + kept, prompts=[150, 360 + kept, 570 + kept, 780 + kept])
    usages[0] = replace(usages[0], reasoning_tokens=None if signed else 500)
    sizes = replace(SIZES, thinking={1: 500} if signed else {})
    calls, recorded = priced(loop(usages), STUBBED, sizes=sizes)
    assert (recorded.fit.tokenizer_ratio, recorded.fit.hidden_tokens) == pytest.approx((1, 1000))
    assert (calls[3].billed_tokens, calls[3].cached_tokens) == pytest.approx(expected)
    assert last_call(loop(usages), NOTHING, sizes=sizes)[0] == pytest.approx(1360)


def test_a_reply_whose_count_is_plainly_too_low_is_counted_with_its_thinking():
    calls, recorded = priced(loop(paid()), sizes=replace(SIZES, thinking={7: 90}))
    assert [call.apart_from_prompt for call in calls] == pytest.approx([40, 40, 40, 400])
    assert recorded.counted_replies == 1


@pytest.mark.parametrize(
    ("shared", "start", "read"),
    [({"system": "s"}, 6, 50), ({"system": "s"}, 9, 0), ({"transcript": "t"}, 6, 50), ({}, 6, 0)],
)
def test_an_opening_is_read_from_another_dialogues_call_while_it_lives(shared, start, read):
    other = loop(minutes=[0, 1, 2, 3], id="other", **shared)
    calls, _ = priced(loop(minutes=[start] * 4, **shared), others=[other])
    assert calls[0].cached_tokens == read


def test_the_stretches_of_a_transcript_are_one_cluster():
    bill = Bill(PRICE, [])
    for name, transcript in (("a", "t"), ("b", "t"), ("c", "")):
        case = loop(id=name, transcript=transcript)
        bill.add(case.dialogue, priced(case)[0])
    assert bill.per_request("cached").counts.tolist() == [8, 4]


def needing(*turns_by_call, **fields):
    """Each fact is given by the turns that hold it."""
    case = loop(**fields)
    facts = [ProbeLabels(tuple(Fact(turns, ("word",)) for turns in own)) for own in turns_by_call]
    return replace(case, labels=dict(zip(case.labels, facts, strict=True)))


# From the third call on, the first step is left out.
FORGETFUL = [*NOTHING[:3], Record(Context(210, [3, 4], pinned=[0]))]


@pytest.mark.parametrize(
    ("records", "last_needs", "last"),
    [
        pytest.param(FORGETFUL, [], (0, 20), id="the turn is read again"),
        pytest.param(FORGETFUL, [(2,)], (0, 20), id="its facts need no second repair"),
        pytest.param(FORGETFUL, [(1,)], (1, 57 + 2 * 20 + 600 + 12.5), id="another turn's do"),
        pytest.param(NOTHING, [], (0, 0), id="a rewrite drops it"),
        pytest.param(NOTHING, [(2,), (4,), (1, 4)], (1, 36 + 600 + 500), id="one call repairs all"),
    ],
)
def test_a_call_that_lacks_a_fact_is_charged_a_repair(records, last_needs, last):
    calls, _ = priced(needing([], [], [(1, 2)], last_needs), records)
    assert [call.repair for call in calls[:2]] == [(0, 0)] * 2
    assert calls[2].repair == pytest.approx((1, 36 + 4 * 150 + 1.25 * 200))
    assert calls[3].repair == pytest.approx(last)


def test_the_bill_after_repairs_against_the_whole_history():
    whole, short = Bill(PRICE, []), Bill(PRICE, [])
    cheap = PRICE.model_copy(update={"output": 0})
    for case in (needing([], [], [], [], id="a"), needing([], [], [], [(2,)], id="b")):
        whole.add(case.dialogue, priced(case, price=cheap)[0])
        short.add(case.dialogue, priced(case, NOTHING, price=cheap)[0])
    unmeasured = dict.fromkeys(field.name for field in structs.fields(Row) if field.required)
    row = short.with_changes(short.with_repairs(Row(**unmeasured)), whole)
    # The whole history costs 780 + 108, no memory 780 + 45, and the repair 36 + 200.
    assert (row.repair_calls, row.usd_repaired) == pytest.approx((1 / 8, (825 + 1061) * 125))
    assert row.usd_input_repaired_change == pytest.approx(1886 / 1776 - 1)
    assert (row.dearer_transcripts, row.worst_transcript_change) == pytest.approx((1, 1061 / 888 - 1))
    assert row.break_even_calls == 0 and row.intervals["usd_repaired_change"][0] < row.usd_repaired_change
    reverse = whole.with_changes(whole.with_repairs(Row(**unmeasured)), short)
    assert (reverse.repair_calls, reverse.break_even_calls) == pytest.approx((0, 1886 / 1776 - 1))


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
    _, recorded = priced(loop(usages), price=PRICE)
    assert (recorded.calls, recorded.billed_tokens, recorded.cached_share) == (4, 1000, 0.075)
    assert (recorded.usd_input_cached, recorded.usd_cached) == pytest.approx((932_500, 972_500))
    assert (recorded.fit.tokenizer_ratio, recorded.fit.hidden_tokens) == pytest.approx((2, 70))


@pytest.mark.parametrize("usage", [None, Usage(0)])
def test_nothing_is_fitted_without_usage(usage):
    assert priced(loop([usage] * 4))[1] is None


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
    _, recorded = priced(loop(recorded_input_tokens=sum(PROMPTS) // 2))
    assert (recorded.trimmed_dialogues, recorded.trimmed_share, recorded.fit) == (1, 0.5, None)
