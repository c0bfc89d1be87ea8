"""`--system` and `--tools`: today's system prompt and tool schemas, in place of the logged ones."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from memtrial.logs.calls.bodies import tool_schemas, tools_of
from memtrial.schema.settings import Settings, read_text
from memtrial.strategies.errors import MemtrialError

_WRAPPERS = ("result", "toolConfig", "tools", "functions")
"""The keys under which a request or an MCP server's reply holds its tools, outermost first."""
_NAMED_TYPES = (None, "function", "object")


def replacements(settings: Settings) -> dict[str, Any]:
    """The fields of each `Dialogue` that the options replace."""
    fields: dict[str, Any] = {}
    if settings.system is not None:
        if not (system := read_text(Path(settings.system).expanduser()).strip()):
            raise MemtrialError(f"{settings.system} is empty: --system takes the text of the system prompt")
        fields |= {"system": system, "later_systems": ()}
    if settings.tools is not None:
        fields["tools"] = _read_tools(Path(settings.tools).expanduser())
    return fields


def _read_tools(path: Path) -> str:
    found = _read_json(path)
    for key in _WRAPPERS:
        found = found.get(key, found) if isinstance(found, dict) else found
    tools = found if isinstance(found, list) else [found]
    for number, tool in enumerate(tools, 1):
        is_named = any(schema["name"] for schema in tools_of([tool]))
        # A provider's own tool may have only a type.
        if not (
            is_named or (isinstance(tool, dict) and ("cachePoint" in tool or tool.get("type") not in _NAMED_TYPES))
        ):
            raise MemtrialError(
                f"{path}: item {number} is no tool with a name. Give a JSON list of the schemas that are sent"
            )
    return tool_schemas(tools)


def _read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except ValueError as error:
        with suppress(ValueError):
            if lines := [json.loads(line) for line in text.split("\n") if line.strip()]:
                return lines
        raise MemtrialError(f"{path} is not valid JSON: {error}") from None
