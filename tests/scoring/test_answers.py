import pytest

from memtrial.scoring.answers import abstains, answer_f1, exact_match


@pytest.mark.parametrize(
    ("answer", "gold", "kind", "f1"),
    [
        ("The running dogs!", "a dog runs", "single-hop", 1),
        ("red car", "red bus stop", "single-hop", 0.4),
        ("tea, red car", "red bus, tea", "multi-hop", 0.75),
        ("Yes", "Yes; she said so", "open-domain", 1),
        ("在北京。", "北京市", "turn", 2 / 3),
        ("订单A17", "a17", "turn", 0.5),
        ("", "x", "turn", 0),
    ],
)
def test_f1(answer, gold, kind, f1):
    assert answer_f1(answer, gold, kind) == pytest.approx(f1)


def test_exact_match_and_abstention():
    assert exact_match("The Louvre.", "louvre", "turn") and not exact_match("Louvre hall", "louvre", "turn")
    assert abstains("That is not mentioned.") and abstains("对话中没有提到。") and not abstains("Not today.")
