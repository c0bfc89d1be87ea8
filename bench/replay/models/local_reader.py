"""A reader that runs in this process, through transformers."""

import os
import re
import time
from collections.abc import Sequence
from itertools import groupby
from threading import Lock
from typing import Any

from cachetools import LRUCache

from memtrial.replay.models.reader import Reply, Request
from memtrial.strategies import Turn
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.text.hub import load_model

_PLACEHOLDER = re.compile(r"@@(\d+)@@")
_TOKENS_TO_FIND_CONTENT = 8


class LocalReader:
    def __init__(self, name: str, conversations: int = 0) -> None:
        """`conversations` is how many keep their prefix cache."""
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        # Emulated bfloat16 is several times slower than float32.
        native = self._device.type != "cpu" or torch.cpu._is_avx512_bf16_supported()
        dtype = torch.bfloat16 if native else torch.float32

        def load(on_disk: bool) -> tuple[Any, Any]:
            model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype, local_files_only=on_disk)
            return model.to(self._device), transformers.AutoTokenizer.from_pretrained(name, local_files_only=on_disk)

        try:
            self._model, self._tokenizer = load_model(name, load)
        except Exception as error:
            raise MemtrialError(
                f"cannot load the model {name!r} ({first_line(error)}). Give a hub id or a model's folder, "
                "or run with --reader none."
            ) from error
        self._window: int | None = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        self._lock = Lock()
        self._conversations: LRUCache[str | None, tuple[list[int], Any]] = LRUCache(conversations)
        self.about = {
            "model": name,
            "revision": str(getattr(self._model.config, "_commit_hash", None)),
            "device": self._device.type,
            "dtype": str(self._model.dtype).removeprefix("torch."),
            "window": str(self._window),
        }

    def excess(self, messages: Sequence[Turn], tools: str) -> float:
        length = len(self._encode(messages, tools)) + _TOKENS_TO_FIND_CONTENT
        return length / self._window if self._window else 0.0

    def read(self, request: Request) -> Reply:
        # One model serves one request at a time, so under load the others' wait is part of their TTFT.
        with self._lock:
            return self._read(request)

    def _read(self, request: Request) -> Reply:
        import torch

        ids = self._encode(request.messages, request.tools)
        longest = _TOKENS_TO_FIND_CONTENT if request.timing_only else request.max_tokens
        if self._window and len(ids) + longest > self._window:
            return Reply("overflow", input_tokens=len(ids))
        cache, reused = self._reusable(request.conversation, ids)
        stream = _Stream(self._tokenizer, stop_at_content=request.timing_only)
        prompt = torch.tensor([ids], device=self._device)
        output = self._model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            cache=cache,
            return_dict_in_generate=True,
            do_sample=False,
            min_new_tokens=1,
            max_new_tokens=longest,
            stopping_criteria=[stream],
        )
        if request.conversation and self._conversations.maxsize:
            self._conversations[request.conversation] = ids, output.cache
        if (first := stream.first_token_at) is None:
            return Reply("failed", input_tokens=len(ids), error="the reply had no content")
        end = "length" if len(stream.ids) == longest else "stop"
        return Reply("ok", stream.text(), first, len(ids), len(stream.ids), reused, first, end_reason=end)

    def _reusable(self, conversation: str | None, ids: list[int]) -> tuple[Any, int]:
        """The conversation's last cache, cut back to what this prompt shares with it."""
        before, cache = self._conversations.pop(conversation, ([], None))
        shared = len(os.path.commonprefix([before, ids[:-1]]))  # noqa: RUF071 (token ids, not paths)
        # A sliding or recurrent layer has already dropped what a cut would need.
        if not shared or any(getattr(cache, "is_sliding", [True])):
            return None, 0
        if surplus := cache.get_seq_length() - shared:
            cache.crop(-surplus)
        return cache, shared

    def _encode(self, messages: Sequence[Turn], tools: str) -> list[int]:
        """Only the template's own marks become special tokens; one that a user typed stays text."""
        # Small models' templates drop tool calls and schemas, so both go in as text.
        parts = [("system", tools)] * bool(tools) + [(turn.role, turn.content) for turn in messages]
        layout, contents = self._lay_out(parts)
        ids: list[int] = []
        for index, segment in enumerate(_PLACEHOLDER.split(layout)):
            is_content = index % 2 == 1
            text = contents[int(segment)] if is_content else segment
            ids += self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=is_content)
        return ids

    def _lay_out(self, parts: Sequence[tuple[str, str]]) -> tuple[str, list[str]]:
        from jinja2 import TemplateError

        try:
            return self._apply_template(parts)
        except TemplateError:
            # Some templates take only user and assistant turns, in alternation, from the user on.
            two_roles = [("user", ""), *((role if role == "assistant" else "user", text) for role, text in parts)]
            runs = groupby(two_roles, key=lambda part: part[0])
            return self._apply_template([(role, "\n".join(text for _, text in run)) for role, run in runs])

    def _apply_template(self, parts: Sequence[tuple[str, str]]) -> tuple[str, list[str]]:
        chat = [{"role": role, "content": f"@@{index}@@"} for index, (role, _) in enumerate(parts)]
        if self._tokenizer.chat_template:
            layout = self._tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        else:
            layout = "".join(f"{message['role']}: {message['content']}\n" for message in chat) + "assistant:"
        return layout, [text for _, text in parts]


class _Stream:
    """Sees each token as it is chosen. It is a stopping criterion because transformers may feed a streamer late."""

    def __init__(self, tokenizer: Any, stop_at_content: bool) -> None:
        self.ids: list[int] = []
        self.first_token_at: float | None = None
        self._tokenizer = tokenizer
        self._stop_at_content = stop_at_content

    def __call__(self, sequences: Any, *_: object, **__: object) -> bool:
        self.ids.append(int(sequences[0, -1]))
        if self.first_token_at is None and self.text():
            self.first_token_at = time.perf_counter()
        return self._stop_at_content and self.first_token_at is not None

    def text(self) -> str:
        return str(self._tokenizer.decode(self.ids, skip_special_tokens=True))
