"""The price and the tokenizer of a command that is given neither."""

import json

import pytest
from endpoint import mock_endpoint
from helpers import cli

import memtrial
from memtrial.running import pricing
from memtrial.schema import defaults

pytestmark = pytest.mark.slow

OPUS = "claude-opus-4-5-20251101"


def write_log(folder, *calls, **usage):
    """Each call is a model and its input tokens."""
    messages = []
    for number, (model, tokens) in enumerate(calls):
        counts = {"input_tokens": tokens, "output_tokens": 0, **usage}
        messages.append({"role": "user", "content": f"Tell me about plant {number}."})
        messages.append({"role": "assistant", "content": "It likes shade.", "model": model, "usage": counts})
    (path := folder / "log.json").write_text(json.dumps({"messages": messages}))
    return path


def run(log, **options):
    return memtrial.run(log, ["buffer"], **{"reader": "none", "timed": 0, "out": log.with_name("run"), **options})


def test_a_log_is_priced_as_its_model(tmp_path):
    figures = run(write_log(tmp_path, *[(OPUS, 100_000)] * 3)).figures
    assert figures.recorded.usd_uncached == pytest.approx(500)
    assert figures.settings["price"] == figures.tariff["name"] == "claude-opus-4-5"


@pytest.mark.parametrize(
    ("options", "name"),
    [({}, "claude-opus-4-5"), ({"per": "turn"}, "claude-opus-4-5"), ({"price": "gpt-4.1"}, "gpt-4.1")],
)
def test_the_model_that_read_most_sets_the_price_unless_one_is_named(tmp_path, options, name):
    log = write_log(tmp_path, ("gpt-4o-mini", 50), ("gpt-4o-mini", 50), (OPUS, 9000))
    assert run(log, **options).figures.tariff["name"] == name


@pytest.mark.parametrize(("options", "dollars"), [({}, (5 + 0.15 + 5) / 3), ({"price": "gpt-4.1-mini"}, 0.4)])
def test_each_call_has_its_own_models_price_unless_one_is_named(tmp_path, capsys, options, dollars):
    done = run(write_log(tmp_path, (OPUS, 1000), ("gpt-4o-mini", 1000), ("unheard-of", 1000)), **options)
    assert [done.figures.recorded.usd_uncached, done.figures.rows[0].usd_uncached] == pytest.approx([dollars] * 2)
    assert list(done.figures.tariff["models"]) == ([] if options else [OPUS, "gpt-4o-mini"])
    done.show()
    assert ("No price is known for unheard-of:" in " ".join(capsys.readouterr().out.split())) == (not options)


def test_a_model_of_the_users_own_price_file_is_found(tmp_path):
    (prices := tmp_path / "prices.toml").write_text("[mine]\ninput = 7")
    assert run(write_log(tmp_path, ("mine", 1000)), prices=prices).figures.recorded.usd_uncached == pytest.approx(7)


@pytest.mark.parametrize(
    ("usage", "caches"),
    [
        ({}, True),
        ({"cache_read_input_tokens": 0}, False),
        ({"cache_read_input_tokens": 5000}, True),
        ({"cache_read_input_tokens": 0, "cache_creation_input_tokens": 5000}, True),
    ],
)
def test_caching_is_off_only_where_the_log_shows_it(tmp_path, usage, caches):
    tariff = run(write_log(tmp_path, (OPUS, 9000), **usage)).figures.tariff
    assert (tariff["reader"]["cache_read"] is not None) == caches


@pytest.mark.parametrize(("model", "encoding"), [("gpt-4-0613", "cl100k_base"), (OPUS, "o200k_base")])
def test_tokens_are_the_priced_models_in_every_command(tmp_path, o200k, model, encoding):
    log = write_log(tmp_path, (model, 9000))
    tuned = memtrial.tune(log, out=tmp_path / "tuned")
    for figures in (run(log, reader=defaults.READER).figures, tuned.figures):
        assert figures.settings["tokenizer"] == figures.models["tokenizer"] == encoding
    estimate = cli("run", "--corpus", log, "--strategy", "buffer", "--dry-run").stdout
    assert encoding in estimate and f"{tuned.figures.tariff['name']}'s prices" in estimate
    assert encoding in cli("corpus", "show", log).stdout


def test_without_the_vocabulary_tokens_are_estimated_in_workers_too(tmp_path, monkeypatch):
    def out_of_reach(name):
        raise memtrial.MemtrialError(f"cannot load the tokenizer {name!r}")

    monkeypatch.setattr(pricing, "load_tokenizer", out_of_reach)
    log = write_log(tmp_path, *[(OPUS, 9000)] * 3)
    figures, named = run(log, jobs=2).figures, run(log, tokenizer="estimate", out=tmp_path / "named").figures
    assert figures.settings["tokenizer"] == figures.models["tokenizer"] == "estimate"
    assert figures.rows[0].memory_tokens == named.rows[0].memory_tokens


def test_max_cost_counts_the_readers_price_and_not_the_logs(tmp_path):
    (prices := tmp_path / "prices.toml").write_text("[dear]\ninput = 1e6\n[free]\ninput = 0")
    log = write_log(tmp_path, ("free", 9000))
    with mock_endpoint() as server:
        options = {"base_url": server.url, "prices": prices, "timed": 1, "max_cost": 1}
        with pytest.raises(memtrial.MemtrialError, match="more than --max-cost"):
            run(log, reader="openai:dear", **options)
        assert not server.requests
        assert run(log, reader="openai:dear", **options | {"max_cost": 1e6}).figures.tariff["name"] == "free"
