import base64
import json
import random

import pytest

from memtrial.strategies.text.cues import intents
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.pieces import pieces, render_excerpt
from memtrial.strategies.text.tokenizers import load_tokenizer
from memtrial.strategies.text.words import fold, holds, terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Li paid 4.50. Why?\nFine", ["Dr. Li paid 4.50.", "Why?", "Fine"]),
        ("你好。订单A1到了吗？Yes. 好!谢谢", ["你好。", "订单A1到了吗？", "Yes.", "好!", "谢谢"]),
        ('[{"a": "x, ]"}, {"b": [1, 2]}]', ['{"a": "x, ]"}', '{"b": [1, 2]}']),
        ('{"a": 1.50, "b": {"c": 2}}', ['"a": 1.50', '"b": {"c": 2}']),
        ("[]", []),
        ("[not JSON]. Is it?", ["[not JSON].", "Is it?"]),
    ],
)
def test_pieces(text, expected):
    assert pieces(text) == expected


def test_an_excerpt_of_records_shows_what_is_missing():
    assert render_excerpt("[1, 2, 3, 4]", {"3"}) == '[3, "+3 more"]'


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("for 2 people", "2", True),
        ("It is 2.", "2", True),
        ("in 2019", "2", False),
        ("rated 4.2 at 2:30", "2", False),
        ("San JOSE", "san jose", True),
        ("Josephine", "jose", False),
        ("订单ＯＲ-12到了", "OR-12", True),
        ("去故宫玩", "故宫", True),
        ("anything", "", False),
    ],
)
def test_holds(text, phrase, expected):
    assert holds(fold(text), phrase) == expected


def test_terms_of_mixed_text():
    assert terms("The orders 订单号A17") == ("order", "a17", "订单", "单号")


def test_entities():
    assert entities("Please send OR-12 to New York by 10:30. Thanks") == {"or-12", "new york", "10:30"}
    assert {"北京", "or-12"} <= entities("请把OR-12寄到北京")


@pytest.mark.parametrize(
    ("text", "intent"),
    [
        ("Please remember my code", "remember"),
        ("请记住我的密码", "remember"),
        ("Set the timeout to 30", "configuration"),
        ("把语言改成中文", "configuration"),
        ("一直报Error了", "error"),
        ("KeyError: 'x'", "error"),
    ],
)
def test_intents(text, intent):
    assert intent in intents(text)


def test_a_question_about_the_past_is_no_request_to_remember():
    assert not intents("Do you remember that day?")


def test_the_estimate_is_near_the_vocabularys_count(o200k, real_data):
    chats = json.loads(min((real_data / "sgd/dev").glob("dialogues*")).read_text())
    runs = [json.loads(path.read_text()) for path in sorted((real_data / "swe/dev").iterdir())[:5]]
    for texts in (
        [turn["utterance"] for dialogue in chats for turn in dialogue["turns"]],
        [message["content"] for run in runs for message in run["messages"]],
    ):
        estimated, counted = (sum(map(load_tokenizer(name), texts)) for name in ("estimate", o200k))
        assert estimated == pytest.approx(counted, rel=0.1)


@pytest.mark.parametrize(
    "whole",
    [
        "Ich komme am Dienstag, den 9. April.",
        "Wir sind im 3. Stock, bzw. Hinterhaus.",
        "Tapaaminen on 9. huhtikuuta.",
        "```python\nprint('One. Two.')\n\nrun()\n```",
        "````md\n```\nOne. Two.\n```\n````",
    ],
)
def test_dates_abbreviations_and_blocks_of_code_are_never_cut(whole):
    assert pieces(f"Hello there.\n{whole}\nThank you. Goodbye.") == ["Hello there.", whole, "Thank you.", "Goodbye."]


@pytest.mark.parametrize(
    "text",
    [
        "Czy mogę jutro odebrać paczkę w innym punkcie, skoro kurier nie zastał mnie w domu?",
        "Voinko noutaa paketin huomenna toisesta paikasta, koska en ollut kotona?",
        "Naweza kuchukua kifurushi changu kesho mahali pengine kwa sababu sikuwepo nyumbani?",
        "Чи можу я завтра забрати посилку в іншому відділенні?",
        "ຂ້ອຍສາມາດໄປຮັບພັດສະດຸມື້ອື່ນໄດ້ບໍ",
        "ነገ ጥቅሌን ከሌላ ቦታ መውሰድ እችላለሁ?",
        "請問我明天可以到別的門市領取包裹嗎？",
        "ᎣᏏᏲ ᏙᎯᏧ ⴰⵣⵓⵍ ⴼⵍⵍⴰⵡⵏ",
        base64.b64encode(random.Random(0).randbytes(900)).decode(),
    ],
)
def test_the_estimate_is_at_most_15_per_cent_short_in_any_script(text, o200k):
    assert 0.85 <= load_tokenizer("estimate")(text) / load_tokenizer(o200k)(text) <= 1.5
