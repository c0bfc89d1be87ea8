"""The formats that a record is recognised as by its keys. To add one, write a file like these and name it here."""

from memtrial.logs.formats import (
    agent_runs,
    claude_code,
    cline,
    codex,
    exports,
    gemini_cli,
    langfuse,
    langsmith,
    opencode,
    otel,
    pi,
    request_log,
)

FORMATS = {
    "chatgpt": exports.CHATGPT,
    "mini-swe-agent": agent_runs.MINI_SWE_AGENT,
    "swe-agent": agent_runs.SWE_AGENT,
    "tau2": agent_runs.TAU2,
    "claude-code": claude_code.FORMAT,
    "codex": codex.FORMAT,
    "pi": pi.FORMAT,
    "opencode": opencode.FORMAT,
    "cline": cline.FORMAT,
    "gemini-cli": gemini_cli.FORMAT,
    "langfuse": langfuse.FORMAT,
    "langsmith": langsmith.FORMAT,
    "otel": otel.FORMAT,
    "langgraph": exports.LANGGRAPH,
    "requests": request_log.FORMAT,
    "llamaindex": exports.LLAMAINDEX,
}
"""In the order in which they are tried. A plain list of messages is what remains."""
