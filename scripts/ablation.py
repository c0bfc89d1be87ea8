"""What `fusion` gains or loses without each of its parts, probe for probe."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

import memtrial
from memtrial.scoring import statistics
from memtrial.strategies.builtin.fusion import focus, hybrid

WITHOUT = {f"fusion:short=(focus:without={part})": f"focus: {part}" for part in focus.PARTS} | {
    f"fusion:long=(hybrid:without={part})": f"hybrid: {part}" for part in hybrid.PARTS
}
FIGURES = ("evidence_recall", "irrelevant_ratio", "prompt_tokens")


def paired_change(probes: pd.DataFrame, before: str, after: str, figure: str) -> statistics.Estimate:
    def clustered(spec: str) -> statistics.Clustered:
        by_dialogue = probes[probes.strategy == spec].groupby("dialogue")[figure]
        return statistics.Clustered(by_dialogue.sum().to_numpy(float), by_dialogue.count().to_numpy(float))

    return statistics.difference(clustered(before), clustered(after))


def differences(folder: Path) -> dict:
    probes = memtrial.load(folder).probes
    changes = {
        part: {figure: asdict(paired_change(probes, "fusion", spec, figure)) for figure in FIGURES}
        for spec, part in WITHOUT.items()
    }
    return {"schema": 1, "without": changes}
