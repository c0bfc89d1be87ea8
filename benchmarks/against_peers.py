"""Strategies against LangChain's parts, and the embedder against sentence-transformers, on real turns."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, count, cycle, islice

import faiss
import numpy as np
import tiktoken
from interleave import Side, compare, seconds
from langchain_community.docstore.in_memory import InMemoryDocstore
from langchain_community.vectorstores.faiss import FAISS
from langchain_core.embeddings import Embeddings
from langchain_core.messages import convert_to_messages, trim_messages

from memtrial.corpora.corpus import open_corpus
from memtrial.replay.models.embedding_cache import CachedEmbedder
from memtrial.schema.dialogue import Case
from memtrial.schema.settings import Settings, cache_folder
from memtrial.strategies import Query, Services, Turn
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.registry import resolve
from memtrial.strategies.text.embedders import MINILM_INT8, load_embedder
from memtrial.strategies.text.tokenizers import load_tokenizer

ENCODING = "o200k_base"
BUDGET = 1000
QUERIES_PER_ROUND = 40
BATCH = 256
HELD_OUT_DIALOGUES = 100


def cases(corpus: str, seed: int = 0) -> Iterator[Case]:
    yield from open_corpus(Settings(corpus=corpus, seed=seed)).cases


def history_turns() -> Iterator[Turn]:
    """The English corpora end to end, then as much of the synthetic one as it takes."""
    real = [cases("locomo"), islice(cases("sgd-train"), HELD_OUT_DIALOGUES, None), cases("sgd"), cases("longmemeval")]
    every = chain(*real, chain.from_iterable(cases("support", seed) for seed in count()))
    turns = (turn for case in every for turn in case.dialogue.turns)
    return (replace(turn, id=str(number)) for number, turn in enumerate(turns))


def questions() -> Iterator[str]:
    """Enough for three sizes without a repeat, so no cache of ours has seen one."""
    held_out = chain(cases("locomo"), islice(cases("sgd-train"), HELD_OUT_DIALOGUES))
    texts = sorted({probe.query.text for case in held_out for probe in case.dialogue.probes})
    return cycle(random.Random(0).sample(texts, len(texts)))


class SetAside(Embeddings):
    """The default embedder, with a clock of its own so that its time can be taken off."""

    def __init__(self) -> None:
        self.cache = CachedEmbedder(MINILM_INT8, load_embedder, cache_folder())
        self.seconds = 0.0

    def embed(self, texts):
        return self._clocked(self.cache.embed, texts)

    embed_documents = embed

    def embed_query(self, text):
        return self._clocked(self.cache.embed_query, text)

    def _clocked(self, embed, given):
        started = time.perf_counter()
        vectors = embed(given)
        self.seconds += time.perf_counter() - started
        return vectors

    def each(self, work: Callable, items: list) -> float:
        """The mean seconds of the work on one item, embedding aside."""
        self.seconds = 0.0
        return (seconds(lambda: list(map(work, items))) - self.seconds) / len(items)


class Contestants:
    """Our strategies and their peers, all holding the same growing history."""

    def __init__(self, rounds: int) -> None:
        self.rounds, self.questions, self.embedder = rounds, questions(), SetAside()
        counter = load_tokenizer(ENCODING)
        self.history = History(counter)
        self.window = resolve("window").build(Services(counter, budget=BUDGET))
        self.vector = resolve("vector:turns=10,cache=0").build(Services(counter, self.embedder))
        self.fusion = resolve("fusion").build(Services(counter, self.embedder))
        index = faiss.IndexFlatL2(len(self.embedder.embed_query("dimensions")))
        self.wrapper = FAISS(self.embedder, index, InMemoryDocstore(), {})

    def grow(self, turns: list[Turn]) -> dict[str, float]:
        """Returns the mean milliseconds of each strategy's `observe`."""
        said = [turn for turn in turns if turn.content.strip()]
        self.embedder.cache.expect([turn.content for turn in said])
        self.wrapper.add_texts([turn.content for turn in said], ids=[turn.id for turn in said])
        for turn in turns:
            self.history.append(turn)
        memories = {"window": self.window, "vector": self.vector, "fusion": self.fusion}
        return {f"{name}_ms": 1000 * self.embedder.each(memory.observe, turns) for name, memory in memories.items()}

    def rows(self) -> Iterator[dict]:
        yield self._window_row()
        vector_target = 1 / 5 if len(self.history.turns) >= 100_000 else 1
        for name, memory, target in (("vector", self.vector, vector_target), ("fusion", self.fusion, 3)):
            asked = [self._fresh_questions(QUERIES_PER_ROUND) for _ in range(self.rounds)]
            ours = self._asking(lambda text, memory=memory: list(memory.recall(Query(text))), asked)
            theirs = self._asking(lambda text: self.wrapper.similarity_search(text, k=10), asked)
            yield compare(name, "FAISS wrapper", ours, theirs, self.rounds, target)

    def share_of_exact_top_ten(self) -> float:
        """Repeated texts tie, so a turn counts if it is as near as the exact tenth."""
        shares = []
        for text in self._fresh_questions(200):
            vector = self.embedder.embed_query(text)
            tenth = self.wrapper.similarity_search_with_score(text, k=10)[-1][1]
            found = [self.history.turns[int(chosen.turn_id)].content for chosen in self.vector.recall(Query(text))]
            shares.append(np.mean(((self.embedder.embed(found) - vector) ** 2).sum(axis=1) <= tenth + 1e-5))
        return float(np.mean(shares))

    def _fresh_questions(self, number: int) -> list[str]:
        texts = list(islice(self.questions, number))
        for text in texts:
            self.embedder.embed_query(text)
        return texts

    def _asking(self, ask: Callable[[str], object], asked: list[list[str]]) -> Side:
        return lambda number: self.embedder.each(ask, asked[number])

    def _window_row(self) -> dict:
        encoding = tiktoken.get_encoding(ENCODING)
        messages = convert_to_messages(("user" if t.role == "user" else "ai", t.content) for t in self.history.turns)

        def count_tokens(counted: list) -> int:
            return sum(len(encoding.encode_ordinary(message.content)) + 4 for message in counted)

        def trim() -> object:
            return trim_messages(messages, max_tokens=BUDGET, token_counter=count_tokens, start_on="human")

        asked = [[""] * QUERIES_PER_ROUND] * self.rounds
        ours = self._asking(lambda text: pack(self.history, self.window.recall(Query(text)), BUDGET), asked)
        return compare("window", "trim_messages", ours, lambda _: seconds(trim), self.rounds, 1 / 100)


