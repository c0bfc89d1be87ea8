import pytest
from genai_prices import Usage, calc_price

import memtrial
from memtrial.replay.models.prices import Price, PriceTable, Tariff, Tokens
from memtrial.schema.settings import Settings


def tariff(**settings):
    return PriceTable(Settings(**settings)).tariff()


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("google/gemini-3-pro-preview", "gemini-3-pro-preview"),
        ("models/gemini-2.5-pro", "gemini-2.5-pro"),
        ("gpt-4.1-2025-04-14", "gpt-4.1"),
        ("openai:gpt-4.1-mini-2025-04-14", "gpt-4.1-mini"),
        ("anthropic/claude-sonnet-4-5-20250929", "claude-sonnet-4-5"),
        ("my-own-model", None),
        ("", None),
    ],
)
def test_a_logged_model_has_a_price_name(spelling, name):
    assert PriceTable(Settings()).name_of(spelling) == name
    assert name is None or tariff(price=name).name == name


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gemini-2.5-pro", "gpt-4.1", "gpt-4.1-mini"])
@pytest.mark.parametrize("prompt", [10_000, 200_000, 200_001])
def test_a_request_costs_what_genai_prices_works_out(model, prompt):
    price = tariff(price=model).reader.at(prompt)
    written = prompt - 5000 if price.cache_write else 0
    usage = Usage(input_tokens=prompt, cache_read_tokens=5000, cache_write_tokens=written, output_tokens=100)
    assert price.dollars(prompt, 100, 5000) == pytest.approx(float(calc_price(usage, model).total_price))


@pytest.mark.parametrize(
    ("reader", "rules"),
    [
        ("anthropic:claude-haiku-4-5", ("breakpoints", 4096, 5)),
        ("bedrock_converse:us.anthropic.claude-sonnet-4-5-20250929-v1:0", ("breakpoints", 1024, 5)),
        ("deepseek:deepseek-reasoner", ("units", 64, 120)),
        ("google_genai:gemini-2.5-flash", ("prefix", 2048, 5)),
        ("openai:gpt-5.5", ("prefix", 1024, 1440)),
        ("openai:gpt-5.1-codex", ("prefix", 1024, 1440)),
        ("openai:gpt-5-mini", ("prefix", 1024, 5)),
        ("openai:gpt-5.6-sol", ("prefix", 1024, 30)),
    ],
)
def test_each_maker_keeps_its_cache_rules(reader, rules):
    price = tariff(reader=reader).reader
    assert (price.cache_rule, price.cache_minimum, price.cache_minutes) == rules


@pytest.mark.parametrize(
    ("model", "dollars"),
    [("claude-opus-4-6", 5 + 1 + 18.75 + 40 + 125), ("claude-sonnet-4-6", 3 + 0.6 + 11.25 + 24 + 75)],
)
def test_each_kind_of_token_has_its_rate(model, dollars):
    assert tariff(price=model).reader.charge(Tokens(1, 2, 3, 4, 5)) * 1e6 == pytest.approx(dollars)


def test_no_cache_holds_in_every_tier_and_survives_storage():
    stored = tariff(price="claude-sonnet-4-5", no_cache=True).model_dump(mode="json")
    price = Tariff.model_validate(stored).reader
    assert (price.cacheable(5000), price.at(1e6).dollars(1e6, 0, 5000)) == (0, 6)


def test_a_file_replaces_a_listed_price_and_an_unknown_name_is_refused(tmp_path):
    (prices := tmp_path / "prices.toml").write_text('["gpt-4.1"]\ninput = 7')
    assert tariff(reader="openai:gpt-4.1-2025-04-14", prices=prices).reader == Price(input=7)
    with pytest.raises(memtrial.MemtrialError, match="no price for 'nope'"):
        tariff(price="nope")
