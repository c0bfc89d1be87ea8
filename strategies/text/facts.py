"""What people say of themselves, each under a subject, so that a later statement replaces an earlier one."""

import re
from itertools import accumulate

from memtrial.strategies.text.cues import intents
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.pieces import pieces
from memtrial.strategies.text.words import HAN, fold, terms

_THING = r"(?:(?:new|current|correct) )?((?:[\w'-]+ ){0,2}?[\w-]+)"
_TOPIC = rf"(?:新的?)?([{HAN}]{{1,6}}?)"
# Each subject's patterns. What a pattern captures narrows the subject.
_SUBJECTS = {
    "my name": r"\bmy name is|\bcall me (?!at|on|back|when|if)|我叫|我的名字",
    "home": r"\bi(?:'ve| have)? (?:now |just )?(?:live|moved) (?:in|at|to)\b|我(?:现在|已经)?(?:住在|搬到)",
    "work": r"\bi (?:now )?work (?:at|as|for)\b|我(?:现在)?在.{1,12}(?:工作|上班)",
    "allergy": r"\ballergic to ([^.,;!]+)|对(.{1,12}?)过敏",
    "taste": r"\bi (?:really |don't |do not |no longer )*(?:like|love|hate|dislike|enjoy|eat) ([^.,;!]+?)"
    r"(?: any ?more)?(?:[.,;!]|$)|我(?:现在)?(?:很|不再|不)?(?:喜欢|爱吃|讨厌)([^。,!了]+)",
    "my": rf"\b(?:change|update|set) my {_THING} to\b|\bmy {_THING} (?:is|are|has changed)\b"
    rf"|我的{_TOPIC}(?:已经|现在)?(?:是|为|改成|改为|换成)",
}
_PATTERNS = {subject: re.compile(pattern) for subject, pattern in _SUBJECTS.items()}
_LONGEST = 20_000  # characters; past that it is a pasted document
_LASTING = frozenset({"remember", "preference", "correction", "configuration"})


def facts(text: str) -> dict[str, list[str]]:
    """For each subject, the sentences that state it."""
    found: dict[str, list[str]] = {}
    parts = pieces(text)
    parts = [part for part, end in zip(parts, accumulate(map(len, parts)), strict=True) if end <= _LONGEST]
    for index, part in enumerate(parts):
        folded = fold(part).replace("’", "'")
        if folded.endswith("?") and not entities(part):
            continue
        subjects = [
            " ".join([subject, *terms(" ".join(filter(None, match.groups())))])
            for subject, pattern in _PATTERNS.items()
            for match in pattern.finditer(folded)
        ]
        found.update({subject: [part] for subject in subjects})
        if not subjects and intents(part) & _LASTING:
            # "Remember this. The gate code is 7." has its content in the next sentence.
            stated = parts[index : index + (1 if entities(part) else 2)]
            found[" ".join(terms(" ".join(stated)))] = stated
    return found
