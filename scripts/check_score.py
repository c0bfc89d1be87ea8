"""Two checks of the score against a capable model, on `assistant`.

`check_score.py ask DIR` writes the prompts. Give each to a model, and put its replies, by file name, into
results/model-replies.json. `check_score.py` then compares the replies with the labels and the scores.
"""

import json
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

from memtrial.corpora.corpus import open_corpus
from memtrial.corpora.model_facts import facts_in, prompt_for
from memtrial.replay.contexts import measure_sizes
from memtrial.replay.player import blueprint_of, start_player
from memtrial.running.answering import prompt_of
from memtrial.schema.manifest import digest
from memtrial.schema.settings import Settings
from memtrial.scoring.recall import score_dialogue
from memtrial.strategies import Services
from memtrial.strategies.text.embedders import MINILM_INT8, load_embedder
from memtrial.strategies.text.tokenizers import load_tokenizer

REPLIES = Path(__file__).parents[1] / "results/model-replies.json"
STRATEGIES, BUDGET, JUDGED, LABELLED = ("window", "decay", "summary", "bm25"), 500, 40, 60
JUDGE = """Below is a whole chat, and then a shortened form of it that is all a model will see. Could that model give a
right reply to the last message? Reply with one word:
- answerable: it has all that a right reply needs.
- lacking: something needed is missing, so it would have to ask, guess or leave it out.
- misleading: it has an outdated value, draft or instruction without the change, so it would be confidently wrong.

# The whole chat

{whole}

# What the model sees

{sent}
"""


def sample(size: int, seed: int) -> list:
    """One probe from each of so many chats, as a case of its own."""
    draw = Random(seed)
    cases = draw.sample(list(open_corpus(Settings(corpus="assistant")).cases), size)
    return [replace(c, dialogue=replace(c.dialogue, probes=(draw.choice(c.dialogue.probes),))) for c in cases]


def played(case, spec: str):
    services = Services(load_tokenizer("estimate"), load_embedder(MINILM_INT8), budget=BUDGET)
    return start_player(spec, blueprint_of(spec), services, case).record(case.dialogue.probes[0])


def verdict(case, record) -> str:
    score = next(score_dialogue(case, measure_sizes(case, len), [record]))
    return "misleading" if score.stale_prompts == 1 else "lacking" if score.all_facts == 0 else "answerable"


def judged():
    """Each prompt for the judge, with what the score says."""

    def written(turns) -> str:
        return "\n\n".join(f"[{turn.role}] {turn.content}" for turn in turns)

    for number, case in enumerate(sample(JUDGED, 0)):
        probe, record = case.dialogue.probes[0], played(case, STRATEGIES[number % len(STRATEGIES)])
        whole, sent = case.dialogue.turns[: probe.at + 1], prompt_of(case, probe, record)
        yield JUDGE.format(whole=written(whole), sent=written(sent)), verdict(case, record)


def name_of(prompt: str) -> str:
    return digest(prompt)[:8]


def figures() -> dict:
    """A prompt that has changed since its reply was given is a `KeyError`."""
    replies = json.loads(REPLIES.read_bytes())
    pairs = Counter((scored, replies[name_of(prompt)]) for prompt, scored in judged())
    counts = Counter(judged=pairs.total(), agreed=sum(n for (ours, theirs), n in pairs.items() if ours == theirs))
    for case in sample(LABELLED, 1):
        probe = case.dialogue.probes[0]
        reply, labels = replies[name_of(prompt_for(case, probe))], case.labels[probe.id]
        found = facts_in(json.dumps(reply), case.dialogue.turns[: probe.at], probe.current)
        counts.update(calls=1, unresolved=found is None)
        if found is None:
            continue
        relabelled = replace(case, labels={probe.id: replace(labels, facts=found)})
        for side, facts, others in (("corpus", labels.facts, found), ("model", found, labels.facts)):
            counts[f"{side}_facts"] += len(facts)
            counts[f"{side}_matched"] += sum(any({*a.turns} & {*b.turns} for b in others) for a in facts)
        for record in (played(case, spec) for spec in STRATEGIES):
            loses, is_flagged = (verdict(own, record) != "answerable" for own in (case, relabelled))
            counts.update(prompts=1, losses=loses, found=loses and is_flagged, false_alarms=is_flagged and not loses)
    return {**counts, "disagreements": {" / ".join(pair): n for pair, n in pairs.items() if pair[0] != pair[1]}}


if __name__ == "__main__":
    if sys.argv[1:2] == ["ask"]:
        labelling = [prompt_for(case, case.dialogue.probes[0]) for case in sample(LABELLED, 1)]
        for job, prompts in (("judge", [prompt for prompt, _ in judged()]), ("label", labelling)):
            Path(sys.argv[2], job).mkdir(parents=True, exist_ok=True)
            for prompt in prompts:
                Path(sys.argv[2], job, f"{name_of(prompt)}.txt").write_text(prompt, encoding="utf-8")
    else:
        print(json.dumps(figures(), indent=1))
