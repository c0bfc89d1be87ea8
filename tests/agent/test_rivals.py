"""The rivals of an agent's memory, call by call."""

import os
import sys
from itertools import combinations
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import chat, count_words, services, shared_prefix, tool_use
from matplotlib.path import Path
from msgspec.structs import replace
from tune_rivals import best, best_for_chat

import memtrial
from memtrial.corpora.probes import derived_case
from memtrial.replay.contexts import measure_sizes
from memtrial.replay.player import blueprint_of, start_player
from memtrial.report.plots.trade_offs import uncrossed
from memtrial.schema.dialogue import Case, Dialogue, Probe
from memtrial.scoring.repairs import Repairs
from memtrial.scoring.replayed import Replayed
from memtrial.strategies import ToolCall, Turn

pytestmark = pytest.mark.slow

TURNS = (*chat("Fix it."), *(turn for n in range(7) for turn in tool_use(f"c{n}", f"file_{n}.py " + "word " * 200)))
CALLS = tuple(Probe(f"p{at}", at, TURNS[at : at + 2]) for at in range(1, len(TURNS), 2))
LOOP = Case(Dialogue("d", TURNS, CALLS, "Be brief."), {})


def records_of(spec, case=LOOP):
    player = start_player(spec, blueprint_of(spec), services(), case)
    return [player.record(probe) for probe in case.dialogue.probes]


@pytest.mark.parametrize(
    ("spec", "cleared"),
    [
        ("mask:keep=2", [0, 0, 1, 2, 3, 4, 5]),
        ("mask:keep=2,every=2", [0, 0, 0, 2, 2, 4, 4]),
        ("lc-context-editing:keep=2,trigger=1", [0, 0, 1, 2, 3, 4, 5]),
        ("lc-context-editing:keep=2,trigger=1000", [0, 0, 0, 0, 3, 4, 5]),
        ("lc-context-editing:keep=2,trigger=1,clear_at_least=300", [0, 0, 1, 2, 2, 2, 2]),
        ("agents-trimmer:recent_turns=1", [0] * 7),
    ],
)
def test_old_results_are_cleared_in_place(spec, cleared):
    for record, count in zip(records_of(spec), cleared, strict=True):
        context = record.context
        assert sorted(context.excerpts) == list(range(2, 2 + 2 * count, 2))
        assert (context.pinned, context.notes, record.faults) == ([0], [], ())
        assert not any("file_" in fragment.text for fragment in context.excerpts.values())


def test_a_peers_cached_prefix_ends_at_the_result_that_it_has_just_cleared():
    records, sizes = records_of("lc-context-editing:keep=2,trigger=1"), measure_sizes(LOOP, count_words)
    task_and_calls = sum(sizes.turns[position] for position in (0, 1, 3))
    expected = sizes.preamble + task_and_calls + records[3].context.excerpts[2].tokens
    assert shared_prefix(LOOP.dialogue, sizes, records, 3) == expected


def test_a_newest_result_that_was_cleared_is_cached_as_it_was_sent():
    records, sizes = records_of("lc-context-editing:keep=0,trigger=1"), measure_sizes(LOOP, count_words)
    assert sorted(records[2].context.excerpts) == [2, 4, 6]
    assert shared_prefix(LOOP.dialogue, sizes, records, 3) == records[2].prompt_tokens(sizes, 2)


def test_the_trimmer_acts_after_a_new_user_message_and_leaves_a_namesake_alone():
    import agents

    before = dict(os.environ)
    history = (*TURNS[:3], Turn("done", "assistant", "Done."))
    case = Case(Dialogue("d", history, (Probe("p", 4, (Turn("q", "user", "And now?"),)),)), {})
    (record,) = records_of("agents-trimmer:recent_turns=1,preview_chars=9", case)
    assert record.context.excerpts[2].text.endswith("preview]\nfile_0.py...")
    assert dict(os.environ) == before and sys.modules["agents"] is agents
    assert "agents.run_config" not in sys.modules


def test_the_search_and_the_plot_of_the_bill(tmp_path):
    specs = ["buffer", "mask:keep=1", "mask:keep=5"]
    run = memtrial.run("coding", specs, reader="none", timed=0, limit=2, out=tmp_path)
    assert all(text in run.plot("bill").svg for text in (*specs, "buffer's bill"))
    assert all(text in run.plot("repairs").svg for text in (*specs, "3% limit"))
    assert {"bill.svg", "repairs.svg"} <= {path.name for path in (run.report().parent / "plots").iterdir()}

    def chosen(*figures):
        rows = [replace(run.figures.rows[1], usd_input_repaired_change=c, repair_calls=r) for c, r in figures]
        return rows.index(best(rows))

    assert chosen((-0.5, 0.1), (-0.2, 0.03), (-0.1, 0)) == 1
    assert chosen((-0.5, 0.1), (-0.2, 0.05), (0.1, 0), (-1e-17, 0)) == 1
    assert chosen((0.3, 0), (0.1, 0.2)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_no_two_labels_lines_cross(seed):
    points = np.random.default_rng(seed).random((12, 2)) * (1, 0.3)
    places = uncrossed(points)
    assert np.diff(np.sort(places[:, 1])).min() > 0.05
    lines = [Path(ends) for ends in zip(points, places, strict=True)]
    assert not any(one.intersects_path(other, filled=False) for one, other in combinations(lines, 2))


def test_what_a_peer_cuts_from_the_newest_step_needs_a_repair():
    reply = Turn("reply", "assistant", "", tool_calls=(ToolCall("c", "read", '{"path": "file_0.py"}'),))
    case = derived_case(Dialogue("d", (*TURNS[:3], reply), ()), "call")

    def repairs(keep):
        records = records_of(f"lc-context-editing:keep={keep},trigger=1", case)
        replayed = Replayed(None, case, measure_sizes(case, count_words), records)
        call = SimpleNamespace(price=Mock(), hour_share=0)
        return Repairs(replayed, 1).at(1, call, replayed.scores()[1], 100, rewritten=False).calls

    assert (repairs(0), repairs(1)) == (1, 0)


def test_a_chat_rivals_best_setting_recalls_the_most_and_then_costs_the_least():
    rows = [SimpleNamespace(evidence_recall=recall, usd_cached=usd) for recall, usd in [(0.5, 1), (0.6, 3), (0.6, 2)]]
    assert best_for_chat(rows) is rows[2]
