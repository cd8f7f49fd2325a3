"""Counting. A suite that fails without saying which test did still counts as a failure."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Results:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    expected_failures: list[str] = field(default_factory=list)

    def add_check(self, name: str, status: int) -> None:
        if status == 0:
            self.passed += 1
        else:
            self.failed.append(name)

    def add_report(self, suite: str, report: Path, status: int, may_skip: bool = True) -> None:
        """Takes in a JUnit file, and the exit status of what wrote it."""
        failed = False
        try:
            cases = list(ElementTree.parse(report).iter("testcase"))
        except (OSError, ElementTree.ParseError):
            cases = []
        for case in cases:
            name = f"{suite}: {case.get('name')}"
            skip = case.find("skipped")
            if case.find("failure") is not None or case.find("error") is not None:
                self.failed.append(name)
                failed = True
            elif skip is not None and skip.get("type") == "pytest.xfail":
                self.expected_failures.append(name)
            elif skip is not None:
                (self.skipped if may_skip else self.failed).append(f"{name} ({skip.get('message')})")
            else:
                self.passed += 1
        if not cases or (status != 0 and not failed):
            self.failed.append(f"{suite}: ended with status {status} after {len(cases)} tests")

    def summary(self) -> str:
        lines = [f"SKIPPED {name}" for name in self.skipped]
        lines += [f"EXPECTED TO FAIL {name}" for name in self.expected_failures]
        lines += [f"FAILED {name}" for name in self.failed]
        if self.skipped:
            lines.append(f"{len(self.skipped)} skipped")
        if self.expected_failures:
            lines.append(f"{len(self.expected_failures)} failed as expected")
        return "\n".join([*lines, f"{self.passed} passed, {len(self.failed)} failed"])
