"""The other ways of getting through a shortage, each set up as its own manual advises."""

import json
import shlex
from contextlib import contextmanager
from pathlib import Path

from bench.small_host import small_host
from support import burst, wrong
from support.systemd import run, systemctl

SERVICE = "burst.slice/burst.service"
PARALLEL_MIB = 25
OOMD_RULES = {
    "rulesets": [
        {
            "name": "burst",
            "detectors": [
                ["pressure", {"name": "pressure_above", "args": {"cgroup": "burst.slice", "resource": "memory", "threshold": "10", "duration": "1"}}]
            ],
            "actions": [{"name": "kill_by_memory_size_or_growth", "args": {"cgroup": f"{SERVICE}/job*"}}],
        }
    ]
}


@contextmanager
def running(*command):
    unit = ["--unit=peer", "--collect", "--property=DefaultDependencies=no"]
    run("systemd-run", *unit, *command)
    yield
    systemctl("stop", "peer")


def each_in_a_cgroup(guest, load, **settings):
    """So that a daemon which kills by cgroup takes one job."""
    enter = f'enter() {{ mkdir /sys/fs/cgroup/{SERVICE}/$1 && echo 0 >/sys/fs/cgroup/{SERVICE}/$1/cgroup.procs; }}'
    jobs = [f"(enter job{number} && exec {command})" for number, command in enumerate(load.commands)]
    script = f"{enter}; enter shell; echo +memory >/sys/fs/cgroup/{SERVICE}/cgroup.subtree_control; {burst.at_once(jobs)}"
    return load.run(guest, script, {"Delegate": "yes", **burst.GO_ON}, **settings)


def kernel_alone(guest, load):
    return load.run(guest, burst.at_once(load.commands), burst.GO_ON)


def memory_high(guest, load):
    return load.run(guest, burst.at_once(load.commands), burst.GO_ON, MemoryHigh=f"{load.limit_mib * 9 // 10}M")


def systemd_oomd(guest, load):
    systemctl("start", "systemd-oomd")
    outcome = each_in_a_cgroup(guest, load, ManagedOOMMemoryPressure="kill", ManagedOOMMemoryPressureLimit="10%")
    systemctl("stop", "systemd-oomd")
    return outcome


def oomd(guest, load):
    Path("/run/oomd.json").write_text(json.dumps(OOMD_RULES))
    with running("oomd", "--config", "/run/oomd.json", "--interval", "1"):
        return each_in_a_cgroup(guest, load)


def earlyoom(guest, load):
    with small_host(load.limit_mib) as view, running(*view, "earlyoom", "--prefer", "^hog$"):
        return kernel_alone(guest, load)


def with_swap(guest, load, script):
    with wrong.slow_swap(1500):
        return load.run(guest, script, burst.GO_ON, MemorySwapMax="infinity", **wrong.SLOW_DISK)


def kernel_with_swap(guest, load):
    return with_swap(guest, load, load.fixed_script(load.cpus))


def parallel(view, load, *options):
    return shlex.join([*view, "parallel", f"--jobs={load.cpus}", *options, ":::", *load.commands])


def parallel_memfree(guest, load):
    """It kills a job once half of that much is free, which the largest alone must not bring about."""
    mib = min(load.largest_mib, 2 * (load.limit_mib - load.largest_mib - PARALLEL_MIB))
    with small_host(load.limit_mib) as view:
        return load.run(guest, parallel(view, load, f"--memfree={mib}M", "--retries=10"), burst.GO_ON)


def parallel_memsuspend(guest, load):
    """It begins to suspend jobs at twice the size given, and needs swap for them."""
    with small_host(load.limit_mib) as view:
        return with_swap(guest, load, parallel(view, load, f"--memsuspend={load.largest_mib // 2}M"))


KILLERS = {
    "the kernel alone": kernel_alone,
    "MemoryHigh= at 90%": memory_high,
    "systemd-oomd": systemd_oomd,
    "oomd": oomd,
    "earlyoom": earlyoom,
}
SAVERS = {
    "the kernel with swap": kernel_with_swap,
    "parallel --memfree": parallel_memfree,
    "parallel --memsuspend": parallel_memsuspend,
}
