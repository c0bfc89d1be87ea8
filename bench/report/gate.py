"""The gate's verdict for a terminal, a pull request and a CI system."""

import re
from dataclasses import astuple
from xml.etree import ElementTree

from memtrial.decide.gate import Check, Verdict
from memtrial.report.render import escape, grid
from memtrial.schema.masking import masked
from memtrial.schema.table import Table

_COLUMNS = ["Strategy", "Figure", "Baseline", "Now", "Change", "Allowed", "Result"]
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_HEADING = "### memtrial"
_SUITE = "memtrial gate"
_ENDING = "with the 95% interval of their change."
_UNTIMED = "Time was NOT checked: to check it, make the baseline and the run without --timed 0."
_RATIOS = f"Times are corrected for the machine's speed by a reference timed in the same run, {_ENDING}"


def headline(verdict: Verdict) -> str:
    failed = [check.figure for check in verdict.checks if check.outcome == "FAIL"]
    noisy = sum(check.outcome == "too noisy" for check in verdict.checks)
    unchecked = sum(check.outcome == "not checked" for check in verdict.checks)
    unmeasured = sum(check.outcome == "not measured" for check in verdict.checks)
    lacks_facts = any(check.figure == "recall" and check.outcome == "not measured" for check in verdict.checks)
    return (
        f"Gate {'passed' if verdict.passed else 'FAILED'} on {verdict.title}: "
        f"{len(failed)} of {len(verdict.checks) - unmeasured} checks found a regression."
        + (f" What failed: {', '.join(dict.fromkeys(failed))}." if failed else "")
        + (f" What grew: {', '.join(verdict.grown)}." if verdict.grown else "")
        + (
            f" The machine was too noisy to tell on {noisy}; a new baseline with a larger --timed helps."
            if noisy
            else ""
        )
        + (f" {unchecked} could not be made." if unchecked else "")
        + (" Recall was NOT checked: the corpus has no facts, but the prompts are unchanged." * lacks_facts)
        + ("" if verdict.checked_time else f" {_UNTIMED}")
    )


def describe(check: Check) -> str:
    if check.outcome == "not measured":
        return f"{check.strategy}: {check.figure} was not measured: {check.change}"
    against = f" against {check.baseline}: {check.change}" if check.change else ""
    return f"{check.strategy}: {check.figure} is {check.now}{against}, allowed {check.allowed} ({check.outcome})"


def gate_table(verdict: Verdict) -> Table:
    return _table(verdict.checks, [*[_RATIOS] * verdict.checked_time, headline(verdict)])


def gate_markdown(verdict: Verdict) -> str:
    notable = [check for check in verdict.checks if check.outcome != "ok"]
    everything = f"<details><summary>All checks</summary>\n\n{grid(_table(verdict.checks, []))}\n\n</details>"
    parts = [
        _HEADING,
        escape(headline(verdict)),
        grid(_table(notable, [])) if notable else "",
        everything,
        _RATIOS if verdict.checked_time else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def error_markdown(message: str) -> str:
    return f"{_HEADING}\n\nGate error: {escape(' '.join(message.split()))}\n"


def is_verdict(text: str) -> bool:
    """Whether a file holds what the gate wrote, and nothing more."""
    untimed = r"Time was NOT checked.*<summary>All checks</summary>\n\n(\|[^\n]*\n)+\n</details>"
    markdown = rf"{_HEADING}\n\n(Gate error: [^\n]*|Gate .*({re.escape(_ENDING)}|{untimed}))"
    junit = rf'<testsuites>\s*<testsuite name="{_SUITE}".*</testsuites>'
    return bool(re.fullmatch(f"{markdown}|{junit}", text.strip(), re.DOTALL))


def gate_junit(verdict: Verdict) -> str:
    cases = []
    for check in verdict.checks:
        case = ElementTree.Element("testcase", classname=check.strategy, name=check.figure)
        if check.outcome != "ok":
            ElementTree.SubElement(case, "failure" if verdict.fails(check) else "skipped", message=describe(check))
        cases.append(case)
    return _suite(cases)


def error_junit(message: str) -> str:
    case = ElementTree.Element("testcase", classname="memtrial", name="comparable with the baseline")
    ElementTree.SubElement(case, "error", message=message)
    return _suite([case])


def _suite(cases: list[ElementTree.Element]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_SUITE, tests=str(len(cases)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(sum(case.find(tag) is not None for case in cases)))
    suite.extend(cases)
    for element in root.iter():
        element.attrib = {name: masked(text) for name, text in element.attrib.items()}
    ElementTree.indent(root)
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode")) + "\n"


def _table(checks: list[Check], notes: list[str]) -> Table:
    return Table(
        "Against the baseline, with bills for 1,000 calls",
        _COLUMNS,
        [astuple(check) for check in checks],
        notes,
        text_columns=(0, 1, 6),
    )
