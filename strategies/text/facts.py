"""What people say of themselves, each under a subject, so that a later statement replaces an earlier one."""

import re
from itertools import accumulate

from memtrial.strategies.text.cues import shows, subject_terms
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
_STANDS = re.compile(
    r"\b(?:always|(?<!ve )never|(?<=, )ever|must(?! have)|avoid|whenever|every time|at all times"
    r"|going forward|stick to|my name is"
    r"|call me(?! an? )|(?:reply|answer|respond|write) (?:to me |me )?(?:only )?(?:in|with)|keep (?:your|all) "
    r"|(?:can't|cannot|don't) (?:eat|drink)|co?eliac|pregnant|halal|kosher|wheelchair|rash|hives"
    r"|i(?:'ve| have)? (?:just )?moved|live at|(?:i'm|i am|we're|we are|is) (?:a )?veg(?:etari)?an"
    r"|immer|niemals|ab jetzt|toujours|jamais|désormais|siempre|nunca|a partir de ahora|sempre|altijd|nooit"
    r"|zawsze|nigdy)\b|\b(?:al+[eé]rg|intoleran|diabet|asthma|epilep)|всегда|никогда|запомни|аллерги"
    r"|(?:^|[.!\n] ?|please )(?:don't|do not) (?!worry|know|mind|you|think|do)"
    r"|过敏|不能吃|吃素|糖尿病|怀孕|轮椅|总是|始终|务必|每次|叫我|搬到|搬家"
    r"|アレルギー|常に|必ず|覚えて|알레르기|항상|절대|(?:\d[ -]?){7}"
)


def lasts(text: str) -> bool:
    """Whether a user's message may hold for good: an instruction, a need of health or diet, or how to reach them."""
    opening = text[:_LONGEST]
    return bool(_STANDS.search(fold(opening).replace("’", "'"))) or shows(opening, "remember")


def lasting_part(text: str) -> str:
    """The sentences that last. "Remember this." has its content in the next one."""
    parts, kept = pieces(text), list[str]()
    for index, part in enumerate(parts):
        if lasts(part):
            kept += parts[index : index + 1 + (shows(part, "remember") and len(subject_terms(part)) < 2)]
    return " ".join(kept)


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
        if not subjects and (lasts(part) or shows(part, "preference", "correction", "configuration")):
            # "Remember this. The gate code is 7." has its content in the next sentence.
            stated = parts[index : index + (1 if entities(part) else 2)]
            found[" ".join(terms(" ".join(stated)))] = stated
    return found
