"""Derived facts in scripts without capitals."""

import json

import pytest

from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings

# A wish, an answer, a question, a reply that needs the wish's place, and the places.
CHATS = {
    "hindi": (
        *("मुझे {} में होटल चाहिए।", "ज़रूर, कितनी रातों के लिए?", "दो रातें।", "ज़रूर, {} में होटल बुक हो गया।"),
        "दिल्ली जयपुर मुंबई वाराणसी कोच्चि पुणे",
    ),
    "arabic": (
        *("أريد غرفة في {} من فضلك.", "حسنًا، كم ليلة؟", "ليلتان.", "حسنًا، حجزت لك غرفة في {}."),
        "القاهرة دبي مُرَّاكُش بيروت تونس مسقط",
    ),
    "hebrew": (
        *("אני רוצה חדר בעיר {}.", "בשמחה, לכמה לילות?", "שניים.", "בשמחה, הזמנתי חדר בעיר {}."),
        "חיפה אילת ירושלים טבריה נצרת עכו",
    ),
    "tamil": (
        *("எனக்கு {} நகரில் அறை வேண்டும்.", "சரி, எத்தனை நாள்?", "இரண்டு.", "சரி, {} நகரில் அறை தயார்."),
        "சென்னை மதுரை கோவை சேலம் திருச்சி வேலூர்",
    ),
    "thai": (
        *("อยากจองโรงแรมที่{}หน่อยค่ะ", "ได้ครับ พักกี่คืนครับ", "สองคืน", "ได้ครับ จองโรงแรมที่{}ให้แล้วครับ"),
        "เชียงใหม่ ภูเก็ต พัทยา ขอนแก่น หนองคาย นนทบุรี",
    ),
    "korean": (
        *("{}에 있는 호텔을 찾아요.", "네, 며칠 묵으세요?", "이틀이요.", "네, {}의 호텔을 예약했습니다."),
        "서울 부산 제주도 강릉 인천 경주",
    ),
}


def chats(language):
    *texts, places = CHATS[language]
    return [
        [
            {"role": role, "content": text.format(place)}
            for role, text in zip(["user", "assistant"] * 2, texts, strict=True)
        ]
        for place in places.split()
    ]


@pytest.fixture
def facts(tmp_path):
    def of(dialogues, **settings):
        log = tmp_path / "log.jsonl"
        log.write_text("".join(json.dumps({"messages": messages}) + "\n" for messages in dialogues))
        return [
            [fact.words[0] for labels in case.labels.values() for fact in labels.facts]
            for case in open_corpus(Settings(corpus=str(log), **settings)).cases
        ]

    return of


def places(language):
    return [[place] for place in CHATS[language][-1].split()]


@pytest.mark.parametrize("per", ["call", "turn"])
@pytest.mark.parametrize("language", CHATS)
def test_the_name_is_a_fact_whole_and_the_repeated_common_words_are_not(facts, language, per):
    assert facts(chats(language), per=per) == places(language)


@pytest.mark.parametrize("language", CHATS)
def test_a_name_that_the_question_repeats_is_no_fact(facts, language):
    dialogues = [[wish, answer, wish, reply] for wish, answer, _, reply in chats(language)]
    assert facts(dialogues) == [[]] * 6


def test_a_few_dialogues_do_not_tell_rare_from_common_even_among_other_scripts(facts):
    assert facts(chats("hindi")[:1] + chats("arabic") + chats("thai")) == [[], *places("arabic"), *places("thai")]


def test_the_assistant_must_repeat_two_of_its_own_words(facts):
    dialogues = chats("hindi")
    for messages, words in zip(dialogues, ["बिल्कुल", "हवा महल"], strict=False):
        for reply in messages[1::2]:
            reply["content"] += f" {words}।"
    assert facts(dialogues)[:2] == [["दिल्ली"], ["जयपुर", "हवा महल"]]


def test_one_long_chat_has_rare_words(facts):
    first, second, *_ = chats("hindi")
    assert facts([first + second * 40])[0] == ["दिल्ली"]


def test_an_english_chat_in_the_same_log_keeps_its_facts_and_its_place(facts):
    texts = ["I want a quiet room in Lisbon, as my aunt says: शांति.", "When?", "Soon.", "A quiet one in Lisbon. शांति!"]
    english = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, texts, strict=True)]
    assert facts([english, *chats("hindi"), english]) == [["lisbon"], *places("hindi"), ["lisbon"]]


@pytest.mark.parametrize(("field", "expected"), [("डीलक्स", []), ("deluxe", ["दिल्ली"])])
def test_rare_words_give_way_to_tools_that_hold_values_in_the_script(facts, field, expected):
    dialogues = chats("hindi")
    call = {"id": "c", "type": "function", "function": {"name": "rooms", "arguments": "{}"}}
    dialogues[0][1:1] = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": json.dumps({"room": field})},
    ]
    assert facts(dialogues)[0] == expected


def test_a_sample_has_the_facts_of_the_whole_log(facts):
    (sampled,) = facts(chats("hindi"), limit=1)
    assert sampled in places("hindi")
