import json
import socket
from collections import Counter

import provider_trials
import pytest
from helpers import matrix
from langchain_core.messages import AIMessage
from providers.generated import DIALECTS, GEMINI_SIGNATURES, generate
from providers.rules import JUDGES, UNCONVERTED, broken, refusals
from providers.trials import ROUND, SPECS, Trial, faults, trial

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("a converter reached for the network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


@pytest.mark.parametrize("spec", matrix(SPECS))
def test_a_provider_that_takes_the_history_takes_the_prompt_and_the_budget_holds(spec):
    cases = [trial(number) for number in range(SPECS.index(spec), 2 * ROUND, len(SPECS))]
    assert {case: found for case in cases if any(found := faults(case, calls=2))} == {}


@pytest.mark.parametrize("dialect", DIALECTS[:5])
@pytest.mark.parametrize("judge", JUDGES)
def test_every_converter_reads_the_histories_so_that_its_rules_count(judge, dialect):
    foreign = judge.__name__ == "gemini" and dialect in ("bedrock", "responses")  # It raises on their reasoning.
    assert foreign or not any(UNCONVERTED in broken(judge, generate(seed, dialect)) for seed in range(10))


def test_keeping_the_last_messages_breaks_every_providers_rules():
    found = Counter(
        fault
        for seed in range(60)
        for fault in faults(Trial(seed, "naive", None, "call", "plain"), prepare=lambda messages: messages[-4:])[0]
    )
    assert {fault.split(":")[0] for fault in found} == {judge.__name__ for judge in JUDGES}
    assert found["gemini: a call follows a user turn or a result"] and found["bedrock: opens on a user message"]
    assert found["chat_completions: mistral-common's validator, v13"]
    assert found["chat_completions: template: user and assistant alternate"]


def test_sending_everything_breaks_only_the_budget():
    found = {fault for seed in range(14) for fault in faults(trial(seed)._replace(spec="all"), prepare=list)[0]}
    assert found == {"over budget"}


def _without(kinds):
    def strip(message):
        return message.model_copy(update={"content": [b for b in message.content if b["type"] not in kinds]})

    return strip


def _unsigned(message):
    kept = {key: value for key, value in message.additional_kwargs.items() if key != GEMINI_SIGNATURES}
    return message.model_copy(update={"additional_kwargs": kept})


@pytest.mark.parametrize(
    ("dialect", "damage", "rule"),
    [
        ("responses", _without({"reasoning"}), "responses: an item keeps its reasoning"),
        ("responses", _without({"text", "function_call"}), "responses: reasoning keeps its following item"),
        ("gemini", _unsigned, "gemini: each step of the current turn is signed"),
    ],
)
def test_lost_reasoning_is_noticed(dialect, damage, rule):
    def damaged(whole):
        return [damage(m) if isinstance(m, AIMessage) and m.response_metadata else m for m in whole]

    assert any(rule in refusals(damaged(whole), whole) for whole in (generate(seed, dialect) for seed in range(10)))


def test_the_script_writes_its_counts(tmp_path):
    assert provider_trials.main(["--histories", "30", "--jobs", "1", "--out", str(tmp_path / "trials.json")]) == 0
    written = json.loads((tmp_path / "trials.json").read_text())
    assert (written["histories"], written["prompts"], written["refused"]) == (30, 30, 0)
    assert "mistral-common" in written["versions"]
