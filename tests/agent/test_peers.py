import pytest
from agents import Recorder
from helpers import ScriptedChat, chat, count_words, services, tool_use
from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call

import memtrial
from memtrial.corpora.support import generate_support
from memtrial.replay.contexts import measure_sizes
from memtrial.replay.peers import PEERS
from memtrial.replay.player import blueprint_of, start_player
from memtrial.schema import defaults
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.scoring.recall import score_dialogue
from memtrial.strategies import Turn

QUESTION = Turn("question", "user", "And now?")
LONG = "word " * 1000


def played(spec, case, budget, model=None):
    blueprint = blueprint_of(spec)
    player = start_player(spec, blueprint, services(blueprint.budget_under(budget), model), case)
    records = [player.record(probe) for probe in case.dialogue.probes]
    return records, list(score_dialogue(case, measure_sizes(case, count_words), records))


def case_of(history, current=(QUESTION,), facts=()):
    dialogue = Dialogue("d", tuple(history), (Probe("p", len(history), tuple(current)),), "Be brief.")
    return Case(dialogue, {"p": ProbeLabels(facts)})


ANSWER = Turn("answer", "assistant", "Done.")
BREAKING_INPUTS = {
    "cut to three messages": (
        case_of([*chat("Look."), *tool_use("c", "found"), ANSWER]),
        "lc-trim:messages=3,start_on=any",
        "orphaned_tool_messages",
    ),
    "parallel calls": (
        case_of([*chat("Look."), *tool_use("c", LONG, "short"), ANSWER]),
        "lc-trim:start_on=any",
        "orphaned_tool_messages",
    ),
    "one result over the budget": (case_of([], [QUESTION, *tool_use("c", LONG)]), "lc-trim", "question_missing"),
    "ten results": (
        case_of([], [QUESTION, *(turn for n in range(10) for turn in tool_use(f"c{n}", LONG))]),
        "lc-summarization",
        "question_missing",
    ),
}


@pytest.mark.parametrize("name", BREAKING_INPUTS)
def test_inputs_that_break_a_peer_break_none_of_ours(name):
    case, peer, fault = BREAKING_INPUTS[name]
    (record,), (score,) = played(peer, case, 100)
    assert fault in record.faults and score.invalid_prompts == 1
    for spec in (*defaults.STRATEGIES, "window:messages=3"):
        assert played(spec, case, 100)[1][0].invalid_prompts == 0


class Faithful(ScriptedChat):
    """A summariser that keeps the fact whenever it is shown it."""

    def complete(self, prompt, max_tokens):
        self.replies = ["code ZX-99" if "ZX-99" in prompt else "small talk"]
        return super().complete(prompt, max_tokens)


def test_a_first_turn_that_the_peers_summariser_never_sees():
    case = case_of(
        chat("My code is ZX-99.", *["chatter " * 700] * 11, "more " * 3000, "ok"), facts=(Fact((0,), ("ZX-99",)),)
    )
    lost, kept = (
        played(spec, case, 8000, Faithful())[1][0] for spec in ("lc-summarization", "summary:summariser=model")
    )
    assert lost.llm_calls and (lost.evidence_recall, kept.evidence_recall) == (0, 1)


@pytest.mark.parametrize("name", PEERS)
def test_every_peer_is_attributed_and_charged(name):
    _, scores = played(name, next(generate_support("en", 0)), 150)
    assert any(score.evidence_recall == 1 for score in scores)
    assert any(score.llm_input_tokens for score in scores) == ("summar" in name or name == "langmem")
    assert any(score.embed_tokens for score in scores) == (name == "lc-vector")


def test_trim_messages_and_our_window_agree():
    case = next(generate_support("en", 0))
    # Every exchange fits in the budget. Of one that doesn't, the peer keeps nothing and the window a stub.
    specs = ("lc-trim", "window:tokens=500")
    theirs, ours = ([record.context for record in played(spec, case, 500)[0]] for spec in specs)
    assert theirs == ours and ours[-1].turns[0] > 0


def test_repeated_text_goes_to_the_turns_that_the_peer_kept():
    (record,), _ = played("lc-window:k=2", case_of(chat("yes", "ok", "yes", "ok", "yes", "two\nlines")), None)
    assert (record.context.turns, record.context.notes, record.faults) == ([2, 3, 4, 5], [], ())


@wrap_model_call
def backwards(request, handler):
    return handler(request.override(messages=request.messages[::-1]))


def own_summariser():
    return SummarizationMiddleware(Recorder(reply="a b c"), trigger=("messages", 4), keep=("messages", 1))


def test_a_users_middleware_is_scored_unmended_and_charged(tmp_path, capsys):
    specs = [f"{__name__}:backwards", f"{__name__}:own_summariser"]
    run = memtrial.run("support", specs, budget=100, reader="none", limit=1, timed=1, out=tmp_path)
    reversing, summarising = run.summary.to_dict("records")
    assert (reversing["order_broken"], reversing["evidence_recall"]) == (1, 1) and reversing["budget_exceeded"] > 0.9
    assert summarising["llm_output_tokens"] == pytest.approx(3 * summarising["llm_calls"], abs=1e-5) != 0
    run.explain(specs[1])
    assert "a b c" in capsys.readouterr().out


@pytest.mark.parametrize("spec", ["lc-trim", "lc-window", "lc-vector:k=1"])
def test_space_around_a_turn_or_the_question_changes_nothing(spec):
    case = case_of(chat("hello \n\n", " two \n\nlines "), [Turn("question", "user", "And now? ")])
    (record,), _ = played(spec, case, None)
    assert (record.context.turns, set(record.faults) - {"provider_rules"}) == ([0, 1], set())
    assert not any(note.text for note in record.context.notes)
