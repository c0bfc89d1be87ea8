import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ScriptedChat, chat, count_words, need, services

from memtrial.replay.contexts import measure_sizes
from memtrial.replay.peers import mem0_memory
from memtrial.replay.peers.mempalace_memory import MemPalace
from memtrial.replay.peers.peer import MeteredEmbeddings
from memtrial.replay.player import blueprint_of, replay, start_player
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.scoring.recall import score_dialogue
from memtrial.strategies import Note, Turn

pytestmark = pytest.mark.slow

CAT = 'My cat <Miso> & I say "hi"\n\n  {{ daily }}'
SPECS = [
    "mem0",
    "mem0:recent=2",
    "mempalace",
    "mempalace:recent=2,union=true",
    "llamaindex:history=0.1,flush=0.02,window=2",
]
UNDER_WATCH = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("network", arguments)
        raise OSError("no network")

sys.addaudithook(refuse)
from test_outside_peers import CAT, SPECS, ScriptedChat, scored

before, path = dict(os.environ), list(sys.path)
for spec in [*SPECS, "deepagents"]:
    scored(spec, [CAT, "Noted."], ScriptedChat("A cat."))
assert not sys.modules["mem0.memory.telemetry"].MEM0_TELEMETRY
assert set(path) <= set(sys.path)
assert dict(os.environ) == before, os.environ.items() ^ before.items()
"""


@pytest.fixture(autouse=True)
def installed():
    modules = ("mem0", "fastembed", "mempalace", "llama_index", "deepagents")
    need(all(map(find_spec, modules)), "the peers are not installed: run make peers")


def scored(spec, texts, model=None, at=0):
    probe = Probe("p", len(texts), (Turn("question", "user", "My cat and I say what?"),))
    case = Case(Dialogue("d", tuple(chat(*texts)), (probe,)), {"p": ProbeLabels((Fact(turns=frozenset({at})),))})
    records = replay(lambda: start_player(spec, blueprint_of(spec), services(60, model), case), case)
    return next(score_dialogue(case, measure_sizes(case, count_words), records))


@pytest.mark.parametrize("spec", SPECS)
def test_an_old_turn_is_found_within_the_budget_and_with_no_llm(spec):
    score = scored(spec, [CAT, *(f"Filler number {n}" for n in range(29))])
    assert (score.evidence_recall, score.llm_calls, score.invalid_prompts) == (1, 0, 0)
    assert score.observe_tokens and score.recall_tokens and score.memory_tokens <= 60


@pytest.mark.parametrize("spec", ["mem0", "mempalace"])
def test_keywords_find_a_turn_that_the_embedder_cannot_tell_from_the_rest(spec, monkeypatch):
    monkeypatch.setattr(MeteredEmbeddings, "embed_query", lambda self, text: [1.0] + [0.0] * 7)
    monkeypatch.setattr(MeteredEmbeddings, "embed_documents", lambda self, texts: [[1.0] + [0.0] * 7] * len(texts))
    monkeypatch.setattr(mem0_memory, "_dimensions", lambda embedder: 8)
    filler = [f"Filler number {n}" for n in range(40)]
    assert scored(spec, [*filler[:20], CAT, *filler[20:]], at=20).evidence_recall == 1


def test_mempalace_searches_an_empty_history_and_keeps_dialogues_apart():
    first, second = (MemPalace(services()) for _ in range(2))
    first.add(Turn("cat", "user", CAT))
    query = SimpleNamespace(search_text="cat")
    assert (list(first.search(query)), list(second.search(query))) == ([Note(CAT, "cat")], [])
    first.close()
    second.close()


def test_mem0s_extraction_is_charged_and_earns_only_the_optimistic_end():
    model = ScriptedChat(json.dumps({"memory": [{"id": "0", "text": "Has a cat"}]}), "not JSON")
    score = scored("mem0:extract=true", [CAT, "Noted."], model)
    assert (score.evidence_recall, score.evidence_recall_best, score.llm_calls) == (0, 1, 2)


def test_deepagents_summarises_old_turns_at_the_budget_and_is_charged(caplog):
    filler = [f"Filler number {n}" for n in range(29)]
    whole = scored("deepagents", [CAT, "Noted."], ScriptedChat("A cat."))
    cut = scored("deepagents", [CAT, *filler], first := ScriptedChat("A cat."))
    assert (whole.evidence_recall, whole.llm_calls) == (1, 0)
    assert (cut.evidence_recall, cut.evidence_recall_best) == (0, 0) and cut.llm_calls and cut.llm_input_tokens
    assert scored("deepagents", [CAT, *filler], again := ScriptedChat("A cat.")) == cut
    assert again.prompts == first.prompts
    assert not [record.message for record in caplog.records if record.levelname in ("WARNING", "ERROR")]


def test_nothing_leaves_the_machine_or_stays_in_the_home_folder(tmp_path):
    here = Path(__file__).parent
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MEM0_", "XDG_"))}
    environment |= {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "PYTHONPATH": f"{here}{os.pathsep}{here.parent}"}
    done = subprocess.run([sys.executable, "-P", "-c", UNDER_WATCH], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert not list(tmp_path.iterdir())
