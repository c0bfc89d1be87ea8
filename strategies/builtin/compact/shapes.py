"""What a step is, judged by the shape of its traffic. What an unknown tool returns stays whole."""

import re
from collections.abc import Container, Sequence

from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.arguments import as_object, strings
from memtrial.strategies.text.caching import remembered

_SAYS_WHERE = re.compile(
    r"\b(?:paths?|files?|file ?names?|dir|directory|folder|commands?|cmd|script|pattern|glob|query|sql|urls?|page)$"
    r"|^(?:code|q)$"
)
"""The last word of an argument's name: the call can be made again, and gives the same or something newer."""
_READS = re.compile(
    r"\b(?:read|get|list|search|find|fetch|look ?up|view|show|query|grep|describe|browse|scan|(?:ba)?sh|shell)\b"
)
_ACTS = re.compile(
    r"\b(?:generate|create|issue|mint|random|roll|rotate|reset|new|send|post|submit|pay|charge|transfer|book|delete"
    r"|receive|pop|dequeue)\b"
)
"""Words of a tool's name. To repeat a call that acts gives something else, or does the thing twice."""
_WRITING_REQUEST = re.compile(
    r'(?:": "|-X ?|--request )(?:(?:post|put|patch|delete)["\s]|insert into|update \S+ set)', re.I
)
_ONLY_ONCE = re.compile(
    r"(?:shown|displayed|visible|viewable) (?:only )?once"
    r"|(?:not|n't|never) be (?:shown|displayed|able to see \w+) again",
    re.IGNORECASE,
)
_FILE_KEY = re.compile(r"\b(?:path|file)$")
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_ASKS_OR_DELEGATES = re.compile(
    r"skill|(?<![a-z])ask|question|human|agent|delegat|handoff|^task(output)?$|plan(?![a-z])|planmode", re.IGNORECASE
)
_INSTRUCTION_FILE = re.compile(
    r"(^|/)((agents?|claude|gemini|skill|instructions?|conventions|rules)\.(md|mdc|txt)|\.\w+rules)$", re.IGNORECASE
)
_DOCUMENT = re.compile(r"\.(md|mdc|txt|rst)$", re.IGNORECASE)
_WORD = re.compile(r"[\w@/.-]*\w")
_FILE = re.compile(r"[\w-]\.[A-Za-z]\w{0,5}$|/[\w.-]+$")
_FROM_THE_USER = re.compile(r"\W*(the )?user('s)? (has|said|says|answer|repl|respon|doesn't|reject)", re.IGNORECASE)
_AS_BEFORE = re.compile(r"unchanged|not changed|no change|earlier|previous|already|same as|above", re.IGNORECASE)
_OPEN_ITEM = re.compile(r'"(?:status|state)": "(?:pending|in.progress|todo)"')
_LINE_NUMBER = re.compile(r"^[ \t]*\d+ ?[:\t|→│-]", re.MULTILINE)
_SAMPLE = 4000
_TELLING_LINE = 12


def paired(step: Sequence[Turn]) -> list[tuple[ToolCall, Turn]]:
    """Each result with its call, by id or else by order."""
    calls = step[0].tool_calls
    by_id = {call.id: call for call in calls}
    return [(by_id.get(result.tool_call_id or "", call), result) for call, result in zip(calls, step[1:], strict=False)]


def files_of(*calls: ToolCall) -> frozenset[str]:
    """The files that these calls are about, without their folders."""
    return frozenset(path.rpartition("/")[2] for call in calls for path in _paths(call.arguments))


def writes(call: ToolCall) -> bool:
    return "\\n" in call.arguments or "\n" in call.arguments


def is_plan(call: ToolCall) -> bool:
    return "todo" in call.name.lower() or bool(_OPEN_ITEM.search(call.arguments))


def target_of(call: ToolCall) -> tuple[str, ...]:
    """What two calls share if the later can replace the earlier: the tool, and how each plain argument begins."""
    values = (value for value in as_object(call.arguments).values() if not isinstance(value, list | dict))
    return (call.name, *(str(value).partition("\n")[0] for value in values))


def lines_of(text: str) -> frozenset[str]:
    """What its lines say, wherever they stand: a file's reader numbers them, and an edit doesn't."""
    lines = map(str.strip, _LINE_NUMBER.sub("", text).split("\n"))
    return frozenset(line for line in lines if len(line) >= _TELLING_LINE)


def is_listing(text: str) -> bool:
    """Whether it shows a file, whose lines an edit must repeat exactly."""
    lines = [line for line in text[:_SAMPLE].split("\n") if line.strip()]
    return 2 * sum(line[0].isspace() or line[0].isdigit() for line in lines) > len(lines)


def points_back(result: Turn) -> bool:
    return len(result.text) <= 300 and bool(_AS_BEFORE.search(result.text))


def holds_records(text: str) -> bool:
    return text.startswith(("{", "[")) and text.endswith(("}", "]"))


def can_be_had_again(call: ToolCall, result: Turn, users_names: Container[str]) -> bool:
    """Only if the call looks something up. Instructions, the user's words and a sub-agent's conclusion never can."""
    tool = _in_words(call.name)
    if _ASKS_OR_DELEGATES.search(call.name) or _FROM_THE_USER.match(result.text):
        return False
    if _ONLY_ONCE.search(result.text[:_SAMPLE]) and not is_listing(result.text):
        return False
    for path in _paths(call.arguments):
        if _INSTRUCTION_FILE.search(path) or (_DOCUMENT.search(path) and path.rpartition("/")[2] in users_names):
            return False
    acts = _WRITING_REQUEST.search(call.arguments) or (_ACTS.search(tool) and not _READS.search(tool))
    if acts and not (writes(call) and any(_FILE_KEY.search(_in_words(name)) for name in as_object(call.arguments))):
        return False
    if any(_SAYS_WHERE.search(_in_words(name)) for name in as_object(call.arguments)):
        return True
    asks = any(text.endswith(("?", "？")) or _is_prose(text) for text in strings(call.arguments))
    return bool(_READS.search(tool)) and not asks and not _is_prose(result.text)


def _in_words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).strip().lower()


@remembered
def _paths(arguments: str) -> list[str]:
    first_lines = (text.partition("\n")[0][:400] for text in strings(arguments))
    return [word for line in first_lines for word in _WORD.findall(line) if _FILE.search(word)]


def _is_prose(text: str) -> bool:
    """Sentences that differ from each other, and not records, code or a log."""
    sample = text[:_SAMPLE]
    if sample.count("。") > len(sample) / 200:
        return True
    words = sample.split()
    spelt = [word for word in words if word.strip(".,;:!?()*`'\"").isalpha()]
    return len(spelt) >= max(20, 0.7 * len(words)) and len(set(spelt)) >= 0.25 * len(spelt)
