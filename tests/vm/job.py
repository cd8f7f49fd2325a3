"""One command in a guest: packs the checkout and its build onto a disk, and fetches the results."""

import os
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from vm import ROOT, GuestError, machine
from vm.image import Image
from vm.profile import Profile
from vm.tools import make_disk, run
from vm.turns import turn

# Where the guest finds the checkout, and the folder whose files come back.
GUEST_ROOT = Path("/memgov")
GUEST_RESULTS = GUEST_ROOT / "results"
LEFT_OUT = shutil.ignore_patterns(".git", "__pycache__", ".*_cache", "build", "obj")


def _settings() -> dict[str, str]:
    """The variables that the guest's tests read."""
    names = ("TEST_SECONDS", "SEED", "CHAOS_SECONDS", "REPEATS", "PEER_REPEATS")
    names_set = [f"MEMGOV_{name}" for name in names if f"MEMGOV_{name}" in os.environ]
    return {"CI": os.environ.get("CI", ""), **{name: os.environ[name] for name in names_set}}


@dataclass
class Job:
    profile: Profile
    command: list[str]
    results: Path
    timeout: float | None = None
    interactive: bool = False
    # Files or folders of this machine, which the guest finds in /memgov/extra.
    extras: list[Path] = field(default_factory=list)

    def run(self) -> int:
        image = Image(self.profile)
        image.build()
        self.results.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="memgov-job-") as folder:
            disk, tree = Path(folder, "disk"), Path(folder, "tree")
            self._pack(tree)
            make_disk(disk, tree)
            console = self.results / "console.log"
            try:
                with turn():
                    return machine.run_job(image, disk, console, self.timeout, self.interactive)
            finally:
                self._fetch_results(disk)

    def _pack(self, tree: Path) -> None:
        shutil.copytree(ROOT, tree, symlinks=True, ignore=LEFT_OUT)
        for name in ("build/release", "build/stage"):
            if (ROOT / name).exists():
                shutil.copytree(ROOT / name, tree / name, symlinks=True, ignore=LEFT_OUT)
        (tree / "results").mkdir()
        (tree / "extra").mkdir()
        for path in self.extras:
            run("cp", "-aH", path, tree / "extra")
        (tree / "command").write_text(self._script())

    def _script(self) -> str:
        size = shutil.get_terminal_size((100, 40))
        settings = {**_settings(), "MEMGOV_CLOCK": "counted" if self.profile.counted else "ordinary"}
        term = os.environ.get("TERM", "dumb") if sys.stdout.isatty() else "dumb"
        # A terminal in raw mode needs the guest to end lines with CR LF. A log does not.
        newlines = "onlcr" if self.interactive else "-onlcr"
        return (
            f"stty cols {size.columns} rows {size.lines} {newlines}\n"
            f"export TERM={shlex.quote(term)}\n"
            f"export {shlex.join(f'{k}={v}' for k, v in settings.items())}\n"
            f"exec {shlex.join(self.command)}{'' if self.interactive else ' </dev/null'}\n"
        )

    def _fetch_results(self, disk: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="memgov-results-") as folder:
            run("debugfs", "-c", "-R", "rdump /results .", disk, cwd=Path(folder))
            if not Path(folder, "results").exists():
                raise GuestError("the job's disk came back unreadable")
            shutil.copytree(Path(folder, "results"), self.results, dirs_exist_ok=True)
