"""Where the bill went, added up transcript by transcript."""

import heapq
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import get_args

from msgspec.structs import replace

from memtrial.decide.audit.causes import Split, opening_rate, splits
from memtrial.decide.audit.forgetting import results
from memtrial.decide.audit.ledger import Ledger, Paid, Stretch, end_of, is_recorded
from memtrial.logs.json_records import decoded, fields_of, first
from memtrial.replay.models.prices import Tokens
from memtrial.schema.audit import Cause, Miss, Part, PromptChange, ReadAgain, Transcript, UnusedTool
from memtrial.schema.masking import masked
from memtrial.scoring.calls import transcript_of
from memtrial.strategies import ToolCall
from memtrial.strategies.engine.changes import common_length

_LISTED = 30
_EXCERPT, _LEAD = 160, 50  # characters
_PATH_KEYS = ("file_path", "filePath", "path", "absolute_path")
_COMMAND_KEYS = ("command", "cmd")
_OTHER_KEYS = ("url", "pattern", "query")
_PROGRAM = re.compile(r"(?:\w*sh -l?c )?(?:cd \S+ && )?([A-Za-z./][\w./-]*)(?:\s|$)")


class Spending:
    def __init__(self, ledger: Ledger, *, quote: bool = False) -> None:
        self._quote = quote
        self._ledger = ledger
        self._causes: dict[Cause, float] = dict.fromkeys(get_args(Cause), 0.0)
        self._parts: defaultdict[str, dict[str, Part]] = defaultdict(dict)
        self._by_tool: dict[tuple[str, str], ReadAgain] = {}
        self._by_target: dict[tuple[str, str], ReadAgain] = {}
        self._declared: dict[str, UnusedTool] = {}
        self._called: set[str] = set()
        self._misses: list[Miss] = []
        self.transcripts: list[Transcript] = []
        self.counts = Counter[str]()
        self.input_tokens = Counter[str]()
        """By model."""
        self.extras = defaultdict[str, float](float)
        """The dollars of side calls and searches, replies included, by purpose."""
        self.gaps = Counter[str]()
        """What the price list lacks, and for how many calls."""

    def add(self, transcript: Sequence[Stretch]) -> None:
        dialogue = transcript[0].case.dialogue
        name, project = masked(transcript_of(dialogue)), masked(dialogue.project)
        calls = [paid for stretch in transcript for paid in stretch.paid]
        split = list(splits(calls))
        usd = [paid.usd for paid in calls]
        replies = [paid.charge(Tokens(output=paid.call.output)) for paid in calls]
        for number, (paid, own) in enumerate(zip(calls, split, strict=True)):
            for cause, dollars in own.usd.items():
                self._causes[cause] += dollars
            self._add_part(paid, project, Part(paid.model, 1, usd[number], replies[number]), paid.tokens)
            self.gaps.update(set(self._ledger.gaps(paid.call.probe)))
            for extra in self._ledger.extras(paid.call.probe):
                self._add_part(paid, project, Part(extra.model, 0, extra.input_usd, extra.output_usd), extra.tokens)
                self._causes["side_calls"] += extra.input_usd
                self.extras[extra.purpose] += extra.input_usd + extra.output_usd
                usd[number] += extra.input_usd
                replies[number] += extra.output_usd
            self.counts["misses"] += bool(own.miss)
            if own.miss:
                pause, lost = paid.minutes_since(calls[number - 1]), round(own.lost)
                miss = Miss(name, number + 1, paid.time, pause, own.miss, masked(paid.model), lost, own.usd[own.miss])
                self._misses.append(replace(miss, change=paid.change))
        self._misses = heapq.nlargest(_LISTED, self._misses, key=lambda miss: miss.usd)
        self.transcripts.append(
            Transcript(
                name=name,
                project=project,
                agent=dialogue.agent,
                start=calls[0].time,
                input_usd=sum(usd),
                output_usd=sum(replies),
                context_tokens=[round(paid.prompt) for paid in calls],
                usd=[round(dollars, 6) for dollars in usd],
                misses={number: own.miss for number, own in enumerate(split) if own.miss},
                compactions=[number for number, paid in enumerate(calls) if number and paid.is_first],
            )
        )
        remaining, opening = iter(split), end_of(calls[0].call.probe)
        for stretch in transcript:
            opening = 0 if stretch.case.dialogue.after_compaction and stretch is not transcript[0] else opening
            self.counts["modelled"] += sum(not is_recorded(stretch.calls, paid.call) for paid in stretch.paid)
            self._add_read_again(stretch, list(islice(remaining, len(stretch.paid))), opening)
            self._add_tools(stretch)

    def causes(self) -> dict[Cause, float]:
        return dict(sorted(self._causes.items(), key=lambda pair: -pair[1]))

    def agents(self) -> list[str]:
        """The dearest first."""
        usd = defaultdict[str, float](float)
        for own in self.transcripts:
            usd[own.agent] += own.input_usd
        return sorted(filter(None, usd), key=lambda agent: -usd[agent])

    def parts(self, by: str) -> list[Part]:
        parts = self._parts[by].values()
        return sorted(parts, key=lambda part: part.name if by == "day" else -part.input_usd - part.output_usd)

    def read_again(self, *, by_target: bool) -> list[ReadAgain]:
        rows = (self._by_target if by_target else self._by_tool).values()
        dearest = heapq.nlargest(_LISTED if by_target else len(rows), rows, key=lambda row: row.usd)
        return [replace(row, name=masked(row.name)[:_EXCERPT], tool=masked(row.tool)) for row in dearest]

    def misses(self) -> list[Miss]:
        return [replace(miss, change=miss.change and _shown(miss.change, self._quote)) for miss in self._misses]

    def unused_tools(self) -> list[UnusedTool]:
        unused = (tool for name, tool in self._declared.items() if name not in self._called)
        return sorted(unused, key=lambda tool: -tool.usd)

    def _add_part(self, paid: Paid, project: str, part: Part, tokens: Tokens) -> None:
        """`part` is named after its model."""
        day = paid.time.date().isoformat() if paid.time else ""
        for by, key in (("model", part.name), ("day", day), ("project", project)):
            old = self._parts[by].get(key) or Part(masked(key), 0, 0, 0)
            self._parts[by][key] = Part(
                old.name, old.calls + part.calls, old.input_usd + part.input_usd, old.output_usd + part.output_usd
            )
        self.counts.update(input=round(tokens.input), cached=round(tokens.read))
        self.input_tokens[part.name] += round(tokens.input)

    def _add_read_again(self, stretch: Stretch, split: list[Split], opening: int) -> None:
        """Each call's `history_read_again` is shared among the turns that it carried, by their size."""
        calls, dialogue = stretch.calls, stretch.case.dialogue
        sizes = [calls.ratio * size + calls.thinking.tokens.get(p, 0) for p, size in enumerate(calls.sizes.turns)]
        before, steps = [0, *accumulate(sizes)], [0.0] * (len(sizes) + 1)
        ends = [dialogue.probes[0].at, *map(end_of, dialogue.probes)]
        for sent, end, own in zip(ends, ends[1:], split, strict=False):
            if (usd := own.usd.get("history_read_again", 0)) > 0:
                start, stop = (opening, sent) if sent > opening else (0, end)
                steps[start] += (rate := usd / (before[stop] - before[start]))
                steps[stop] -= rate
        called = dict(results(dialogue))
        for position, (turn, rate) in enumerate(zip(dialogue.turns, accumulate(steps), strict=False)):
            if rate <= 1e-15:
                continue
            # A branch repeats turns that an earlier stretch has counted.
            is_new = stretch.paid[0].is_first or position >= ends[0]
            call, tokens = called.get(position), sizes[position]
            tool = call.name if call else "(tool calls)" if turn.tool_calls else f"({turn.role})"
            for rows, name in ((self._by_tool, tool), (self._by_target, call and _target(call, self._quote))):
                if name:
                    old = rows.get((name, tool)) or ReadAgain(name, tool, 0, 0, 0)
                    counted = old.messages + is_new, old.tokens + round(tokens) * is_new
                    rows[name, tool] = ReadAgain(name, tool, *counted, old.usd + rate * tokens)

    def _add_tools(self, stretch: Stretch) -> None:
        self._called.update(call.name for turn in stretch.case.dialogue.turns for call in turn.tool_calls)
        for name, schema in _schemas(stretch.case.dialogue.tools):
            if name not in self._called:
                tokens = round(self._ledger.ratio * self._ledger.count_tokens(schema))
                old = self._declared.get(name) or UnusedTool(masked(name), tokens, 0, 0)
                usd = sum(opening_rate(paid, tokens) for paid in stretch.paid)
                self._declared[name] = replace(old, calls=old.calls + len(stretch.paid), usd=old.usd + usd)


def _schemas(tools: str) -> Iterator[tuple[str, str]]:
    listed = decoded(tools)
    for tool in map(fields_of, listed if isinstance(listed, list) else []):
        if tool.get("name"):
            yield str(tool["name"]), json.dumps(tool, ensure_ascii=False)


def _target(call: ToolCall, quote: bool) -> str:
    """The file or the command. Unquoted, a command is only its program, and a search or an address is nothing."""
    fields = fields_of(call.arguments)
    found = first(fields, *_PATH_KEYS, *_COMMAND_KEYS, *(_OTHER_KEYS if quote else ())) or ""
    text = " ".join(map(str, found)) if isinstance(found, list) else str(found)
    if quote or first(fields, *_PATH_KEYS):
        return text
    return f"{program[1]} …" if (program := _PROGRAM.match(text)) else ""


def _shown(change: PromptChange, quote: bool) -> PromptChange:
    if not quote and change.place != "tool_order":
        return replace(change, before="", after="")
    before, after = masked(change.before), masked(change.after)
    start = max(0, common_length(before, after) - _LEAD)
    return replace(change, before=before[start : start + _EXCERPT], after=after[start : start + _EXCERPT])
