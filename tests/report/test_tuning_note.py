from typer.testing import CliRunner

from memtrial.cli import app


def test_a_run_says_that_its_corpus_is_tuning_data(tmp_path, o200k):
    arguments = f"run --strategy buffer --limit 1 --reader none --timed 0 --tokenizer {o200k}".split()
    result = CliRunner().invoke(app, [*arguments, "--out", str(tmp_path)])
    assert "is also tuning data" in " ".join(result.output.split())
