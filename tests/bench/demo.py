"""`make demo`: a runaway, the burst and a real batch, each without and then with memgov."""

import sys
import tempfile
from pathlib import Path

from support import batch, burst
from support.guest import Guest
from support.systemd import MIB
from support.waiting import wait_for

SERVER_MIB = 1100


def run_away(guest, governed):
    """Returns the fates of the server, of cron and of its child."""
    server = guest.service("db", "hog", "--huge", "--hold=forever", SERVER_MIB)
    server.wait_for_output("holding")
    if governed:
        guest.start()
    script = 'hog --huge --leak & echo $!; wait; echo "it has gone"; exec sleep 1h'
    cron = guest.service("cron", "sh", "-c", script)
    wait_for(lambda: "it has gone" in cron.output() or not cron.running(), "the runaway's end", timeout=200)
    if governed:
        why = ["why", cron.output().split()[0]]
        print(f"$ memgovctl {' '.join(why)}\n{guest.ctl(*why, check=False).stdout}")
    return ["runs" if unit.show("ActiveState") == "active" else "killed" for unit in (server, cron)] + ["killed"]


def show_guard():
    """Returns whether memgov ended the child alone."""
    print(f"1. A server holds {SERVER_MIB} MiB of a host of 2 GiB, and a child of cron runs away. There is no policy.\n")
    rows = {"": ["the server", "cron", "the child"]}
    for name, governed in (("the kernel alone", False), ("with memgov", True)):
        with Guest() as guest:
            rows[name] = run_away(guest, governed)
    for name, fates in rows.items():
        print(f"{name:16}" + "".join(f"{fate:>12}" for fate in fates))
    return rows["with memgov"] == ["runs", "runs", "killed"]


def reporter(n_jobs, limit_mib):
    last = [None]

    def report(outcome, used):
        state = (int(outcome.seconds) // 2, outcome.finished == n_jobs)
        if state != last[0]:
            last[0] = state
            bar = "#" * (used * 32 // (limit_mib * MIB))
            print(
                f"  {outcome.seconds:3.0f} s  [{bar:<32}] {used // MIB:3} MiB"
                f"  {outcome.finished:2} finished  {outcome.oom_kills:2} killed",
                flush=True,
            )

    return report


def compare(guest, n_jobs, limit_mib, plain, governed):
    """Each way is what the user is told, and its script. Returns whether memgov finished every job."""
    outcomes = []
    for name, (title, script), service in (("the kernel alone", plain, burst.GO_ON), ("with memgov", governed, {})):
        print(f"\n{title}:")
        outcomes.append((name, burst.run(guest, script, progress=reporter(n_jobs, limit_mib), service=service, MemoryMax=f"{limit_mib}M")))
    print(f"\n{'':16}{'finished':>10}{'OOM kills':>11}{'time':>7}")
    for name, outcome in outcomes:
        finished = f"{outcome.finished} of {n_jobs}"
        print(f"{name:16}{finished:>10}{outcome.oom_kills:>11}{outcome.seconds:5.0f} s")
    return outcomes[-1][1].finished == n_jobs


def main():
    passed = show_guard()

    n_jobs = len(burst.SIZES)
    print(f"\n2. {n_jobs} jobs that need {sum(burst.SIZES)} MiB in all start at once under MemoryMax=512M.")
    with Guest() as guest:
        plain = "As they are", burst.at_once(burst.hogs())
        stated = "Each through `memgovctl run --memory SIZE -- JOB`", burst.with_sizes()
        passed &= compare(guest.start(), n_jobs, 512, plain, stated)

    with Guest() as guest, tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        files = batch.write_inputs(Path(name))
        print(f"\n3. Python loads {len(files)} JSON files under MemoryMax={batch.LIMIT_MIB}M. Nobody knows their sizes.")
        commands = ["xargs -n1 -P0 python3 load.py", "memgovctl each --retry-oom 2 -- python3 load.py"]
        plain, governed = ((f"ls *.json | {command}", f"cd {name} && ls *.json | {command}") for command in commands)
        passed &= compare(guest.start(), len(files), batch.LIMIT_MIB, plain, governed)
        print("\n$ memgovctl report\n" + guest.ctl("report").stdout)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
