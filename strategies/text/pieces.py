"""The units of an excerpt: the records that a text lists, its blocks of code, and the sentences of the rest."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import starmap
from operator import attrgetter

from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.nested_records import Listing, Piece
from memtrial.strategies.text.records import find_listings
from memtrial.strategies.text.sentences import code_blocks, sentences

GAP = "…"

_MARKER = re.compile(r"\+\d++ more")


def pieces(text: str) -> list[str]:
    """The parts that an `Excerpt` of this text may hold, in order.

    They are its records if it has any, and otherwise its sentences (by sentencex), lines and whole blocks of code.
    Records may be in a code fence, or have two lines of prose on each side (any amount, for a Markdown table). CSV
    needs two rows, and a header with no space after its commas. No text is evaluated as code.
    """
    return [text[piece.start : piece.end] for piece in _pieces(text)]


def record_values(text: str) -> dict[str, tuple[str, ...]]:
    """Those of the pieces that are records, each with its values."""
    return {text[piece.start : piece.end]: piece.values for piece in _pieces(text) if piece.values is not None}


def render_excerpt(text: str, kept: Collection[str]) -> str:
    """A listing keeps its form, and counts what it leaves out. In prose, a gap mark stands for each run left out."""
    rendered, cursor, in_gap, wanted = [], 0, False, frozenset(kept)
    layout = _layout(text)
    for part in layout:
        if isinstance(part, Piece):
            shown = text[part.start : part.end] if text[part.start : part.end] in wanted else None
        elif len(layout) == 1 or any(text[piece.start : piece.end] in wanted for piece in part.pieces()):
            shown = _render_listing(text, part, wanted)
        else:
            shown = None
        if shown is not None or not in_gap:
            rendered.append(text[cursor : part.start] + (shown or GAP))
        cursor, in_gap = part.end, shown is None
    return "".join(rendered) + text[cursor:]


def pieces_in(text: str, excerpt: str) -> tuple[str, ...]:
    """The text's pieces that a rendered excerpt holds. The 3 of "+3 more" is not one."""
    unmarked = _MARKER.sub("", excerpt)
    return tuple(piece for piece in pieces(text) if piece in (excerpt if _MARKER.search(piece) else unmarked))


def _render_listing(text: str, listing: Listing, wanted: frozenset[str]) -> str:
    if not listing.items:
        return text[listing.start : listing.end]
    shown = []
    for item in listing.items:
        if isinstance(item, Listing):
            shown.append(_render_listing(text, item, wanted))
        elif item.always or text[item.start : item.end] in wanted:
            shown.append(text[item.start : item.end])
    if left_out := len(listing.items) - len(shown):
        shown.append(listing.marker.format(left_out))
    opening, closing = text[listing.start : listing.items[0].start], text[listing.items[-1].end : listing.end]
    return opening + listing.separator.join(shown) + closing


def _pieces(text: str) -> Iterator[Piece]:
    for part in _layout(text):
        if isinstance(part, Listing):
            yield from part.pieces()
        else:
            yield part


@remembered
def _layout(text: str) -> tuple[Piece | Listing, ...]:
    listings = find_listings(text)
    # A block of code is cut only if it is all records. A listing's own strings may hold anything.
    starts = [listing.start for listing in listings]
    blocks: list[Piece | Listing] = [
        Piece(start, end)
        for start, end in code_blocks(text)
        if not (before := bisect_right(starts, start)) or listings[before - 1].end <= start
    ]
    parts, cursor = list[Piece | Listing](), 0
    for block in sorted([*blocks, *listings], key=attrgetter("start")):
        if block.start >= cursor:
            parts += [*starmap(Piece, sentences(text, cursor, block.start)), block]
            cursor = block.end
    return (*parts, *starmap(Piece, sentences(text, cursor, len(text))))
