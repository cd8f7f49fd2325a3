"""`make demo`: the burst, without and then with memgov."""

import sys

from support import burst
from support.guest import Guest
from support.systemd import MIB

JOBS = len(burst.SIZES)


def reporter():
    last = [None]

    def report(outcome, used):
        state = (int(outcome.seconds) // 2, outcome.finished == JOBS)
        if state != last[0]:
            last[0] = state
            bar = "#" * (used * 32 // (512 * MIB))
            print(
                f"  {outcome.seconds:3.0f} s  [{bar:<32}] {used // MIB:3} MiB"
                f"  {outcome.finished:2} finished  {outcome.oom_kills:2} killed",
                flush=True,
            )

    return report


def main():
    print(f"{JOBS} jobs that need {sum(burst.SIZES)} MiB in all start at once under MemoryMax=512M.")
    with Guest() as guest:
        print("\nWithout memgov:")
        alone = burst.run(guest, burst.at_once(burst.hogs()), progress=reporter())
        print("\nEach through `memgovctl run --memory SIZE -- JOB`:")
        governed = burst.run(guest.start(), burst.with_sizes(), progress=reporter())
    print(f"\n{'':16}{'finished':>10}{'OOM kills':>11}{'time':>7}")
    for name, result in (("the kernel alone", alone), ("with memgov", governed)):
        finished = f"{result.finished} of {JOBS}"
        print(f"{name:16}{finished:>10}{result.oom_kills:>11}{result.seconds:5.0f} s")
    return 0 if governed.finished == JOBS else 1


if __name__ == "__main__":
    sys.exit(main())
