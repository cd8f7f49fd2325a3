"""What a guest is made of: a Debian release, packages, memory and a clock."""

import tomllib
from dataclasses import dataclass

from vm import ROOT, GuestError

SUITES = {12: "bookworm", 13: "trixie"}
DEFAULT = "default"
MEMORY_MIB = 2048


@dataclass(frozen=True)
class Profile:
    name: str
    release: int
    packages: frozenset[str]
    memory_mib: int
    counted: bool

    def __str__(self) -> str:
        return f"debian{self.release}" + ("" if self.name == DEFAULT else f"-{self.name}")


def _select(lines: list[str], release: int) -> frozenset[str]:
    """Each line is "PACKAGE", or "PACKAGE RELEASE" for one release alone."""
    entries = [line.partition("#")[0].split() for line in lines]
    return frozenset(words[0] for words in entries if words and words[1:] in ([], [str(release)]))


def load(name: str, release: int, counted: bool = False) -> Profile:
    """The lists in tests/guest/packages, and what tests/guest/profiles/NAME.toml adds to them."""
    lists = (ROOT / "tests/guest/packages").glob("*.txt")
    lines = [line for path in lists for line in path.read_text().splitlines()]
    extra = {}
    if name != DEFAULT:
        path = ROOT / "tests/guest/profiles" / f"{name}.toml"
        try:
            extra = tomllib.loads(path.read_text())
        except (OSError, tomllib.TOMLDecodeError) as error:
            raise GuestError(f"cannot read {path}: {error}") from error
    packages = _select(lines + extra.get("packages", []), release)
    return Profile(name, release, packages, extra.get("memory_mib", MEMORY_MIB), counted)
