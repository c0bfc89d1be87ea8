import json
import subprocess
import sys

import pytest
from helpers import WordEmbedder, count_words
from langgraph.store.memory import InMemoryStore

from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings
from memtrial.strategies import Turn
from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.conversation import Conversation
from memtrial.strategies.engine.services import LongTerm
from memtrial.strategies.engine.thread_memory import ThreadMemory
from memtrial.strategies.text import embedders
from memtrial.strategies.text import embedders as langchain
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.language import LanguageWatch, language_of
from memtrial.strategies.text.words import fold, holds, terms

FRENCH = "Je cherche un hôtel pas trop cher près de la gare pour demain soir."
ENGLISH = "Can you find me a cheap hotel near the station for tomorrow?"


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("서울에서 만나요", "서울", True),
        ("SUV를 원해요", "suv", True),
        ("ホテルを予約", "ホテル", True),
        ("ไปกรุงเทพพรุ่งนี้", "กรุงเทพ", True),
        ("दिल्ली जाना है", "दिल्ली", True),
        ("दिल्ली जाना है", "दिल", False),
        ("किताब", "ताब", False),
        ("कीमत ४५०० है", "4500", True),
    ],
)
def test_holds_in_any_script(text, phrase, expected):
    assert holds(fold(text), phrase) == expected


def test_terms_in_any_script():
    assert terms("दिल्ली में होटल") == ("दिल्ली", "में", "होटल")
    for word, text in [("서울", "서울에서"), ("ホテル", "安いホテルを"), ("กรุงเทพ", "ไปกรุงเทพพรุ่งนี้")]:
        assert set(terms(word)) <= set(terms(text))


def test_entities_in_any_script():
    assert entities("Allons à l'Hôtel Élysée. Écoute") == {"hôtel élysée"}
    assert entities("Завтра еду в Нижний Новгород, рейс СУ-١٢٣") == {"нижний новгород", "су-123"}
    assert entities("あしたヒルトンへ") == {"ヒルトン"}


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (ENGLISH, "en"),
        ("book flight Paris tomorrow cheap hotel", "en"),
        (FRENCH, "other"),
        ("Saya mau pesan hotel murah untuk besok malam", "other"),
        ("मुझे दिल्ली में होटल चाहिए", "other"),
        ("東京で安いホテルを探しています", "other"),
        ("我想订一个酒店", "zh"),
    ],
)
def test_language(text, language):
    assert language_of([text]) == language


def said(*texts):
    return [Turn(f"t{number}", "user", text) for number, text in enumerate(texts)]


@pytest.mark.parametrize(
    "text",
    [
        "Bonjour, comment allez-vous ?",
        "안녕하세요",
        json.dumps({"avis": FRENCH}, ensure_ascii=False),
        f"```\n# {FRENCH}\n```",
        "San Francisco, Los Angeles, Santa Cruz, Las Vegas, El Paso, San Diego",
    ],
)
def test_greetings_code_data_and_names_are_no_change_of_language(text):
    assert LanguageWatch().is_english(said(text))


def test_the_language_changes_once_and_depends_only_on_the_turns():
    watch, turns = LanguageWatch(), said(ENGLISH, FRENCH, *[ENGLISH] * 9)
    assert [watch.is_english(turns[:end]) for end in (1, 2, 11, 1)] == [True, False, False, True]
    assert not LanguageWatch().is_english(turns)


@pytest.fixture
def loaded(monkeypatch):
    names = []
    monkeypatch.setattr(langchain, "load_embedder", lambda name: names.append(name) or WordEmbedder())
    monkeypatch.setattr(embedders, "model_file", lambda *_: "")
    embedders._multilingual_if_available.cache_clear()
    yield names
    embedders._multilingual_if_available.cache_clear()


def ask(question, **options):
    messages = [("user", "Hi"), ("assistant", "Hello"), ("user", question)]
    conversation = Conversation("vector", tokenizer=count_words, strict=True, **options)
    conversation.prepare([{"role": role, "content": text} for role, text in messages])


@pytest.mark.parametrize(
    ("question", "named", "used"),
    [(ENGLISH, None, embedders.MINILM_INT8), (FRENCH, None, embedders.MULTILINGUAL), (FRENCH, "mine", "mine")],
)
def test_a_conversations_embedder_follows_its_language(loaded, question, named, used):
    ask(question, embedder=named)
    assert set(loaded) == {used}


def test_a_missing_multilingual_embedder_is_a_warning(loaded, monkeypatch):
    monkeypatch.setattr(embedders, "find_spec", lambda _: None)
    with pytest.warns(UserWarning, match="not English"):
        ask(FRENCH)
    assert set(loaded) == {embedders.MINILM_INT8}


def test_stored_vectors_carry_the_name_of_the_chosen_embedder(loaded):
    store, config = InMemoryStore(), Config("store", tokenizer=count_words)
    ThreadMemory(config, LongTerm(store, embedder=config.embedder_and_name[1])).observe(said(FRENCH))
    assert {item.value.get("embedder") for item in store.search(())} - {None} == {embedders.MULTILINGUAL}


def derived_words(tmp_path, *texts):
    messages = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": messages}))
    (case,) = open_corpus(Settings(corpus=str(log))).cases
    return {word for labels in case.labels.values() for fact in labels.facts for word in fact.words}


def test_facts_are_derived_in_any_script(tmp_path):
    assert derived_words(tmp_path, "मेरा ऑर्डर ४८२१३ है", "ठीक है", "वह कब आएगा?", "ऑर्डर 48213 कल आएगा") == {"48213"}
    assert derived_words(tmp_path, "Я еду в Казань", "Хорошо", "Куда я еду?", "Вы едете в Казань") == {"казань"}


def test_a_name_with_an_accent_is_a_fact_in_an_english_log(tmp_path):
    assert derived_words(tmp_path, "I am with José in Rome", "Good", "Where?", "With José in Rome") == {"josé", "rome"}


@pytest.mark.slow
def test_the_default_embedder_starts_no_telemetry():
    """ONNX Runtime reads the variable once, so it must be set when that is imported."""
    program = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def stop_at_the_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(0 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
sys.addaudithook(stop_at_the_import)
import memtrial
messages = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
memtrial.Conversation("vector", strict=True).prepare(messages)
sys.exit(2)
"""
    assert subprocess.run([sys.executable, "-P", "-c", program], check=False).returncode == 0
