"""Print the tests that a run skipped, as arguments for pytest, from its JUnit report (of the family xunit1)."""

import sys
from xml.etree import ElementTree


def skipped(report: str) -> list[str]:
    found = set()
    for case in ElementTree.parse(report).iterfind(".//testcase[skipped]"):
        # A module that was skipped whole has no class name.
        function = f"::{case.attrib['name'].partition('[')[0]}" if case.attrib["classname"] else ""
        found.add(case.attrib["file"] + function)
    return sorted(found)


if __name__ == "__main__":
    print("\n".join(skipped(sys.argv[1])))
