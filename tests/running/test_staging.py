"""The hash by which the gate knows that two runs measured the same corpus."""

import json

import pytest

import memtrial

MESSAGES = [{"role": "user", "content": "My locker is LK-4410."}, {"role": "assistant", "content": "Noted."}]


@pytest.fixture
def hash_of(tmp_path):
    def run(messages, name="log"):
        (log := tmp_path / f"{name}.jsonl").write_text(json.dumps(messages))
        options = {"reader": "none", "tokenizer": "estimate", "timed": 0, "out": tmp_path / "run"}
        return memtrial.run(log, "buffer", **options).figures.corpus.hash

    return run


def test_it_follows_the_content_and_not_the_files_name(hash_of):
    assert hash_of(MESSAGES) == hash_of(MESSAGES, "renamed") != hash_of([MESSAGES[0], MESSAGES[1] | {"content": "No."}])


def test_it_stays_as_committed_baselines_hold_it(hash_of):
    assert hash_of(MESSAGES)[:16] == "6f3f700b21eb781e"
