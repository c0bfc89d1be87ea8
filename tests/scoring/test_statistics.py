import numpy as np
import pytest
from scipy import stats

from memtrial.scoring import statistics
from memtrial.scoring.before_after import choose_pair, verdict
from memtrial.scoring.statistics import Clustered, Estimate


def test_with_one_probe_a_dialogue_the_interval_is_scipys():
    before, after = [1.0, 4, 2, 8, 5], [2.0, 4, 5, 9, 9]
    ours = statistics.difference(Clustered.of(before, range(5)), Clustered.of(after, range(5)))
    assert ours.interval == pytest.approx(tuple(stats.ttest_rel(after, before).confidence_interval()))


def test_copies_of_a_probe_add_no_certainty():
    once = statistics.mean(Clustered.of([1.0, 2, 6], "abc"))
    assert statistics.mean(Clustered.of([1.0, 2, 6] * 50, "abc" * 50)).interval == pytest.approx(once.interval)


def test_one_dialogue_has_no_interval():
    assert statistics.mean(Clustered.of([1.0, 3], "aa")) == Estimate(2, None)


@pytest.mark.parametrize("contrast", ["means", "medians"])
def test_intervals_of_a_change_cover_the_truth_with_ten_dialogues(contrast):
    draw, covered = np.random.default_rng(1), []
    dialogues = np.repeat(list("abcdefghij"), 4).tolist()
    for _ in range(200):
        size = np.repeat(draw.lognormal(0, 0.3, 10), 4)
        before, after = (size * scale * draw.lognormal(0, 0.2, 40) for scale in (2, 1))
        if contrast == "means":
            change = statistics.relative_change(Clustered.of(before, dialogues), Clustered.of(after, dialogues))
        else:
            change = statistics.median_change(before, after, dialogues)
        covered.append(change.interval[0] <= -0.5 <= change.interval[1])
    assert 0.92 <= np.mean(covered) < 1


@pytest.mark.parametrize(
    ("interval", "expected"),
    [((-0.6, -0.41), "reproduced"), ((-0.5, -0.3), "inconclusive"), ((-0.39, 0), "not reproduced")],
)
def test_verdict(interval, expected):
    assert verdict("total_tokens", Estimate(sum(interval) / 2, interval)) == expected


def test_the_default_pair():
    assert choose_pair(["window", "fusion", "buffer", "vector"], None, None) == ("buffer", "fusion")
    assert choose_pair(["window", "vector", "oracle"], None, None) == ("window", "vector")
    assert choose_pair(["window"], None, None) is None


def test_one_very_short_prompt_does_not_hide_that_every_probe_was_faster():
    change = statistics.median_change([600] * 6, [10, 12, 130, 150, 200, 240], [*"abcdef"])
    assert verdict("ttft_p50_ms", change) == "reproduced"
    assert statistics.median_change([600] * 5, [100] * 5, [*"abcde"]).interval is None


def test_the_median_of_six_has_the_sign_tests_interval():
    """That is their whole range, which misses on each side one time in 64 whatever the distribution."""
    assert statistics.median([10, 12, 130, 150, 200, 240], [*"abcdef"]).interval == pytest.approx((10, 240))
