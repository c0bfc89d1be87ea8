"""Any corpus written in the native format."""

from pathlib import Path

from memtrial.corpora.corpus import open_corpus
from memtrial.corpora.native import native_line
from memtrial.logs.reader import Advance
from memtrial.schema.settings import Settings
from memtrial.schema.table import counted
from memtrial.strategies.errors import MemtrialError


def convert(settings: Settings, target: Path, advance: Advance | None = None) -> str:
    if target.exists():
        raise MemtrialError(f"{target} exists: choose another name, or remove it")
    corpus = open_corpus(settings, partly_logged=True, advance=advance)
    draft, dialogues = target.with_name(f".{target.name}.part"), 0
    try:
        with draft.open("wb") as file:
            for case in corpus.cases:
                file.write(native_line(case))
                dialogues += 1
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    notes = "".join(f"\n{number:,} {what}." for what, number in sorted((+corpus.notes).items()))
    return f"Wrote {counted(dialogues, 'dialogue')} to {target}.{notes}"
