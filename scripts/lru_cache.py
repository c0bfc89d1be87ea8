"""The hits of `vector`'s LRU cache, and the time that they save: python scripts/lru_cache.py

Two memories follow each conversation, one with the cache and one without. It fails if their contexts ever differ.
"""

import json
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from memtrial.corpora.corpus import open_corpus
from memtrial.replay.folder.provenance import machine
from memtrial.replay.models.embedding_cache import CachedEmbedder
from memtrial.schema import defaults
from memtrial.schema.dialogue import Dialogue
from memtrial.schema.settings import Settings, cache_folder
from memtrial.strategies import Services
from memtrial.strategies.engine.core import ConversationCore
from memtrial.strategies.engine.registry import resolve
from memtrial.strategies.text.embedders import MINILM_INT8, load_embedder
from memtrial.strategies.text.tokenizers import load_tokenizer

WORKLOAD = {"corpus": "sgd", "visits": 5, "limit": 15}
BUDGET = 300
RATES = (0.0, 0.1, 0.3)
SPECS = {"on": "vector", "off": "vector:cache=0"}


def replay(dialogue: Dialogue, embedder: CachedEmbedder, totals: Counter) -> None:
    cores, observed, last_asked = {}, 0, {}
    for side, spec in SPECS.items():
        services = Services(load_tokenizer(defaults.READER), embedder, budget=BUDGET)
        cores[side] = ConversationCore(resolve(spec).build(services), services)
    for probe in dialogue.probes:
        embedder.enabled = True
        for core in cores.values():
            for turn in dialogue.turns[observed : probe.at]:
                core.observe(turn)
        observed, contexts = probe.at, []
        embedder.enabled = False
        # The second finds the processor's and the tokenizer's caches warm, so they take turns to go first.
        for side in sorted(cores, reverse=totals["probes"] % 2 == 1):
            started = time.process_time()
            contexts.append(cores[side].context(probe.current))
            totals[f"{side}_cpu_ms"] += 1000 * (time.process_time() - started)
        if contexts[0] != contexts[1]:
            raise SystemExit(f"the cache changed the selections at probe {probe.id}")
        hit = cores["on"].services.take_usage().get("cache_hits", 0)
        is_after_write = last_asked.get(probe.query.text) != probe.at
        last_asked[probe.query.text] = probe.at
        totals.update(probes=1, repeats=probe.id.endswith("/again"), hits=hit, hits_after_a_write=hit * is_after_write)


def main() -> None:
    load_embedder(MINILM_INT8).embed_query("Warm up.")
    runs = []
    with closing(CachedEmbedder(MINILM_INT8, load_embedder, cache_folder())) as embedder:
        for rate in RATES:
            totals = Counter()
            for case in open_corpus(Settings(**WORKLOAD, repeat_rate=rate)).cases:
                replay(case.dialogue, embedder, totals)
            runs.append({"repeat_rate": rate, **{name: round(total) for name, total in sorted(totals.items())}})
            print(runs[-1], flush=True)
    results = {"schema": 1, **WORKLOAD, "budget": BUDGET, "embedder": MINILM_INT8, "machine": machine(), "runs": runs}
    Path("results/lru-cache.json").write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
