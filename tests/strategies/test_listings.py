"""Records in each form of tool output, and the excerpts made of them."""

import ast
import csv
import io
import json
import time
from random import Random

import pytest
from helpers import matrix
from result_forms import FORMS, blocks, comma_separated, markdown

from memtrial.strategies import Turn, pieces
from memtrial.strategies.builtin.fusion.room import matching_part
from memtrial.strategies.text.pieces import pieces_in, record_values, render_excerpt

NAMES = ["Alder", "Birch", "Cedar", "故宫", "Москва"]
ROWS = [{"name": name, "street": f"{n + 10} Quay, Ghent", "price": str(90 + n)} for n, name in enumerate(NAMES)]


def each(rows, separator, line):
    return separator.join(line(number, row) for number, row in enumerate(rows, 1))


def indented(row):
    return blocks([row]).replace("\n", "\n   ")


ALL_FORMS = FORMS | {
    "indented": lambda rows: json.dumps({"pages": [{"hits": rows}], "meta": {"page": 1}}, indent=2),
    "json-lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "ruled": lambda rows: blocks(rows).replace("\n\n", "\n---\n"),
    "numbered": lambda rows: each(rows, "\n", lambda n, row: f"{n}. {indented(row)}"),
    "bulleted": lambda rows: each(rows, "\n", lambda _, row: f"- {indented(row)}"),
    "headed": lambda rows: each(rows, "\n", lambda n, row: f"Result {n}:\n{blocks([row])}"),
    "lines": lambda rows: each(rows, "\n", lambda _, row: ", ".join(f"{k}={v}" for k, v in row.items())),
    "tsv": lambda rows: "\n".join(map("\t".join, [rows[0], *(row.values() for row in rows)])),
    "crlf": lambda rows: comma_separated(rows).replace("\n", "\r\n"),
}
SETTINGS = ["{}", "Found 5 hotels:\n{}", "Here they are.\n\n{}\n\nPrices are in euros.", "Done.\n```text\n{}\n```"]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("form", ALL_FORMS)
def test_every_form_is_cut_as_a_bare_list_is(form, setting):
    text = setting.format(ALL_FORMS[form](ROWS))
    assert list(record_values(text).values()) == [tuple(row.values()) for row in ROWS]
    part, _ = matching_part(Turn("1", "tool", text), "Is Alder or Cedar free?", 1000, len)
    excerpt = render_excerpt(text, part.parts)
    assert [name in excerpt for name in NAMES[:3]] == [True, False, True]
    assert "+3 more" in excerpt
    before, after = setting.split("{}")
    assert excerpt.startswith(before) and excerpt.endswith(after)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '{"ok": true, "data": {"rows": [{"a": 1}, {"a": 2}]}}',
            '{"ok": true, "data": {"rows": [{"a": 1}, "+1 more"]}}',
        ),
        ('{"x1": {"a": 1}, "x2": {"a": 2}}', '{"x1": {"a": 1}, "…": "+1 more"}'),
        ('{"a": 1, "b": {"c": 2}}', '{"a": 1, "…": "+1 more"}'),
        ("[Inn(on=datetime.date(2024, 1, 2)), Inn(on=None)]", '[Inn(on=datetime.date(2024, 1, 2)), "+1 more"]'),
        ("Rows: [(1, 'a'), (2, 'b')]", "… [(1, 'a'), \"+1 more\"]"),
        ("| a | b |\n|--|:-:|\n| 1 | 2 |\n| 3 | 4 |", "| a | b |\n|--|:-:|\n| 1 | 2 |\n| +1 more |"),
        ("a,b\n1,2\n3,4", "a,b\n1,2\n+1 more,"),
    ],
)
def test_an_excerpt_of_the_first_record(text, expected):
    assert render_excerpt(text, list(record_values(text) or pieces(text))[:1]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Well, it rained\nStill, we went\nLater, it cleared",
        "Note: bring a coat.\nTip: come early.\n\nWarning: it is steep.\nAlso: no dogs.",
        "User: hello\nAgent: hi\nUser: a room\nAgent: yes",
        "class Inn:\n    name: str\n    price: int\n\nclass Pub:\n    name: str\n    price: int",
        "add(a=1, b=2)\nadd(a=3, b=4)\nadd(a=5, b=6)",
        "import os,sys\nimport re,json\nimport csv,io",
        "rows = [{'a': 1}, {'a': 2}]\nprint(rows)",
        "2024-01-02 10:00:00,123 INFO up\n2024-01-02 10:00:01,456 INFO ready\n2024-01-02 10:00:02,789 INFO down",
        "level=info msg=up\nlevel=warn msg=slow",
        "INFO\tmain\tup\nINFO\tmain\tready\nWARN\tpool\tslow",
        "[__import__('os').getcwd(), 1 + 1]",
        "As shown before.\n[1]",
    ],
)
def test_prose_code_and_logs_have_no_records(text):
    assert not record_values(text)


def test_the_count_in_a_marker_is_no_piece():
    assert pieces_in("[1, 2, 3, 4]", render_excerpt("[1, 2, 3, 4]", {"1"})) == ("1",)


UNITS = ["[", '{"a":', '"', "'\\", " ", "a: b\n", "|", "|-|\n", "a,b\n", "a=", "```\n", "-", "a "]


@pytest.mark.parametrize("unit", matrix(UNITS, always=[unit for unit in UNITS if "\n" not in unit]))
def test_odd_input_takes_no_longer_than_its_length(unit):
    started = time.process_time()
    for text in (unit * 30_000, f"[{unit * 30_000}", f"a: 1\n{unit * 30_000}x\nb"):
        assert all(piece in text for piece in pieces(text)[:3])
    assert time.process_time() - started < 10


def odd_text(draw):
    return "".join(draw.choices("ab ,:|\"'\\[]{}é故\t", k=draw.randint(1, 30)))


def odd_value(draw, depth):
    kind = draw.randrange(4) if depth < 4 else 0
    if kind == 0 and depth:
        return draw.choice([odd_text(draw), draw.random(), -draw.randrange(99), None, True])
    children = [odd_value(draw, depth + 1) for _ in range(draw.randrange(5))]
    return children if kind == 1 else {draw.choice(["a", "b", odd_text(draw)]): child for child in children}


def some_pieces(draw, text):
    return [piece for piece in pieces(text) if draw.random() < 0.5]


@pytest.mark.parametrize("seed", range(10))
def test_excerpts_stay_well_formed(seed):
    draw = Random(seed)
    for _ in range(30):
        value = odd_value(draw, 0)
        as_json = json.dumps(value, indent=draw.choice([None, 2]))
        for text, parse in ((as_json, json.loads), (repr(value), ast.literal_eval)):
            kept = some_pieces(draw, text)
            excerpt = render_excerpt(text, kept)
            assert type(parse(excerpt)) is type(value)
            assert all(piece in excerpt for piece in kept)
            assert render_excerpt(text, pieces(text)) == text
        rows = [{"id": str(n), "note": f"{odd_text(draw)}."} for n in range(draw.randint(2, 6))]
        text = markdown(rows)
        assert render_excerpt(text, some_pieces(draw, text)).split("\n")[:2] == text.split("\n")[:2]
        text = comma_separated([row | {"note": f"x\n{row['note']}"} for row in rows])
        kept = some_pieces(draw, text)
        header, *body = csv.reader(io.StringIO(render_excerpt(text, kept)))
        assert header == ["id", "note"] and {len(row) for row in body} == {2}
        assert len(body) == min(len(kept) + 1, len(rows))
