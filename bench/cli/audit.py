"""The command that reads a bill."""

from typing import Any

import memtrial
from memtrial.cli.options import with_flags
from memtrial.schema.options import AuditArguments


@with_flags(AuditArguments)
def audit(**options: Any) -> None:
    """Show where a log's bill went, and what each change would save. It needs no model."""
    from memtrial.api.audit import folder_of
    from memtrial.api.runs import settings_of
    from memtrial.report.audit import PAGE, screen
    from memtrial.report.render import console

    found = memtrial.audit(progress=True, **options)
    options.pop("quote", None)
    report = folder_of(settings_of(options), options.get("out")) / PAGE
    console().print(screen(found, report), soft_wrap=True)
