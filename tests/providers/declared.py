"""Seeded histories made of every item and block that the SDKs declare, and of some that none does.

Types are sorted by their names and fields, so a new one is drawn with no edit here. Only the links between them are
written by hand. Each message has its index in `ORIGIN`, by which it is known again once it is shortened.
"""

import random
from functools import cache
from typing import get_args

from anthropic.types import ContentBlock, MessageParam
from anthropic.types.beta import BetaContentBlock, BetaMessageParam
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam
from providers.generated import PIXEL
from providers.shapes import Record, converse_model, converse_shape, nodes, prose, records_in, shape_of

ORIGIN = "x_origin"


class Thread:
    """A history that ends where a model is called. A subclass writes one format's messages."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.messages, self.roles, self.steps = [], [], []
        """Each message's role is system, user, reply, call or result. A reply and its results share a step."""
        self.links = []
        """Pairs of steps of which one needs the other."""
        self.step, self.pending = 0, None
        self.instruct(opening=True)
        for left in reversed(range(draw.randint(2, 3))):
            self.step += 1
            self.ask()
            self.instruct()
            for _ in range(draw.choice([0, 1, 1, 2, 3])):
                self.step += 1
                self.use_tools()
                self.instruct()
            if left:
                self.step += 1
                self.answer()
        self.finish()

    def add(self, role, *messages):
        for message in messages:
            self.messages.append({**message, ORIGIN: len(self.messages)} if len(message) > 1 else message)
            self.roles.append(role)
            self.steps.append(self.step)

    def instruct(self, opening=False):
        if self.maybe(0.4 if opening else 0.1) and (message := self.instruction(opening)):
            self.step += 1
            self.add("system", message)

    def settle(self):
        """What an earlier step left for this one."""
        if self.pending is None:
            return []
        (step, items), self.pending = self.pending, None
        self.links.append((step, self.step))
        return items

    def finish(self):
        pass

    def maybe(self, odds):
        return self.draw.random() < odds

    def name(self):
        return f"id{self.draw.getrandbits(40)}"

    def make(self, records, **given):
        """One of them, with those of the `given` fields that it declares. A field given as `...` is left out."""
        record = records if isinstance(records, Record) else self.draw.choice(records)
        made = record.make(self.draw, given={key: value for key, value in given.items() if key in record.fields})
        made = {key: value for key, value in made.items() if value is not ...}
        return {**made, "x_field": self.name()} if "type" in made and self.maybe(0.1) else made

    def some(self, records, most=2, **given):
        return [self.make(records, **given) for _ in range(self.draw.randint(1, most))]

    def unknown(self, odds=0.06):
        return [{"type": "x_block", "x_body": {"text": prose(self.draw)}}] * self.maybe(odds)


def _grouped(records, key):
    groups = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return groups


def _by_role(shape):
    return _grouped(records_in(shape), lambda record: record.fields["role"].values[0])


class Chat(Thread):
    shape = shape_of(ChatCompletionMessageParam)
    by_role = _by_role(shape)

    def instruction(self, opening):
        roles = sorted(self.by_role.keys() - {"user", "assistant", "tool", "function"})
        return self.make(self.by_role[self.draw.choice(roles)])

    def ask(self):
        message = self.make(self.by_role["user"])
        if isinstance(message["content"], list):
            message["content"] += self.unknown()
        self.add("user", message)

    def reply(self, **given):
        message = self.make(self.by_role["assistant"], **{"function_call": ..., "tool_calls": ..., **given})
        if not any(map(message.get, ("content", "refusal", "audio", *given))):
            message["content"] = prose(self.draw)
        return message

    def answer(self):
        self.add("reply", self.reply())

    def use_tools(self):
        if self.maybe(0.15):
            self.add("call", self.reply(function_call={"name": "lookup", "arguments": prose(self.draw)}))
            self.add("result", self.make(self.by_role["function"], name="lookup"))
            return
        calls = self.some(records_in(self.by_role["assistant"][0].fields["tool_calls"]), 3)
        self.add("call", self.reply(tool_calls=calls))
        self.add("result", *(self.make(self.by_role["tool"], tool_call_id=call["id"]) for call in calls))


