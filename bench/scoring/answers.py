"""A run's answers with their scores: token F1 by LoCoMo's rules, exact match and abstention."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import mean
from typing import Any, NamedTuple

import Stemmer

from memtrial.replay.folder.database import Database
from memtrial.schema.manifest import Manifest, digest
from memtrial.schema.records import Answer
from memtrial.schema.summary import AnswerRow, Answers
from memtrial.scoring import statistics
from memtrial.scoring.actions import action_rows
from memtrial.scoring.replayed import read_replayed
from memtrial.strategies.text.model_text import without_reasoning
from memtrial.strategies.text.pieces import pieces
from memtrial.strategies.text.words import HAN, fold

_TOKEN = re.compile(rf"[{HAN}]|[^\s{HAN}]+")
_DROPPED = frozenset({"a", "an", "the", "and"})
_TELLS = (
    "mention|sa(?:y|id)|t(?:ell|old)|stat|specif|provid|shar|g[ai]ve|discuss|includ|indicat|record|know|f(?:ind|ound)"
    "|s(?:ee|aw)|recall|remember|determin|answer|confirm|c[ao]me up|br(?:ing|ought) up|sure|certain|aware|clear|able to"
    "|available|(?:enough |that |this |any |the )+(?:info|detail|context|record)|information|access"
)
_ABSTENTION = re.compile(
    rf"(?:\bnot|n't|\bnever|\bcannot|\bunable to) (?:(?:be|been|have|ever|yet|\w+ly) )*(?:{_TELLS})"
    r"|\b(?:no|insufficient) (?:\w+ )?(?:information|mention|record|idea|details?|indication|way to (?:know|tell))"
    r"|\bnothing (?:in|about|on)\b|^\W*(?:unknown|n/a|unanswerable)\b"
    r"|没有?(?:提到|提及|说过|告诉|相关|记录)|未提|不知道|不清楚|找不到|无法(?:回答|确定|得知)"
)
_porter = Stemmer.Stemmer("porter")


def _tokens(text: str) -> list[str]:
    bare = "".join(c for c in fold(text) if not unicodedata.category(c).startswith(("P", "S")))
    return [token for token in _TOKEN.findall(bare) if token not in _DROPPED]


def token_f1(answer: str, gold: str) -> float:
    given, wanted = (Counter(_porter.stemWords(_tokens(text))) for text in (answer, gold))
    shared = (given & wanted).total()
    return 2 * shared / (given.total() + wanted.total()) if shared else 0.0


def answer_f1(answer: str, gold: str, kind: str) -> float:
    if kind == "multi-hop":
        return mean(max(token_f1(part, wanted) for part in fold(answer).split(",")) for wanted in fold(gold).split(","))
    return token_f1(answer, _gold_for(gold, kind))


def exact_match(answer: str, gold: str, kind: str) -> bool:
    return _tokens(answer) == _tokens(_gold_for(gold, kind))


def abstains(answer: str) -> bool:
    """In its first two sentences: a later doubt is about something else."""
    return bool(_ABSTENTION.search(fold(" ".join(pieces(answer)[:2])).replace("’", "'")))


def _gold_for(gold: str, kind: str) -> str:
    return gold.partition(";")[0] if kind == "open-domain" else gold


class ScoredAnswer(NamedTuple):
    """A figure is None where it doesn't apply, and for a request that failed."""

    strategy: str
    dialogue: str
    probe: str
    kind: str
    status: str
    answer: str
    gold: str | None
    output_tokens: int | None = None
    evidence_recall: float | None = None
    f1: float | None = None
    exact_match: float | None = None
    abstained_wrongly: float | None = None
    abstained_rightly: float | None = None
    judged_correct: float | None = None


_FIGURES = ScoredAnswer._fields[ScoredAnswer._fields.index("output_tokens") :]


def scored_answers(manifest: Manifest, database: Database) -> Iterator[ScoredAnswer]:
    for key, case in database.cases() if manifest.answers_series else ():
        for arm in (arm for arm in manifest.arms if arm.error is None):
            if not (answers := database.get(manifest.answers_series, digest([arm.name, key]), list[Answer])):
                continue
            scores = read_replayed(manifest, database, arm, key, case).scores()
            for answer in answers:
                probe = case.dialogue.probes[answer.number].id
                gold, kind, text = case.labels[probe].answer, case.labels[probe].kind, without_reasoning(answer.text)
                scored = ScoredAnswer(
                    arm.name, case.dialogue.id, probe, kind, answer.status, text, gold, answer.output_tokens
                )
                if answer.status != "ok":
                    yield scored
                elif gold is None:
                    yield scored._replace(abstained_rightly=float(abstains(text)))
                else:
                    yield scored._replace(
                        evidence_recall=scores[answer.number].evidence_recall if case.labels[probe].facts else None,
                        f1=answer_f1(text, gold, kind),
                        exact_match=float(exact_match(text, gold, kind)),
                        abstained_wrongly=float(abstains(text)),
                        judged_correct=None if answer.judged is None else float(answer.judged),
                    )


def answer_summary(answers: Sequence[ScoredAnswer], manifest: Manifest, database: Database) -> Answers | None:
    if not answers:
        actions = action_rows(manifest, database)
        return Answers(rows=[], actions=actions) if actions else None
    trials = database.get(manifest.judge_series, "known wrong", list[bool | None]) or []
    verdicts = [verdict for verdict in trials if verdict is not None]
    return Answers(
        rows=[_row(arm.name, own) for arm in manifest.arms if (own := [a for a in answers if a.strategy == arm.name])],
        judge_trials=len(verdicts),
        judge_false_accepts=sum(verdicts) / len(verdicts) if verdicts else None,
    )


def _row(name: str, answers: Sequence[ScoredAnswer]) -> AnswerRow:
    row: dict[str, Any] = {
        "name": name,
        "answered": sum(answer.f1 is not None for answer in answers),
        "unanswerable": sum(answer.abstained_rightly is not None for answer in answers),
        "judged": sum(answer.judged_correct is not None for answer in answers),
        "failed": sum(answer.status != "ok" for answer in answers),
    }
    for figure in _FIGURES:
        known = [answer for answer in answers if getattr(answer, figure) is not None]
        values = [getattr(answer, figure) for answer in known]
        estimate = statistics.mean(statistics.Clustered.of(values, [answer.dialogue for answer in known]))
        row[figure] = estimate and estimate.value
        if figure == "f1":
            row["f1_interval"] = estimate and estimate.clipped(0, 1).interval
    return AnswerRow(**row)
