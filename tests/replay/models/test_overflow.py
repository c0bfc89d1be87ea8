from types import SimpleNamespace

from helpers import chat, context_of, count_words

from memtrial.replay.timing import buffer_cap
from memtrial.schema.dialogue import Case, Dialogue, Probe


def test_the_capped_buffer_fits_a_reader_that_counts_the_newest_turns_dearer_than_we_do():
    turns = tuple(chat(*["a " * 100] * 40, *["0123456789 " * 100] * 20, "question"))
    probe = Probe("p", 60, turns[60:])
    sample = [SimpleNamespace(case=Case(Dialogue("d", turns, (probe,)), {}), probe=probe)]

    def reader(window):
        return SimpleNamespace(excess=lambda messages, _: sum(len(turn.text) for turn in messages) / window)

    kept = context_of(f"buffer:tokens={buffer_cap(reader(15_000), sample, count_words)}", turns[:60]).turns
    assert 0.7 < reader(15_000).excess([turns[position] for position in kept], "") <= 1
    assert buffer_cap(reader(31_000), sample, count_words) is None
