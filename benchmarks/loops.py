"""How a `Conversation` and the replay keep up with long tool loops."""

import json
import tempfile
from pathlib import Path
from statistics import median

from harness import running
from interleave import Side, compare, seconds

import memtrial

TOKENIZER = "o200k_base"
COUNTING = f"--reader none --timed 0 --tokenizer {TOKENIZER} --strategy buffer --strategy window"
RUNS_IN_A_LOG = 8


def agent_run(calls: int, number: int = 0, lines: int = 12) -> list[dict]:
    messages: list[dict] = [{"role": "user", "content": f"Fix the failing test in project {number}."}]
    for step in range(calls):
        command = {"name": "shell", "arguments": json.dumps({"command": f"cat src/module_{step // 2}.py"})}
        source = "\n".join(f"value_{step}_{line} = compute_{line}(value_{step}_{line - 1})" for line in range(lines))
        messages += [
            {"role": "assistant", "content": "Next.", "tool_calls": [{"id": f"c{step}", "function": command}]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": source},
        ]
    return messages


def prepare_times(spec: str, messages: list[dict], first: int, budget: int | None = None) -> list[float]:
    """Seconds for each call of a growing run, from message `first` on."""
    conversation = memtrial.Conversation(spec, budget, tokenizer=TOKENIZER)
    conversation.prepare(messages[:first])
    growing = (messages[:end] for end in range(first + 2, len(messages) + 1, 2))
    return [seconds(lambda sent=sent: conversation.prepare(sent)) for sent in growing]


def replaying(scratch: str, spec: str, calls: int, runs: int) -> tuple[Side, int]:
    """A replay to time, and the bytes of its folder. It has run once, so embeddings are cached."""
    log, out = Path(scratch, f"{calls}.jsonl"), Path(scratch, str(calls))
    log.write_text("\n".join(json.dumps({"messages": agent_run(calls, number)}) for number in range(runs)))

    def replay() -> None:
        memtrial.run(log, ["buffer", spec], out=out, reader="none", timed=0, tokenizer=TOKENIZER, fresh=True)

    replay()
    return lambda _: seconds(replay), sum(file.stat().st_size for file in out.iterdir())


def loop_speeds(rounds: int, *, corpora: bool) -> tuple[list[dict], list[dict]]:
    """The ratios, and the figures that have a target of their own."""
    window = median(prepare_times("window", agent_run(550), 1001, 4000))
    figures = [{"what": "prepare with window at 1,000 messages, ms", "value": window * 1000, "target": 2}]
    compact = prepare_times("compact", agent_run(175, lines=50), 271)
    figures += [
        {"what": "prepare with compact past 100,000 tokens, median, ms", "value": median(compact) * 1000, "target": 5},
        {"what": "Its slowest rewrite, ms", "value": max(compact) * 1000, "target": 100},
    ]
    with tempfile.TemporaryDirectory() as scratch:
        (short, short_size), (long, long_size) = (
            replaying(scratch, "window", calls, RUNS_IN_A_LOG) for calls in (50, 500)
        )
        ratios = [compare("Runs of 500 calls", "of 50 calls", long, short, rounds, 12)]
        if corpora:
            (short, _), (long, _) = (replaying(scratch, "fusion", calls, 1) for calls in (100, 1000))
            ratios.append(compare("Replaying fusion, 1,000 calls", "100 calls", long, short, 2, 12))
    figures.append({"what": "Run folder at 500 calls, over 50 calls", "value": long_size / short_size, "target": 12})
    if corpora:
        taken = running(f"run --corpus swe {COUNTING}")(0)
        figures.append({"what": "swe with buffer and window, s", "value": taken, "target": 60})
    return ratios, figures


def long_dialogue_speeds(messages: int) -> list[dict]:
    """How `run` and `audit` grow with one dialogue's length."""
    options = {"run": {"strategies": "buffer", "reader": "none", "timed": 0, "jobs": 1}, "audit": {}}

    def side(job: str, size: int) -> Side:
        def once(_: int) -> float:
            said = (f"Parcel PX-{n // 2 * 7 % 5003} left depot {n % 17} on time." for n in range(size))
            chat = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
            with tempfile.TemporaryDirectory() as scratch:
                (log := Path(scratch, "log.jsonl")).write_text(json.dumps({"messages": chat}))
                given = {"tokenizer": TOKENIZER, "out": Path(scratch, "out"), **options[job]}
                return seconds(lambda: getattr(memtrial, job)(log, **given))

        return once

    for job in options:
        side(job, 10)(0)  # For the imports.
    fewer = messages // 4
    return [
        compare(f"{job} on {messages:,} messages", f"on {fewer:,}", side(job, messages), side(job, fewer), 3, 6)
        for job in options
    ]
