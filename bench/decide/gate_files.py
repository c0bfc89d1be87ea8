"""What keeps a decision true: a module for the application to import, and the baseline and config that gate it.

They are made to be committed and edited, so none is ever overwritten.
"""

import json
import re
import shlex
import sys
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from memtrial.decide.advice import construction
from memtrial.decide.shipping import Limits
from memtrial.replay.folder.files import read_summary, write_summary, write_whole
from memtrial.running.runner import execute
from memtrial.schema.options import flag
from memtrial.schema.row import Row
from memtrial.schema.settings import Settings
from memtrial.schema.summary import Summary, rows_by_name

_BILL_HEADROOM = 1.05


def write_gate_files(folder: Path, settings: Settings, chosen: Row | None, limits: Limits, timed: int) -> None:
    """`timed` is how many calls of the memory the gate is to time."""
    if chosen is None or chosen.strategy == "buffer":
        return
    summary = read_summary(folder)
    module = _module(folder, summary)
    spec = f"{module.stem}:{_attribute(summary)}"
    if not module.exists():
        write_whole(module, _source(chosen, summary).encode())
    baseline, config = _pair(folder, _pairs_in(folder) + 1)
    timing = settings.model_copy(update={"timed": timed})
    if timed and _is_free(settings, chosen) and (measured := _as_shipped(folder, timing, chosen, summary)):
        settings, accepted = timing, _renamed(replace(measured[0], decision=summary.decision), measured[1], spec)
    else:
        accepted = _renamed(summary, chosen, spec)
    write_summary(folder, accepted, baseline.name)

    measuring = {"strategies": ("buffer", spec), "budgets": (None,), "tokenizer": summary.models["tokenizer"]}
    path = "" if module.parent == Path() else f"PYTHONPATH={shlex.quote(str(folder))} "
    commands = [
        f"{path}{_command(settings.model_copy(update=measuring))} --out runs/gate",
        shlex.join(["memtrial", "gate", "runs/gate", "--baseline", str(baseline), "--config", str(config)]),
    ]
    lines = ["# Written by memtrial tune. In CI, run:", *(f"#   {line}".replace("\n", " ") for line in commands)]
    lines += ["", f"[limits.{json.dumps(spec, ensure_ascii=False)}]"]
    if chosen.evidence_recall is not None:
        lines.append(f"min_recall = {limits.min_recall}")
    if chosen.stale_prompts is not None:
        lines.append(f"max_stale = {limits.most_stale}")
    if chosen.repair_calls is not None:
        lines.append(f"max_repairs = {limits.most_repairs}")
    if chosen.usd_cached is not None:
        lines.append(f"max_usd_cached = {chosen.usd_cached * _BILL_HEADROOM:.6g}")
    write_whole(config, ("\n".join(lines) + "\n").encode())


def next_steps(folder: Path, summary: Summary) -> str:
    assert summary.decision and summary.decision.name
    module, (_, config) = _module(folder, summary), _pair(folder, _pairs_in(folder))
    source = _source(rows_by_name(summary)[summary.decision.name], summary)
    if module.read_bytes() == source.encode():
        use = f"{module} holds this choice. In your application: from {module.stem} import {_attribute(summary)}"
    else:
        use = f"{module} was there already, and is unchanged. To ship this choice, put the arguments above into it."
    return f"{use}\nTo gate that module in CI, run the two commands at the top of {config}."


def _is_free(settings: Settings, chosen: Row) -> bool:
    """Whether measuring it once more asks no reader, chat model or endpoint."""
    has_endpoint = (settings.embedder or "").startswith("openai:")
    return settings.reader == "none" and not (chosen.llm_calls or settings.label_topics or has_endpoint)


def _as_shipped(folder: Path, settings: Settings, chosen: Row, summary: Summary) -> tuple[Summary, Row] | None:
    """A run of the module's object as CI will make it, so that both sides are timed alike.

    It is of a copy, since a module that was there already may hold another choice.
    """
    with TemporaryDirectory(prefix="memory_", dir=folder) as name:
        scratch = Path(name).resolve()
        (scratch / f"{scratch.name}.py").write_text(_source(chosen, summary), encoding="utf-8")
        spec = f"{scratch.name}:{_attribute(summary)}"
        own = settings.model_copy(update={"strategies": ("buffer", spec), "budgets": (None,), "scheduler": None})
        sys.path.append(str(scratch))
        try:
            measured = read_summary(execute(own, scratch / "run", fresh=False, progress=False))
        finally:
            sys.path.remove(str(scratch))
            sys.modules.pop(scratch.name, None)
    row = rows_by_name(measured)[spec]
    return None if row.error else (measured, row)


def _module(folder: Path, summary: Summary) -> Path:
    """In the current folder, where `memtrial run` imports it, unless the run was sent outside that."""
    stem = re.sub(r"\W+", "_", Path(summary.corpus.name).stem)
    name = f"{stem}_memory.py" if stem.isidentifier() else "agent_memory.py"
    return Path(name) if folder.resolve().is_relative_to(Path.cwd()) else folder / name


def _attribute(summary: Summary) -> str:
    return "new_conversation" if summary.corpus.actions_in_text else "memory"


def _source(chosen: Row, summary: Summary) -> str:
    (imports, made), name = construction(chosen, summary), _attribute(summary)
    # A middleware serves every thread, and a conversation one.
    body = f"\ndef {name}():\n    return {made}" if summary.corpus.actions_in_text else f"{name} = {made}"
    heading = (
        '"""The memory that the application ships. The gate measures this module, so import it and edit it here."""'
    )
    return "\n".join([heading, "", *imports, "", body, ""])


def _pair(folder: Path, number: int) -> tuple[Path, Path]:
    suffix = f"-{number}" if number > 1 else ""
    return folder / f"baseline{suffix}.json", folder / f"memtrial-gate{suffix}.toml"


def _pairs_in(folder: Path) -> int:
    return next(number for number in count() if not any(path.exists() for path in _pair(folder, number + 1)))


def _renamed(summary: Summary, chosen: Row, spec: str) -> Summary:
    """As a run of the module has it: the budget is then the object's own, and not the run's."""
    own = {"name": spec, "strategy": spec, "budget": None, "peer": True}
    return replace(
        summary,
        settings={**summary.settings, "strategies": ["buffer", spec], "budgets": [None]},
        rows=[replace(row, **own) if row.name == chosen.name else row for row in summary.rows],
        comparisons=[replace(pair, after=spec) for pair in summary.comparisons if pair.after == chosen.name],
        decision=summary.decision and replace(summary.decision, name=spec),
    )


def _command(settings: Settings) -> str:
    words = ["memtrial", "run"]
    if settings.priced_by_log:
        # To name the price would put every call at that model's.
        settings = settings.model_copy(update={"price": None})
    for name, value in settings.recorded(exclude_defaults=True).items():
        values = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
        for item in values if isinstance(values, list) else [values]:
            if item is not None:
                words += [flag(name)] if item is True else [flag(name), str(item)]
    return shlex.join(words)
