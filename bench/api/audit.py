"""Auditing a log from Python."""

import re
from pathlib import Path
from typing import Any

import msgspec

from memtrial.api.runs import settings_of
from memtrial.decide.audit.figures import audit_of
from memtrial.replay.folder.ownership import json_with, refuse_foreign, write_files
from memtrial.report.audit import PAGE, is_page, notebook_html, page, screen
from memtrial.schema.audit import Audit
from memtrial.schema.options import AuditArguments, options_of, takes_options
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError

_FIGURES = "audit.json"


class _Shown(Audit, frozen=True, kw_only=True):
    def __repr__(self) -> str:
        return screen(self).plain

    def _repr_html_(self) -> str:
        return notebook_html(self)


@takes_options(AuditArguments)
def audit(corpus: str | Path, **options: Any) -> Audit:
    """Find where a log's bill went and what each change would save, as `memtrial audit` does.

    It needs no model. It writes `audit.json` and `audit.html` into `out`, and returns what the first holds.
    """
    if refused := sorted(options.keys() - options_of(AuditArguments)):
        raise MemtrialError(f"audit has no option {refused[0]}")
    quote = options.pop("quote", False)
    settings = settings_of({"corpus": str(corpus), "reader": "none", **options})
    folder = folder_of(settings, options.get("out"))
    if file := next(filter(Path.is_file, (folder, *folder.parents)), None):
        raise MemtrialError(f"--out needs a folder, and {file} is a file")
    refuse_foreign([folder / _FIGURES], json_with("causes", "changes"))
    refuse_foreign([folder / PAGE], is_page)
    found = audit_of(settings, progress=options.get("progress", False), quote=quote)
    figures = msgspec.json.format(msgspec.json.encode(found), indent=1)
    write_files(folder, {folder / _FIGURES: figures, folder / PAGE: page(found).encode(errors="replace")})
    return _Shown(**msgspec.structs.asdict(found))


def folder_of(settings: Settings, out: str | Path | None) -> Path:
    name = re.sub(r"[^\w-]+", "-", Path(settings.corpus).stem).strip("-") or "log"
    return Path(out or Path("runs", f"{name}-audit"))
