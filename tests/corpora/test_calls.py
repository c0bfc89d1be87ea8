"""Model calls as probes: their places, facts and usage, in users' logs and in the agent corpora."""

import json
from collections import Counter

import pytest
from helpers import need
from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict

from memtrial import MemtrialError
from memtrial.corpora.convert import convert
from memtrial.corpora.corpus import open_corpus
from memtrial.corpora.probes import derived_case
from memtrial.schema.dialogue import Dialogue, Fact, Usage
from memtrial.schema.settings import Settings
from memtrial.strategies import Turn
from memtrial.strategies.messages.arguments import plain_text
from memtrial.strategies.text.entities import names

pytestmark = pytest.mark.slow

LINE = "total = net_price * quantity"


def user(text):
    return {"role": "user", "content": text}


def reply(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def step(result, **arguments):
    call = {"id": "c", "function": {"name": "tool", "arguments": json.dumps(arguments)}}
    return [reply("", tool_calls=[call], usage={"prompt_tokens": 100}), {"role": "tool", "content": result}]


RUN = [
    user("Fix src/cart.py"),
    *step(f"   7\t{LINE}\n   8\treturn round_cents(total)", path="src/cart.py"),
    *step("tests/test_cart.py", command="ls tests"),
    *step("ok", path="src/cart.py", old_str=f"    {LINE}", new_str="round_cents(x) # tests/test_cart.py"),
    reply("Done."),
    user("Thanks"),
]
SHELL = [user("Fix it.")]
for command in ("ls", "cat a.py", "pytest"):
    SHELL += [reply(f"THOUGHT: Now look.\n\n```bash\n{command}\n```"), user("<returncode>0</returncode>")]


def cases(corpus, **options):
    return list(open_corpus(Settings(corpus=str(corpus), **options)).cases)


def words(case):
    return [[fact.words[0] for fact in labels.facts] for labels in case.labels.values()]


@pytest.fixture
def read(tmp_path):
    def opened(*records, **options):
        (tmp_path / "log").write_text("\n".join(map(json.dumps, records)))
        return cases(tmp_path / "log", **options)

    return opened


def test_each_reply_is_a_probe_or_each_user_turn(read):
    (case,) = read({"id": "d", "messages": RUN})
    places = [(probe.id, probe.at, len(probe.current)) for probe in case.dialogue.probes]
    assert places == [("d/t0", 0, 1), ("d/t1", 1, 2), ("d/t3", 3, 2), ("d/t5", 5, 2)]
    (by_turn,) = read({"id": "d", "messages": RUN}, per="turn")
    assert list(by_turn.labels) == ["d/t0", "d/t8"] and case.per_call and not by_turn.per_call


def test_a_greeting_is_no_call_and_two_replies_in_a_row_are_two(read):
    (case,) = read({"id": "d", "messages": [reply("Hello"), user("Hi"), reply("One"), reply("Two")]})
    assert [(probe.id, len(probe.current)) for probe in case.dialogue.probes] == [("d/t1", 1), ("d/t1+t3", 2)]


def test_names_and_lines_are_facts_unless_the_task_or_the_newest_step_holds_them(read):
    (case,) = read(RUN)
    assert case.labels[f"{case.dialogue.id}/t3"].facts == (
        Fact((2,), ("net_price",), "name"),
        Fact((2,), ("round_cents",), "name"),
        Fact((2,), (LINE,), "line"),
    )


def test_a_value_from_an_older_step_of_the_same_turn_is_a_fact(read):
    steps = [*step('{"order": "OR-17"}', user="U-204"), *step('{"card": "K-900"}', user="U-204")]
    (case,) = read([user("I am U-204."), *steps, *step("ok", user="U-204", order="OR-17", card="K-900")])
    assert words(case) == [[], [], ["or-17"]]


def test_common_words_are_never_facts(read):
    said = "THOUGHT: The hotel is in Lyon. Plan: Now we go.\n- Booking comes first."
    for per in ("call", "turn"):
        (case,) = read([user("the booking is for now, in Lyon"), reply("Yes."), user("Go on."), reply(said)], per=per)
        assert words(case) == [[], ["lyon"]]


def test_output_in_user_messages_is_read_as_results_but_a_chat_about_code_is_not(read):
    (agent,) = read(SHELL)
    assert [turn.role for turn in agent.dialogue.turns] == ["user", *["assistant", "tool"] * 3]
    assert "actions in text" in agent.marks
    chat = [user("That failed. Now what?") if message["role"] == "user" else message for message in SHELL]
    for (case,) in (read(chat), read(SHELL, per="turn")):
        assert case.marks == ("derived facts",) and not any(turn.tool_calls for turn in case.dialogue.turns)


def test_mini_swe_agent(read):
    response = {"created": 1_700_000_000, "model": "m", "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    messages = [SHELL[0], reply("No command.", extra={"response": response}), user("Give one command."), *SHELL[1:]]
    (case,) = read({"trajectory_format": "mini-swe-agent-1", "instance_id": "bug-1", "messages": messages})
    first = case.dialogue.probes[0]
    assert (first.id, first.usage, first.query.time.timestamp()) == ("bug-1/t0", Usage(9, 2, model="m"), 1_700_000_000)
    assert [turn.role for turn in case.dialogue.turns].count("user") == 1


def test_only_bash_blocks_of_a_reply_are_its_action(read):
    quoting = reply("```python\nold_name\n```\nSo:\n```bash\ngrep new_name\n```")
    (case,) = read([*SHELL[:2], user("<output>old_name new_name"), *SHELL[3:], quoting, SHELL[2]])
    assert words(case)[-1] == ["new_name"]


def test_a_traj_file_has_a_total_and_its_demonstration_is_no_call(read):
    history = [{**reply("Like this."), "is_demo": True}, *SHELL]
    (case,) = read({"trajectory": [], "history": history, "info": {"model_stats": {"tokens_sent": 500}}})
    assert (case.dialogue.system, case.dialogue.recorded_input_tokens, len(case.labels)) == ("Like this.", 500, 3)


def test_tau2_leaves_out_the_customers_tools_and_names_a_broken_simulation(read):
    own = [{"role": "user", "tool_calls": [{"name": "reboot"}]}, {"role": "tool", "requestor": "user", "content": "x"}]
    simulations = [{"task_id": "4", "messages": [reply("Hi!"), *own, user("It works."), reply("Good.")]}, {}]
    record = {"info": {"environment_info": {"domain_name": "phone", "policy": "Help."}}, "simulations": simulations}
    with pytest.raises(MemtrialError, match="log, simulation 2: "):
        read(record)
    (case,) = read(record, skip_bad=True)
    assert (case.dialogue.system, len(case.dialogue.turns), list(case.labels)) == ("Help.", 3, ["phone-4/t1"])


@pytest.mark.parametrize(
    ("key", "written", "writes"),
    [
        ("usage", '"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}', None),
        ("usage", '"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}', None),
        (
            "usage",
            '"input_tokens": 10, "output_tokens": 7, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30',
            30,
        ),
        ("usage", '"inputTokens": 10, "outputTokens": 7, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30', 30),
        (
            "usageMetadata",
            '"promptTokenCount": 100, "candidatesTokenCount": 3, "thoughtsTokenCount": 4, '
            '"cachedContentTokenCount": 60',
            None,
        ),
        (
            "usage_metadata",
            '"prompt_token_count": 100, "candidates_token_count": 7, "cached_content_token_count": 60',
            None,
        ),
    ],
)
def test_usage_in_each_spelling_on_the_message_or_in_its_response(read, key, written, writes):
    fields = {key: json.loads(f"{{{written}}}"), "model": "m"}
    for message in (reply("Hi", **fields), reply("Hi", response=fields)):
        usage = read([user("Hi"), message])[0].dialogue.probes[0].usage
        assert usage == Usage(100, 7, 60, writes, "m", reasoning_tokens=usage.reasoning_tokens)


def test_langchains_usage(read):
    details = {"cache_read": 60, "cache_creation": 0, "ephemeral_5m_input_tokens": 30}
    counts = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107, "input_token_details": details}
    message = AIMessage("Hi", usage_metadata=counts, response_metadata={"model_name": "m"})
    (case,) = read(messages_to_dict([HumanMessage("Hi"), message]))
    assert case.dialogue.probes[0].usage == Usage(100, 7, 60, 30, "m")


@pytest.mark.parametrize("usage", ["many", {"prompt_tokens": -1}, {"prompt_tokens": 0}, {"input_tokens": [1]}])
def test_unreadable_usage_is_counted_and_left_out(tmp_path, usage):
    (tmp_path / "log").write_text(json.dumps([user("Hi"), reply("Hi", usage=usage)]))
    corpus = open_corpus(Settings(corpus=str(tmp_path / "log")))
    assert next(iter(corpus.cases)).dialogue.probes[0].usage is None and corpus.notes.total() == 1


def test_a_labelled_corpus_has_calls_only_with_derived_facts():
    with pytest.raises(MemtrialError, match="--derive-facts"):
        cases("support", per="call")
    assert not cases("support", derive_facts=True, limit=1)[0].per_call
    (case,) = cases("support", per="call", derive_facts=True, limit=1)
    assert len(case.labels) == sum(turn.role == "assistant" for turn in case.dialogue.turns[1:])


@pytest.mark.parametrize("options", [{}, {"visits": 2}, {"repeat_rate": 0.5}, {"derive_facts": True}])
def test_a_converted_log_keeps_its_probes(read, tmp_path, options):
    records = [{"id": "same", "messages": RUN}] * 2
    per_call, per_turn = read(*records, **options), read(*records, per="turn", **options)
    assert per_call[-1].dialogue.probes[0].usage == Usage(100)
    assert any(fact.kind == "line" for labels in per_call[-1].labels.values() for fact in labels.facts)
    convert(Settings(corpus=str(tmp_path / "log"), **options), tmp_path / "native")
    convert(Settings(corpus=str(tmp_path / "log"), per="turn", **options), tmp_path / "by turn")
    assert (cases(tmp_path / "native"), cases(tmp_path / "by turn")) == (per_call, per_turn)
    if not options:
        assert cases(tmp_path / "native", per="turn") == per_turn


def test_a_file_of_version_2_serves_its_calls_or_its_probes(read):
    turns = [
        {"id": name, "role": role, "text": name}
        for name, role in zip("abc", ("user", "assistant", "user"), strict=True)
    ]
    lists = {"calls": [{"turn": "a"}], "probes": [{"turn": "c", "facts": [{"turns": ["a"]}]}]}
    (calls,), (probes,) = (read({"memtrial": 2, "id": "d", "turns": turns, **lists}, per=per) for per in (None, "turn"))
    assert (calls.per_call, list(calls.labels)) == (True, ["d/c0"])
    assert (probes.per_call, probes.labels["d/p0"].facts) == (False, (Fact((0,)),))


def test_coding_is_seeded_and_its_facts_are_where_they_are_said_to_be():
    runs = cases("coding")
    assert runs == cases("coding") != cases("coding", seed=1)
    assert len(runs) == 12 and all(25 <= len(run.labels) <= 60 and "synthetic" in run.marks for run in runs)
    turns = [turn for run in runs for turn in run.dialogue.turns]
    assert any(len(turn.tool_calls) > 1 for turn in turns) and max(len(turn.text) for turn in turns) > 20_000
    assert sum(turn.role == "user" for turn in turns) == 16
    assert not any(probe.usage for run in runs for probe in run.dialogue.probes)
    for run in runs:
        texts = list(map(plain_text, run.dialogue.turns))
        held = {"line": texts, "name": list(map(names, texts))}
        for probe in run.dialogue.probes:
            for fact in run.labels[probe.id].facts:
                before = held[fact.kind][: probe.at + len(probe.current)]
                assert fact.turns == tuple(n for n, text in enumerate(before) if fact.words[0] in text)


@pytest.mark.parametrize(
    ("corpus", "runs", "calls", "recorded", "facts"),
    [
        ("swe", 50, 2230, 41_545_372, {"name": 2737, "line": 2163}),
        ("tau2", 100, 1302, 8_121_478, {"value": 1176, "name": 3}),
    ],
)
def test_the_agent_corpora(real_data, corpus, runs, calls, recorded, facts):
    read = cases(corpus)
    usage = [probe.usage.input_tokens for case in read for probe in case.dialogue.probes]
    assert (len({case.dialogue.id for case in read}), len(usage), sum(usage)) == (runs, calls, recorded)
    assert Counter(fact.kind for case in read for labels in case.labels.values() for fact in labels.facts) == facts


def test_real_trajectories_survive_the_native_format(real_data, tmp_path):
    folder = real_data.parent / "samples/trajectories"
    need(folder.is_dir(), "needs sample logs in samples/ beside MEMTRIAL_DATA")
    read = cases(folder)
    assert (len(read), sum(len(case.labels) for case in read)) == (13, 413)
    assert read[0].dialogue.recorded_input_tokens == 815_026
    convert(Settings(corpus=str(folder)), tmp_path / "native")
    assert cases(tmp_path / "native") == read


def test_a_number_with_thousands_or_in_words_is_one_fact():
    said = [
        "I have $1,200, or four hundred more.",
        "Fine.",
        "It costs $5,200.",
        "So?",
        "Well?",
        "$1,200 or four hundred.",
    ]
    turns = tuple(Turn(f"t{n}", ("user", "assistant")[n % 2], text) for n, text in enumerate(said))
    *_, last = derived_case(Dialogue("d", turns, ()), "call").labels.values()
    assert [(fact.turns, fact.words) for fact in last.facts] == [((0,), ("1,200",)), ((0,), ("four hundred",))]
