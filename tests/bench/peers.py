"""The other ways of getting through a shortage, each set up as its own manual advises."""

import json
import shlex
from contextlib import contextmanager
from pathlib import Path

from support import burst
from support.systemd import run, systemctl

OOMD_RULES = {
    "rulesets": [
        {
            "name": "burst",
            "detectors": [
                ["pressure", {"name": "pressure_above", "args": {"cgroup": "burst.slice", "resource": "memory", "threshold": "10", "duration": "1"}}]
            ],
            "actions": [{"name": "kill_by_memory_size_or_growth", "args": {"cgroup": "burst.slice/*"}}],
        }
    ]
}


@contextmanager
def running(*command):
    unit = ["--unit=peer", "--collect", "--property=DefaultDependencies=no"]
    run("systemd-run", *unit, *command)
    yield
    systemctl("stop", "peer")


def kernel_alone(guest, load):
    return load.run(guest, burst.at_once(load.commands))


def memory_high(guest, load):
    return load.run(guest, burst.at_once(load.commands), MemoryHigh=f"{load.limit_mib * 9 // 10}M")


def systemd_oomd(guest, load):
    systemctl("start", "systemd-oomd")
    settings = {"ManagedOOMMemoryPressure": "kill", "ManagedOOMMemoryPressureLimit": "10%"}
    outcome = load.run(guest, burst.at_once(load.commands), **settings)
    systemctl("stop", "systemd-oomd")
    return outcome


def oomd(guest, load):
    Path("/run/oomd.json").write_text(json.dumps(OOMD_RULES))
    with running("oomd", "--config", "/run/oomd.json", "--interval", "1"):
        return kernel_alone(guest, load)


def earlyoom(guest, load):
    with running("earlyoom"):
        return kernel_alone(guest, load)


def parallel(guest, load):
    return load.run(guest, f"parallel -j0 --memfree {max(load.sizes)}M ::: {shlex.join(load.commands)}")


PEERS = {
    "the kernel alone": kernel_alone,
    "MemoryHigh= at 90%": memory_high,
    "systemd-oomd": systemd_oomd,
    "oomd": oomd,
    "earlyoom": earlyoom,
    "parallel --memfree": parallel,
}
