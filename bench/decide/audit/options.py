"""The options of an audit: a run's own, as far as they bear on reading and pricing a log."""

from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, get_type_hints

from memtrial.schema.options import Options, TuneArguments

_SHARED = (
    *("price", "prices", "limit", "seed", "skip_bad", "format", "encoding", "columns", "roles"),
    *("messages", "date_order", "zones", "split", "progress"),
)


class AuditArguments(Options, kw_only=False):
    corpus: Annotated[str | Path, "A file or folder of logs, or a corpus's name."]
    _: KW_ONLY
    out: Annotated[str | Path | None, "The folder for audit.json and the report. [default: runs/CORPUS-audit]"] = None
    tokenizer: Annotated[str, "A hub id, folder, tiktoken encoding or estimate."] = "estimate"


for _name, _annotation in get_type_hints(TuneArguments, include_extras=True).items():
    if _name in _SHARED:
        AuditArguments.__annotations__[_name] = _annotation
        setattr(AuditArguments, _name, getattr(TuneArguments, _name))