class Responses(Thread):
    shape = shape_of(ResponseInputItemParam)
    by_kind = _grouped(records_in(shape), lambda record: record.kind)
    INSTRUCTIONS = ("configuration_update", "additional_tools", "compaction")
    LINKED = ("message", "reasoning", "compaction_trigger", "mcp_approval_request", "mcp_approval_response")

    @classmethod
    @cache
    def kinds(cls):
        """The type of each call's output, and the types that stand alone in a reply."""
        outputs = {kind.removesuffix("_output"): kind for kind in cls.by_kind if kind.endswith("_output")}
        pairs = {call if call in cls.by_kind else f"{call}_call": output for call, output in outputs.items()}
        return pairs, sorted(cls.by_kind.keys() - {*pairs, *pairs.values(), *cls.INSTRUCTIONS, *cls.LINKED})

    def item(self, kind, **given):
        return self.make(self.by_kind[kind], **{"type": kind, "approval_request_id": ..., "async": ..., **given})

    def message(self, role):
        records = [record for record in self.by_kind["message"] if record.fields["role"].takes(role)]
        message = self.make(records, role=role)
        if isinstance(message["content"], list):
            message["content"] += self.unknown()
        return message

    def instruction(self, opening):
        if self.maybe(0.5):
            return self.message(self.draw.choice(["system", "developer"]))
        return self.item(self.draw.choice(self.INSTRUCTIONS))

    def ask(self):
        self.add("user", self.message("user"))

    def pair(self, kind, caller=..., **given):
        shared = {"call_id": self.name(), "caller": caller, "execution": self.draw.choice(["client", "server"])}
        call, output = self.item(kind, **shared, **given), self.item(self.kinds()[0][kind], **shared)
        return call, output if "call_id" in output else {**output, "id": call["call_id"]}

    def opening_items(self):
        items = [self.item("reasoning")] * self.maybe(0.3) + self.unknown()
        if self.maybe(0.25):
            items.append(self.item(self.draw.choice(self.kinds()[1])))
        if self.maybe(0.04):
            request = self.item("mcp_approval_request")
            approval = {"approval_request_id": request["id"]}
            items += [request, self.item("mcp_approval_response", **approval), self.item("mcp_call", **approval)]
        return items

    def late_items(self):
        for item in self.settle():
            self.add("reply" if item["type"] == "program_output" else "result", item)

    def answer(self):
        self.late_items()
        self.add("reply", *self.opening_items(), self.message("assistant"))

    def use_tools(self):
        caller = self.draw.choice([..., {"type": "direct"}])
        if self.pending and self.pending[1][0]["type"] == "program_output" and self.maybe(0.6):
            self.links.append((self.pending[0], self.step))
            call, output = self.pair("function_call", {"type": "program", "caller_id": self.pending[1][0]["call_id"]})
            self.add("call", call)
            self.add("result", output)
            return
        if self.maybe(0.6) or (self.pending and self.pending[1][0]["type"] == "program_output"):
            self.late_items()
        items, outputs = self.opening_items() + [self.message("assistant")] * self.maybe(0.3), []
        if self.pending is None and self.maybe(0.1):
            call, output = self.pair(self.draw.choice(["function_call", "custom_tool_call"]), **{"async": True})
            items.append(call)
            self.pending = self.step, [output]
        for _ in range(self.draw.choice([1, 1, 2])):
            kind = "function_call" if self.maybe(0.3) else self.draw.choice(list(self.kinds()[0]))
            call, output = self.pair(kind, caller)
            items.append(call)
            if kind == "program" and self.pending is None:
                self.pending = self.step, [output]
                call, output = self.pair("function_call", {"type": "program", "caller_id": call["call_id"]})
                items.append(call)
            elif kind == "program" or call.get("execution") == "server":
                items.append(output)
                continue
            elif kind == "function_call" and self.maybe(0.1):
                # The provider has stored the call.
                items[-1] = {"id": self.name(), **({"type": "item_reference"} if self.maybe(0.7) else {})}
                output["x_call"] = items[-1]["id"]
            elif self.maybe(0.05):
                items[-1], output = ({"type": f"x_call{end}", "call_id": call["call_id"]} for end in ("", "_output"))
                output["output"] = {"x_body": prose(self.draw)}
            outputs.append(output)
        # A search for tools is no step, wherever it runs.
        is_step = any(item.get("async") for item in items) or {out["type"] for out in outputs} - {"tool_search_output"}
        self.add("call" if is_step else "reply", *items)
        for output in outputs:
            self.add("reply" if output["type"] == "tool_search_output" else "result", output)

    def finish(self):
        if self.maybe(0.05):
            self.add("reply", self.item("compaction_trigger"))


def _reply_kinds(union):
    return {get_args(model.model_fields["type"].annotation)[0] for model in get_args(get_args(union)[0])}


