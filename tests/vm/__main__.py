"""The command line, which tests/vm/run starts."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path

from vm import ROOT, GuestError, emulator, profile
from vm.image import Image
from vm.job import GUEST_RESULTS, GUEST_ROOT, Job
from vm.tools import say

EXAMPLES = """
actions:
  test [ARGUMENTS]    run pytest on tests/guest, or on the files named
  script FILE [ARGS]  run a .py or shell script of this machine
  exec COMMAND...     run a command, in /memgov
  shell               open a shell, with memgovd running
  image               only build the image

examples:
  tests/vm/run -r 13 test tests/guest/test_burst.py -k sizes
  tests/vm/run exec sh -c 'systemctl start memgovd && memgovctl status'

The exit status is the command's, or 125 if the guest failed or timed out.
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/vm/run",
        description="Runs something in a disposable Debian guest that has this build installed.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-r", "--release", type=int, choices=sorted(profile.SUITES), default=12)
    add("-p", "--profile", default=profile.DEFAULT, help="a name in tests/guest/profiles")
    add("-c", "--counted", action="store_true", help="count time in instructions, so that jobs run at real speeds")
    add("-t", "--timeout", type=float, default=300, help="in seconds (300); 0 for none")
    add("--add", type=Path, action="append", default=[], help="copy this to /memgov/extra")
    add("--results", type=Path, help="where /memgov/results comes back (build/guest/IMAGE)")
    add("--no-make", action="store_true", help="take the build as it is")
    add("action", choices=["test", "script", "exec", "shell", "image"])
    add("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.action in ("script", "exec") and not options.arguments:
        parser.error(f"{options.action} needs something to run")
    return options


def make_job(options: argparse.Namespace, chosen: profile.Profile) -> Job:
    results = options.results or ROOT / "build/guest" / str(chosen)
    job = Job(chosen, options.arguments, results, options.timeout or None, extras=options.add)
    if options.action == "test":
        named = any(word.startswith("tests/") for word in options.arguments)
        job.command = ["python3", "-m", "pytest", f"--junitxml={GUEST_RESULTS}/junit.xml"]
        job.command += [*options.arguments, *([] if named else ["tests/guest"])]
    elif options.action == "script":
        script = Path(options.arguments[0])
        job.extras.append(script)
        job.command = ["python3" if script.suffix == ".py" else "bash"]
        job.command += [str(GUEST_ROOT / "extra" / script.name), *options.arguments[1:]]
    elif options.action == "shell":
        job.command = ["sh", "tests/vm/shell.sh"]
        job.interactive, job.timeout = True, None
    return job


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        chosen = profile.load(options.profile, options.release, options.counted)
        if options.action == "image":
            Image(chosen).build()
            emulator.command()
            return 0
        make = ["make", "-s", "-C", str(ROOT), "FLAVOUR=release", "guest-payload"]
        if not options.no_make and subprocess.run(make).returncode != 0:
            raise GuestError("the build failed")
        return make_job(options, chosen).run()
    except (GuestError, OSError) as error:
        say(str(error))
        return 125
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
