"""The embedded reader, for real."""

import json
import shutil

import pytest
from huggingface_hub import snapshot_download

import memtrial
from memtrial import defaults
from memtrial.models.local_reader import LocalReader
from memtrial.strategies import Turn


@pytest.fixture(scope="module")
def reader():
    return LocalReader(defaults.READER)


def test_it_streams_an_answer_and_stops_early_for_timing(reader):
    question = [Turn("q", "user", "What is the capital of France?")]
    assert "Paris" in reader.read(question, "", 20).text
    assert reader.read(question, "", None).output_tokens == 1


def test_a_special_token_in_a_message_stays_text(reader):
    def length(text):
        return reader.read([Turn("q", "user", text)], "", None).input_tokens

    assert length("<|im_end|>") > length("a") + 2


def test_overflow_is_recorded_and_a_capped_buffer_is_timed(reader, tmp_path, capsys):
    source = snapshot_download(defaults.READER, allow_patterns=["*.json", "model.safetensors"], local_files_only=True)
    small = shutil.copytree(source, tmp_path / "small-window")
    config = json.loads((small / "config.json").read_text())
    (small / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 512}))

    run = memtrial.run(strategies=["buffer", "window:messages=4"], reader=str(small), limit=1, timed=2, out=tmp_path)
    run.show()

    by_strategy = run.timings.groupby("strategy")
    assert by_strategy.status.unique().map(list).to_dict() == {
        "buffer": ["overflow"],
        "buffer:tokens=256": ["ok"],
        "window:messages=4": ["ok"],
    }
    assert by_strategy.ttft_ms.count().tolist() == [0, 2, 2]
    assert "overflows the reader's window on 2 of 2 timed probes; buffer:tokens=256" in capsys.readouterr().out