class Anthropic(Thread):
    shape, reply_kinds = shape_of(MessageParam), _reply_kinds(ContentBlock)
    LINKED = ("text", "tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use", "mcp_tool_use")

    @classmethod
    @cache
    def blocks(cls, role):
        return {record.kind: record for record in records_in(_by_role(cls.shape)[role][0].fields["content"])}

    def block(self, kind, role="assistant", **given):
        block = self.make(self.blocks(role)[kind], **{"caller": ..., **given})
        for node in nodes(block):
            node.pop("cache_control", None)
            if node.get("type") == "text":
                node.pop("citations", None)
        return block

    def instruction(self, opening):
        if opening:
            return None
        content = [self.block(self.draw.choice(list(self.blocks("system"))), "system")]
        message = self.make(_by_role(self.shape)["system"], content=self.draw.choice([content, prose(self.draw)]))
        if (message.get("output_config") or {}).get("effort") and self.maybe(0.5):
            del message["content"]
        return message

    def ask(self):
        kinds = sorted(self.blocks("user").keys() - self.reply_kinds - {"tool_result", *self.blocks("system")})
        content = [self.block(self.draw.choice(kinds), "user") for _ in range(self.draw.choice([0, 0, 1, 2]))]
        content += [*self.unknown(), *[self.block("text")] * (not content or self.maybe(0.8))]
        self.add("user", {"role": "user", "content": prose(self.draw) if self.maybe(0.3) else content})

    def text(self):
        block, sources = self.block("text"), citable(self.messages) if self.maybe(0.4) else {}
        if found := [(key, index) for key, listed in sources.items() for index in range(len(listed))]:
            key, index = self.draw.choice(found)
            records = [r for r in records_in(self.blocks("assistant")["text"].fields["citations"]) if key in r.fields]
            block["citations"] = [self.make(records, **{key: sources[key][index]["url"] if key == "url" else index})]
        return block

    def thinking(self):
        return [self.block(self.draw.choice(["thinking", "redacted_thinking"]))] * self.maybe(0.3)

    def server_pair(self, kind):
        use = self.block("mcp_tool_use" if kind.startswith("mcp") else "server_tool_use")
        return use, self.block(kind, tool_use_id=use["id"])

    def opening_blocks(self):
        content = [*self.settle(), *self.thinking(), *self.unknown()]
        if self.maybe(0.3):
            kind = self.draw.choice(sorted(self.reply_kinds - {*self.LINKED}))
            content += self.server_pair(kind) if kind.endswith("_tool_result") else [self.block(kind)]
            content += self.thinking()
        return content

    def answer(self):
        self.add("reply", {"role": "assistant", "content": [*self.opening_blocks(), self.text()]})

    def use_tools(self):
        if self.pending and self.maybe(0.5):
            self.links.append((self.pending[0], self.step))
            caller = {"type": "code_execution_20250825", "tool_id": self.pending[1][0]["tool_use_id"]}
            content = calls = [self.block("tool_use", caller=caller)]
        else:
            content = self.opening_blocks() + [self.text()] * self.maybe(0.5)
            if self.maybe(0.12):
                use, result = self.server_pair("code_execution_tool_result")
                content.append(use)
                self.pending = self.step, [result]
            caller = self.draw.choice([..., {"type": "direct"}])
            calls = [self.block("tool_use", caller=caller) for _ in range(self.draw.choice([1, 1, 2]))]
            content += calls
        self.add("call", {"role": "assistant", "content": content})
        results = [self.block("tool_result", "user", tool_use_id=call["id"]) for call in calls]
        said = [self.block("text")] * self.maybe(0.15) + self.unknown(0.03)
        self.add("result and user" if said else "result", {"role": "user", "content": results + said})


class AnthropicBeta(Anthropic):
    shape, reply_kinds = shape_of(BetaMessageParam), _reply_kinds(BetaContentBlock)


def citable(messages):
    """A request's sources, by the field with which Claude's citations name them."""
    keys = {"document": "document_index", "search_result": "search_result_index", "web_search_result": "url"}
    found = {key: [] for key in keys.values()}
    for node in nodes(messages):
        if (key := keys.get(node.get("type"))) is not None:
            found[key].append({name: value for name, value in node.items() if name != "cache_control"})
    return found


