"""The items of OpenAI's Responses API that are no message. A message item reads as a chat message."""

from memtrial.logs.shapes.blocks import JOINS, Raw, call, first_of, result

_CALLS = ("function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call")
_RESULTS = tuple(f"{kind}_output" for kind in _CALLS)
_RUN_BY_THE_PROVIDER = (
    *("reasoning", "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("tool_search_call", "tool_search_output", "mcp_call", "mcp_list_tools", "mcp_approval_request"),
    *("mcp_approval_response", "compaction"),
)


def recognises(raw: Raw) -> bool:
    return "role" not in raw and raw.get("type") in (*_CALLS, *_RESULTS, *_RUN_BY_THE_PROVIDER)


def rewrite(raw: Raw) -> list[Raw]:
    kind, call_id = raw["type"], first_of(raw, "call_id", "id")
    if kind in _RESULTS:
        return [{**raw, "role": "user", "content": [result(call_id, _output(raw.get("output")))]}]
    if kind in _CALLS:
        arguments = first_of(raw, "arguments", "input", "action", "actions", "operation")
        asked = call(call_id, raw.get("name") or kind.removesuffix("_call"), arguments)
        return [{**raw, "role": "assistant", "name": None, "content": [asked], JOINS: "previous"}]
    # The empty text marks the list as blocks, whatever the item's type.
    return [{"role": "assistant", "content": [{"type": "text", "text": ""}, raw], JOINS: "next"}]


def _output(output: object) -> object:
    is_screenshot = isinstance(output, dict) and output.get("type") == "computer_screenshot"
    return [{"type": "image"}] if is_screenshot else output
