"""A dialogue without an id is named after its file, which decides no result."""

import json

import pytest
from corpora.log_forms import read_log

from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings

TEXTS = ["My order is OR-{}.", "Noted, thanks.", "Where is it now?", "OR-{} is in Köln."]


def line(order, **fields):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text.format(order)} for n, text in enumerate(TEXTS)]
    return json.dumps({**fields, "messages": messages}) + "\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs/sub").mkdir(parents=True)
    (tmp_path / "logs/a.jsonl").write_text(line(7731) + line(7732, id="dialogue-3") + line(7733))
    (tmp_path / "logs/sub/b.jsonl").write_text(line(7734))
    return tmp_path / "logs"


def test_the_id_has_the_file_and_the_number(tmp_path, folder):
    ids = [case.dialogue.id for case in open_corpus(Settings(corpus=str(folder))).cases]
    assert ids == ["a:dialogue-1", "dialogue-3", "a:dialogue-3~2", "sub/b:dialogue-4"]
    (case,), _ = read_log(tmp_path, line(1), "june.jsonl")
    assert case.dialogue.id == "june:dialogue-1"


def test_a_files_name_does_not_decide_which_probes_repeat(tmp_path):
    log = "".join(map(line, range(7700, 7710)))
    june, july = (read_log(tmp_path, log, name, repeat_rate=0.5)[0] for name in ("june.jsonl", "july.jsonl"))
    assert [len(case.labels) for case in june] == [len(case.labels) for case in july] != [2] * 10
