"""What a run of an agent's logs prints."""

import json

import pytest
from helpers import need

import memtrial
from memtrial.schema.summary import rows_by_name


def measure(corpus, out, **options):
    return memtrial.run(corpus, ["buffer", "window"], reader="none", timed=0, out=out, **options)


def shown(run, capsys):
    run.show()
    return " ".join(capsys.readouterr().out.split())


@pytest.fixture(scope="module")
def coding(tmp_path_factory):
    return measure("coding", tmp_path_factory.mktemp("coding"), limit=5, budget=2000)


def test_the_bill_is_the_headline(coding, capsys):
    text = shown(coding, capsys)
    assert "model calls, " in text and "Identifiers" in text and "Exact lines" in text and "Warning" not in text
    bill = text.partition("The bill for 1,000 model calls")[2]
    assert all(part in bill for part in ("Input bill", "Whole bill", "95% interval"))
    assert " ".join(text.split()).count("lost reasoning") == 1
    buffer, window = coding.figures.rows
    assert window.usd_cached_change == pytest.approx(window.usd_cached / buffer.usd_cached - 1, abs=1e-4)
    low, high = window.intervals["usd_input_cached_change"]
    assert low < window.usd_input_cached_change < high and window.usd_input_cached < window.usd_cached
    assert ", after repairs" in bill and "Repair" in bill
    assert (buffer.repair_calls, buffer.usd_repaired) == (0, buffer.usd_cached)
    assert window.repair_calls > 0 and window.usd_repaired > window.usd_cached
    report = coding.report().with_suffix(".md").read_text(encoding="utf-8")
    assert "after repairs" in report[report.index("Before and after") : report.index("The bill for")]


def test_explain_shows_the_task_and_the_newest_step(coding, capsys):
    coding.explain("window", coding.probes.probe.iloc[10])
    text = capsys.readouterr().out
    assert "fixed" in text and "newest step" in text


def test_the_lines_to_paste_have_the_runs_unit(coding, tmp_path, capsys):
    assert 'per="call")' in coding.recommend(min_recall=0, by="tokens").text
    by_turn = measure("coding", tmp_path, limit=5, per="turn")
    assert 'per="turn")' in by_turn.recommend(min_recall=0, by="tokens").text
    text = shown(by_turn, capsys)
    assert "user turns" in text and "this run does not measure them. Use --per call." in text


@pytest.mark.slow
def test_swe_comes_near_its_record(real_data, o200k, tmp_path, capsys):
    run = measure("swe", tmp_path, tokenizer=o200k)
    buffer, recorded = run.figures.rows[0], run.figures.recorded
    assert (buffer.probes, round(recorded.billed_tokens * recorded.calls)) == (2230, 41_545_372)
    assert buffer.usd_input_cached == pytest.approx(recorded.usd_input_cached, rel=0.02)
    text = shown(run, capsys)
    assert "(recorded)" in text and "the cache model puts" in text and "already trimmed" not in text
    assert "memtrial.Conversation('window', tokenizer='o200k_base', actions_in_text=True)" in (
        run.recommend(min_recall=0, by="tokens").text
    )


@pytest.mark.slow
def test_entire_costs_what_was_paid(real_data, o200k, tmp_path):
    figures = memtrial.run("entire", "buffer", reader="none", timed=0, tokenizer=o200k, out=tmp_path).figures
    recorded = figures.recorded
    assert (recorded.calls, round(recorded.billed_tokens * recorded.calls)) == (2036, 207_041_535)
    assert recorded.usd_input_cached * 2.036 == pytest.approx(161.73, abs=0.005)
    assert figures.rows[0].usd_input_cached == pytest.approx(recorded.usd_input_cached, rel=0.02)
    assert figures.corpus.independent_dialogues == 20


@pytest.mark.slow
@pytest.mark.parametrize(("name", "calls", "tokens"), [("codex-crud", 5, 47_257), ("pi-large", 439, 47_526_750)])
def test_other_agents_logs_cost_what_was_paid(real_data, o200k, tmp_path, name, calls, tokens):
    log = real_data.parent / "samples" / "coding-agents" / f"{name}.jsonl"
    need(log.is_file(), f"{log.name} is not beside the corpora")
    figures = memtrial.run(log, "buffer", reader="none", timed=0, tokenizer=o200k, out=tmp_path).figures
    recorded = figures.recorded
    assert (recorded.calls, round(recorded.billed_tokens * recorded.calls)) == (calls, tokens)
    assert figures.rows[0].usd_input_cached == pytest.approx(recorded.usd_input_cached, rel=0.02)


def test_an_agent_that_already_trims_is_named(tmp_path, capsys):
    messages = [{"role": "user", "content": "Read the files."}]
    for n in range(6):
        call = {"id": f"c{n}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call], "usage": {"prompt_tokens": 1100}})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": "word " * 1000})
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": messages}))
    run = measure(log, tmp_path / "run")
    assert "already trimmed its history in 1 of 1" in shown(run, capsys)
    assert run.figures.rows[0].billed_tokens == 1100


def test_the_typed_summary_can_be_indexed_like_its_file(coding):
    figures, written = coding.figures, json.loads((coding.folder / "summary.json").read_bytes())
    assert dict(figures) == written and figures["rows"][1]["name"] == figures.rows[1].name == "window"
    assert rows_by_name(figures)["window"].get("budget") == 2000 and figures.get("absent") is None
    with pytest.raises(KeyError):
        figures["absent"]
