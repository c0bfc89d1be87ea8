"""A table as LaTeX, for the booktabs package. No cell is ever read as a command."""

import re

from memtrial.report.render import visible
from memtrial.schema.table import Table
from memtrial.strategies.errors import MemtrialError

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        # At a row's start, these would be read as arguments of the line break before it.
        "[": "{[}",
        "*": "{*}",
        # The tables' own signs, which pdfLaTeX doesn't all know.
        "−": "$-$",
        "–": r"\textendash{}",
        "→": r"$\rightarrow$",
        "·": r"$\cdot$",
        "…": r"\dots{}",
    }
)
_FLAG = r"(?<![\w-])--[a-z]"
_ADVICE = re.compile(rf" \([^()]*{_FLAG}[^()]*\)|: [^:]*{_FLAG}[^:]*(?=\.$)")


def escape(text: str) -> str:
    # Two hyphens, as in a flag, would be set as a dash.
    return re.sub(r"-(?=-)", "-{}", visible(text).translate(_ESCAPES))


def latex(table: Table, label: str | None = None) -> str:
    if label is not None and not re.fullmatch(r"[\w:./-]+", label):
        raise MemtrialError(f"{label!r} can't be a LaTeX label: use letters, digits and any of _ : . / -")
    sides = ["l" if index in table.text_columns else "r" for index in range(len(table.columns))]
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escape(table.title)}}}",
        *([rf"\label{{{label}}}"] if label else []),
        rf"\begin{{tabular}}{{{''.join(sides)}}}",
        r"\toprule",
        _row(list(map(_header, table.columns, sides))),
        r"\midrule",
        *(_row(list(map(escape, row))) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    if notes := " ".join(filter(None, map(_without_advice, table.notes))):
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escape(notes)}}}")
    return "\n".join([*lines, r"\end{table}", ""])


def _without_advice(note: str) -> str:
    """A paper's reader has no command line. An aside or a last clause that names a flag goes, or else its sentence."""
    sentences = (_ADVICE.sub("", sentence) for sentence in re.split(r"(?<=\.) ", note))
    return " ".join(sentence for sentence in sentences if not re.search(_FLAG, sentence))


def _header(text: str, side: str) -> str:
    lines = r"\\".join(map(escape, text.split("\n")))
    return rf"\shortstack[{side}]{{{lines}}}" if "\n" in text else lines


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
