"""The parameter `without`, by which an ablation turns off named parts of a strategy."""

from collections.abc import Iterable

from memtrial.strategies.core.errors import MemtrialError


def switched_off(without: str, known: Iterable[str]) -> frozenset[str]:
    names, known = frozenset(name.strip() for name in without.split("+")) - {""}, list(known)
    if unknown := sorted(names.difference(known)):
        raise MemtrialError(f"without: no part is named {unknown[0]!r} (there are: {', '.join(known)})")
    return names