class Bedrock(Thread):
    shape = converse_shape(converse_model().shape_for("Message"))
    blocks = _grouped(records_in(shape.fields["content"]), lambda record: next(iter(record.fields)))
    LINKED = ("toolUse", "toolResult", "cachePoint", "reasoningContent", "citationsContent")
    INSTRUCTIONS = ("toolAddition", "toolRemoval")

    def block(self, kind, **given):
        shape = self.blocks[kind][0].fields[kind]
        return {kind: self.make(shape, **given) if given else shape.make(self.draw, kind)}

    def instruction(self, opening):
        if opening:
            return None
        return {"role": "system", "content": [self.block(self.draw.choice(["text", *self.INSTRUCTIONS]))]}

    def ask(self):
        kinds = sorted(self.blocks.keys() - {*self.LINKED, *self.INSTRUCTIONS})
        content = [self.block(self.draw.choice(kinds)) for _ in range(self.draw.choice([0, 0, 1, 2]))]
        content += [self.block("text")] + [{"x_block": {"text": prose(self.draw)}}] * self.maybe(0.05)
        content += [{"cachePoint": {"type": "default"}}] * self.maybe(0.15)
        self.add("user", {"role": "user", "content": content})

    def opening_blocks(self):
        content = [self.block("reasoningContent")] * self.maybe(0.3)
        if self.maybe(0.1):
            name = self.name()
            content += [self.block("toolUse", toolUseId=name, type="server_tool_use")]
            content += [self.block("toolResult", toolUseId=name)]
        return content

    def answer(self):
        said = self.block("text")
        if self.maybe(0.5) and (count := len(converse_documents(self.messages))):
            location = {"documentChar": {"documentIndex": self.draw.randrange(count), "start": 0, "end": 1}}
            said = self.block("citationsContent", content=[said], citations=[{"location": location}])
        self.add("reply", {"role": "assistant", "content": [*self.opening_blocks(), said]})

    def use_tools(self):
        calls = [self.block("toolUse", type=...) for _ in range(self.draw.choice([1, 1, 2]))]
        said = [self.block("text")] * self.maybe(0.5)
        self.add("call", {"role": "assistant", "content": self.opening_blocks() + said + calls})
        results = [self.block("toolResult", toolUseId=call["toolUse"]["toolUseId"]) for call in calls]
        results += [{"cachePoint": {"type": "default"}}] * self.maybe(0.05)
        self.add("result", {"role": "user", "content": results})


def converse_documents(messages):
    return [node["document"] for node in nodes(messages) if "document" in node]


class Gemini(Thread):
    def __init__(self, seed):
        self.is_snake, self.has_ids = seed % 2, seed // 2 % 2
        super().__init__(seed)

    def key(self, first, second):
        return f"{first}_{second}" if self.is_snake else first + second.title()

    def instruction(self, opening):
        return None

    def media(self):
        kind = {self.key("mime", "type"): self.draw.choice(["image/png", "application/pdf", "audio/wav"])}
        if self.maybe(0.5):
            return {self.key("inline", "data"): {**kind, "data": PIXEL}}
        return {self.key("file", "data"): {**kind, self.key("file", "uri"): f"https://example.com/{self.name()}"}}

    def signed(self, part):
        return {**part, self.key("thought", "signature"): "c2lnbmVk"} if self.maybe(0.6) else part

    def ask(self):
        parts = [self.media()] * self.maybe(0.25) + [{"x_part": {"text": prose(self.draw)}}] * self.maybe(0.05)
        parts += [{"text": prose(self.draw)}] * (not parts or self.maybe(0.8))
        self.add("user", {"role": "user", "parts": parts})

    def opening_parts(self):
        parts = [{"text": prose(self.draw), "thought": True}] * self.maybe(0.25)
        if self.maybe(0.1):
            parts.append({self.key("executable", "code"): {"language": "PYTHON", "code": prose(self.draw)}})
            result = "code_execution_result" if self.is_snake else "codeExecutionResult"
            parts.append({result: {"outcome": "OUTCOME_OK", "output": prose(self.draw)}})
        return parts

    def answer(self):
        self.add("reply", {"role": "model", "parts": [*self.opening_parts(), self.signed({"text": prose(self.draw)})]})

    def use_tools(self):
        calls, results = [], []
        for _ in range(self.draw.choice([1, 1, 2, 3])):
            named = {"name": self.draw.choice(["lookup", "read"]), **({"id": self.name()} if self.has_ids else {})}
            calls.append({self.key("function", "call"): {**named, "args": {"query": prose(self.draw)}}})
            response = {self.draw.choice(["output", "result", "error", "rows"]): prose(self.draw)}
            results.append({self.key("function", "response"): {**named, "response": response}})
        said = [{"text": prose(self.draw)}] * self.maybe(0.4)
        self.add("call", {"role": "model", "parts": [*self.opening_parts(), *said, self.signed(calls[0]), *calls[1:]]})
        self.add("result", {"role": "user", "parts": results})