def strategy_speeds(sizes: list[int], rounds: int) -> list[dict]:
    contestants, turns, found = Contestants(rounds), history_turns(), []
    for size in sorted(sizes):
        observe = contestants.grow(list(islice(turns, size - len(contestants.history.turns))))
        rows, top_ten = list(contestants.rows()), contestants.share_of_exact_top_ten()
        found.append({"turns": size, "rows": rows, "observe": observe, "exact_top_ten": top_ten})
    return found


def embedding_speeds(rounds: int) -> list[dict]:
    from sentence_transformers import SentenceTransformer

    ours, theirs = load_embedder(MINILM_INT8), SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    asked = list(islice(questions(), QUERIES_PER_ROUND))
    batch = [turn.content for turn in islice(history_turns(), BATCH)]

    def single(embed: Callable) -> Side:
        embed(asked[0])
        return lambda _: seconds(lambda: list(map(embed, asked))) / len(asked)

    def batched(embed: Callable) -> Side:
        return lambda _: seconds(lambda: embed(batch))

    peer = "sentence-transformers"
    return [
        compare("Embedding one query", peer, single(ours.embed_query), single(theirs.encode), rounds, 1 / 2),
        compare(f"Embedding {BATCH} turns", peer, batched(ours.embed), batched(theirs.encode), rounds, 1 / 2),
    ]
