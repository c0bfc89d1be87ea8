"""The embedded reader, for real."""

import json
import shutil

import pytest
from huggingface_hub import snapshot_download

import memtrial
from memtrial.replay.models.local_reader import LocalReader
from memtrial.replay.models.reader import Request
from memtrial.schema import defaults
from memtrial.strategies import Turn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reader():
    return LocalReader(defaults.READER, conversations=1)


def test_it_streams_an_answer_and_stops_early_for_timing(reader):
    question = [Turn("q", "user", "What is the capital of France?")]
    assert "Paris" in reader.read(Request(question)).text
    assert reader.read(Request(question, timing_only=True)).output_tokens == 1


def test_a_special_token_in_a_message_stays_text(reader):
    def length(text):
        return reader.read(Request([Turn("q", "user", text)], timing_only=True)).input_tokens

    assert length("<|im_end|>") > length("a") + 2


def test_a_prefix_is_reused_only_within_its_conversation_and_changes_no_answer(reader):
    first = [Turn("a", "user", "My cat is called Biscuit.")]
    second = [*first, Turn("b", "assistant", "Nice."), Turn("c", "user", "What is my cat called?")]
    primed = reader.read(Request(first, conversation="one"))
    warm, cold = (reader.read(Request(second, max_tokens=8, conversation=name)) for name in ("one", "two"))
    assert (warm.cached_tokens, cold.cached_tokens) == (primed.input_tokens, 0)
    assert "Biscuit" in warm.text and "Biscuit" in cold.text


def test_overflow_is_recorded_and_a_capped_buffer_is_timed(reader, tmp_path, capsys):
    source = snapshot_download(defaults.READER, allow_patterns=["*.json", "model.safetensors"], local_files_only=True)
    small = shutil.copytree(source, tmp_path / "small-window")
    config = json.loads((small / "config.json").read_text())
    (small / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 512}))

    talk = [{"role": ("user", "assistant")[n % 2], "content": f"Parcel {n} is on its way to you."} for n in range(400)]
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": talk}))
    run = memtrial.run(log, ["buffer", "window:messages=4"], reader=str(small), timed=1, out=tmp_path / "run")
    run.show()

    by_strategy = run.timings.groupby("strategy")
    assert by_strategy.status.unique().map(list).to_dict() == {
        "buffer": ["overflow"],
        "buffer:tokens=256": ["ok"],
        "window:messages=4": ["ok"],
    }
    assert by_strategy.ttft_ms.count().tolist() == [0, 1, 1]
    assert "overflows the reader's window on 1 of 1 timed probes; buffer:tokens=256" in capsys.readouterr().out
