"""Answer scores: token F1 by LoCoMo's rules, exact match and abstention. A Chinese character is a token."""

import re
import unicodedata
from collections import Counter
from statistics import mean

import Stemmer

from memtrial.strategies.text.words import HAN, fold

_TOKEN = re.compile(rf"[{HAN}]|[^\s{HAN}]+")
_DROPPED = frozenset({"a", "an", "the", "and"})
_ABSTENTION = re.compile(
    r"not mentioned|no information|not (?:specified|stated|provided)|(?:do not|don't) know"
    r"|cannot (?:be )?(?:answer|determine)"
    r"|(?:does not|doesn't) (?:mention|say)|没有提到|未提及|没有提及|不知道|无法回答|无法确定"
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
    return bool(_ABSTENTION.search(fold(answer).replace("’", "'")))


def _gold_for(gold: str, kind: str) -> str:
    return gold.partition(";")[0] if kind == "open-domain" else gold
