"""How `prepare` keeps up with a thread of thousands of messages: after a restart, and at each later call."""

import gc
import itertools
import json
import random
from functools import partial
from statistics import median

from interleave import Side, compare, seconds
from loops import TOKENIZER

import memtrial

SHORTER = 5
MOST_ROUNDS = 3
CALLS_IN_A_ROUND = 7
STEPS_IN_A_TASK = 25
IN_STEP = 1.2 * SHORTER
DUMPS_MS = 20
"""About what `json.dumps` of 5,000 messages takes where the targets in milliseconds were set."""
NOUNS = ["queue", "frame", "batch", "quota", "shard", "draft", "label", "panel", "cursor", "bucket", "ticket", "window"]
_SEEDS = itertools.count()


def coding_thread(messages: int, command_words: int = 0) -> list[dict]:
    """Tasks of 25 searches each. Each thread has texts of its own, so no cache of the process knows them."""
    draw, thread = random.Random(next(_SEEDS)), []

    def name() -> str:
        return f"{'_'.join(draw.sample(NOUNS, 2))}_{draw.randrange(1000)}"

    found = [name()]
    for step in range(messages // 2):
        if step % STEPS_IN_A_TASK == 0:
            thread += [{"role": "assistant", "content": "That is fixed."}] * bool(step)
            thread.append({"role": "user", "content": f"Next, repair {found[0]}."})
        command = " ".join(["rg -n", draw.choice(found), *draw.choices(NOUNS, k=command_words)])
        call = {"id": f"c{step}", "function": {"name": "shell", "arguments": json.dumps({"command": command})}}
        found = [name() for _ in range(draw.randrange(4, 30))]
        lines = (f"{n}: def {own}(self, item): return item.size * {draw.randrange(99)}" for n, own in enumerate(found))
        thread += [
            {"role": "assistant", "content": "Searching.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": "\n".join(lines)},
        ]
    return thread[:messages]


def chat_thread(messages: int) -> list[dict]:
    """Talk alone, which `fusion` embeds: requests of 15 words and replies of 60."""
    draw = random.Random(next(_SEEDS))

    def sentence() -> str:
        return f"The {' '.join(draw.choices(NOUNS, k=12))} is {draw.randrange(9999)}."

    return [
        {"role": "assistant", "content": " ".join(sentence() for _ in range(4))}
        if n % 2
        else {"role": "user", "content": sentence()}
        for n in range(messages)
    ]


class Restarted:
    """A new conversation on a long thread. It is strict, so that no fallback stands in for a slow call."""

    def __init__(self, spec: str, messages: int, command_words: int = 0, *, chat: bool = False) -> None:
        self._thread = chat_thread(messages) if chat else coding_thread(messages, command_words)
        budget = 1000 if spec == "fusion" else None
        self._conversation = memtrial.Conversation(spec, budget, tokenizer=TOKENIZER, strict=True)
        ends = [end for end, message in enumerate(self._thread, 1) if message["role"] != "assistant"]
        self._ends = iter(ends[-1 - MOST_ROUNDS * CALLS_IN_A_ROUND :])
        gc.collect()
        self.first = self._next_call()

    def later(self, _: int) -> float:
        return median(self._next_call() for _ in range(CALLS_IN_A_ROUND))

    def dumps(self, _: int) -> float:
        return median(seconds(partial(json.dumps, self._thread)) for _ in range(3))

    def _next_call(self) -> float:
        return seconds(partial(self._conversation.prepare, self._thread[: next(self._ends)]))


def long_thread_speeds(rounds: int, messages: int = 5000) -> tuple[list[dict], list[dict]]:
    """The ratios, and the figures that have a target of their own."""
    rounds, fewer, ratios, figures = min(rounds, MOST_ROUNDS), messages // SHORTER, [], []
    at = f"at {messages:,} messages"

    def figure(what: str, value: float, target: float) -> None:
        figures.append({"what": what, "value": value, "target": target})

    def first_calls(spec: str, size: int) -> Side:
        return lambda _: Restarted(spec, size).first

    def timed_once(name: str, spec: str, command_words: int = 0) -> Restarted:
        """For what is too slow to repeat."""
        short, long = (Restarted(spec, size, command_words) for size in (fewer, messages))
        figure(f"First call of {name} {at}, over {fewer:,}", long.first / short.first, IN_STEP)
        return long

    def later_calls(spec: str, restarted: Restarted, target_ms: float) -> None:
        what, sides = f"Later call of {spec} {at}", (restarted.later, restarted.dumps)
        ratios.append(compare(what, "json.dumps of the thread", *sides, rounds, target_ms / DUMPS_MS))
        figure(f"{what}, ms", ratios[-1]["ours_ms"], target_ms)

    Restarted("fusion", 60)  # The models are loaded once for a process.
    for spec in ("window", "compact"):
        what, sides = f"First call of {spec} {at}", (first_calls(spec, messages), first_calls(spec, fewer))
        ratios.append(compare(what, f"at {fewer:,}", *sides, rounds, IN_STEP))
        figure(f"{what}, s", ratios[-1]["ours_ms"] / 1000, 1.5)
        later_calls(spec, Restarted(spec, messages), 5)
    timed_once("compact, where no rewrite pays,", "compact", command_words=400)
    fusion = timed_once("fusion", "fusion")
    figure(f"First call of fusion {at}, against the default timeout, s", fusion.first, 10)
    later_calls("fusion", fusion, 25)
    chat = Restarted("fusion", messages, chat=True)
    figure(f"First call of fusion in a chat {at}, against the default timeout, s", chat.first, 10)
    later_calls("fusion in a chat", chat, 25)
    return ratios, figures
