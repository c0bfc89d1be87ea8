"""A log that can't be read names its file, place and cause."""

import json
from functools import partial

import pytest
from corpora.log_forms import LINE, PLAIN, read_log, substance, table

import memtrial
from memtrial.logs import limits


@pytest.fixture
def read(tmp_path):
    return partial(read_log, tmp_path)


def test_another_encoding_is_named_then_read(read):
    for encoding in ("gb18030", "utf-16-le"):
        with pytest.raises(memtrial.MemtrialError, match="--encoding"):
            read(table().encode(encoding))
        assert substance(read(table().encode(encoding), encoding=encoding)[0]) == substance(read(LINE)[0])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"messages": [{"role": "user"', "not valid JSON"),
        ('{"messages": [{"role": "wizard", "content": "x"}]}', "message 1: unknown role 'wizard'"),
        ('{"messages": [{"role": "user", "content": "x", "time": "01/02/2024"}]}', "--date-order"),
        ('{"messages": [7]}', "not a message"),
        ('{"mapping": {"a": {"parent": "a"}}, "current_node": "a"}', "loop"),
        ('{"memtrial": 5}', "versions 1 to 4"),
        ('{"memtrial": 1, "turns": [], "probes": [{"turn": "x"}]}', "doesn't exist"),
        ('{"messages": ' + "[" * 200 + "]" * 200 + "}", "100 levels"),
        ("[" * 100_000, "100 levels"),
        (json.dumps([{"role": "user", "content": "x" * (limits.MESSAGE_CHARACTERS + 1)}]), "limit is 1,000,000"),
        (json.dumps([{}] * (limits.DIALOGUE_TURNS + 1)), "100,000 messages"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_record_names_its_file_line_and_cause(read, line, cause):
    text = f"{LINE}\n\n{line}\n{LINE}"
    with pytest.raises(memtrial.MemtrialError, match=f"log, line 3: .*{cause}"):
        read(text)
    cases, notes = read(text, skip_bad=True)
    assert (len(cases), notes["broken records skipped"]) == (2, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "role and a text column"),
        ("[]", "holds no dialogue"),
        (f'{{"messages": [\n{LINE}', "line 2: not valid JSON"),
        (f'{{"broken"\n{LINE}\n{LINE}', "line 1: not valid JSON"),
        ("role,text,time\nuser,a,2024-01-02\nuser,b,someday", "log, line 3: cannot read the time"),
        ("[" * 100_000 + "]" * 100_000, "line 1: .*100 levels"),
        ('role,text\nuser,"a\nb"\nuser,c,d', "line 4: 3 cells"),
        ('role,text\nuser,"open', "line 2: a quote is not closed"),
        ("who,said\nuser,hi", "--column role=NAME"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_file_names_its_cause(read, text, message):
    with pytest.raises(memtrial.MemtrialError, match=message):
        read(text)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_document_may_hold_what_python_writes_beyond_json(read, indent):
    text = 'NaN, "Infinity", \\ud83d 12345678901234567890123 😀 ' * 9_000
    record = {"id": 2**70, "score": float("nan"), "messages": [{"role": "user", "content": f"{text}\ud83d"}]}
    cases, _ = read(json.dumps([record] * 5, indent=indent))
    assert [case.dialogue.turns[0].text == f"{text}\ufffd" for case in cases] == [True] * 5
    assert cases[0].dialogue.id == str(2**70)


def test_a_long_json_array_is_read_in_pieces_with_true_line_numbers(read):
    records = [json.dumps([{"role": "user", "content": "x" * 9_999}])] * 300
    with pytest.raises(memtrial.MemtrialError, match="line 302: expected a dialogue"):
        read("[\n" + ",\n".join([*records, "7"]) + "\n]")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"%PDF-1.7 \xff", "a PDF file"),
        (b"\x01\xff" + bytes(20), "a binary file"),
        (b"PK\x03\x04 cut short", "cannot read"),
        ({f"key{n}": n for n in range(9999)}, "--messages PATH"),
        ({"a": PLAIN, "b": {"c": PLAIN}}, r"2 lists of messages \(a, b.c\)"),
        ({"type": "title"}, "no known format"),
    ],
    ids=["pdf", "binary", "zip", "keys", "two lists", "event"],
)
def test_an_error_is_short_and_names_the_real_cause(read, content, cause):
    with pytest.raises(memtrial.MemtrialError, match=cause) as error:
        read(content)
    assert len(str(error.value)) < 600 and "--encoding" not in str(error.value)
