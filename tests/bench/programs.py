"""The real loads: programs whose sizes memgov is not told. Each has a few large jobs and many small ones."""

import os
import random
import shlex
import shutil
from dataclasses import dataclass

from bench.loads import Load
from support import batch, burst
from support.daemon import ROOT
from support.roots import make_root
from support.systemd import run

# Two of the largest jobs fit and three do not, so that the best fixed count is at least two.
LARGEST_THAT_FIT = 2.3
CPUS = os.cpu_count()
HEAP_MIB = 32

LIGHT_SOURCE = """
#include <cstdio>
#include <utility>
int NAME(std::pair<int, int> range) { return std::printf("%d\\n", range.second - range.first); }
"""
HEAVY_SOURCE = """
#include <iostream>
#include <map>
#include <regex>
void NAME(std::map<std::string, int> &counts) { for (std::string word; std::cin >> word;) counts[word]++; }
"""


@dataclass
class RealLoad(Load):
    """tool is a script with {count} in it, for a load that is not a list. governed is its script under memgov."""

    governed: str = ""
    tool: str = ""
    policy: str = ""
    has_peers: bool = True

    def fixed_script(self, count):
        return self.tool.format(count=count) if self.tool else super().fixed_script(count)


def _job(command):
    """A job that finishes says so, and what CPU time it took."""
    return f"{command} && echo done . && times"


def _peak_mib(commands):
    """Run alone, which also puts programs and inputs in the page cache of another cgroup."""
    peaks = [run("/usr/bin/time", "--format=%M", "sh", "-c", command).stderr.split()[-1] for command in commands]
    return max(map(int, peaks)) >> 10


def _load(name, commands, largest, **settings):
    mib = _peak_mib(largest)
    return RealLoad(name, commands, mib, int(mib * LARGEST_THAT_FIT), CPUS, **settings)


def _shuffled(items):
    return random.Random(1).sample(items, len(items))


def _write_sources(folder):
    sources = _shuffled([HEAVY_SOURCE] * 3 + [LIGHT_SOURCE] * 9)
    for number, source in enumerate(sources):
        (folder / f"part{number:02}.cc").write_text(source.replace("NAME", f"part{number}"))
    commands = {f"part{n:02}": _job(f"g++ -c {folder}/part{n:02}.cc -o /dev/null") for n in range(len(sources))}
    return commands, [commands[f"part{sources.index(HEAVY_SOURCE):02}"]]


def make(folder):
    commands, largest = _write_sources(folder)
    rules = "".join(f"{name}:\n\t{command}\n" for name, command in commands.items())
    (folder / "Makefile").write_text(f"all: {' '.join(commands)}\n{rules}")
    tool = f"make -ks -C {folder}"
    return _load("make", [*commands.values()], largest, tool=tool + " -j{count}", governed=f"memgovctl jobserver -- {tool}")


def ninja(folder):
    """The peers would run the same commands as for make."""
    commands, largest = _write_sources(folder)
    builds = "".join(f"build {name}: run\n  line = {command}\n" for name, command in commands.items())
    (folder / "build.ninja").write_text(f"rule run\n  command = $line\n  description = $out\n{builds}")
    tool = f"ninja -k0 -C {folder}"
    scripts = {"tool": tool + " -j{count}", "governed": f"memgovctl jobserver -- {tool}"}
    return _load("ninja", [*commands.values()], largest, has_peers=False, **scripts)


def _text_jobs(folder, seen_as):
    """sort over 2 to 100 MiB of long lines, and xz -9 over 2 to 300 KiB. The largest is first."""
    rng, commands = random.Random(1), []
    block = "".join(rng.randbytes(256).hex() + "\n" for _ in range(2048))
    for mib in (100, 2, 10, 90):
        (folder / f"lines{mib}").write_text(block * mib)
        commands.append(f"sort {seen_as}/lines{mib} >/dev/null")
    for kib in (2, 20, 300):
        (folder / f"text{kib}").write_bytes(rng.randbytes(kib << 10))
        commands.append(f"xz -9 -c {seen_as}/text{kib} >/dev/null")
    return commands


def mixed_batch(folder):
    loading = [f"python3 {folder}/load.py {file} >/dev/null" for file in batch.write_inputs(folder, [260, 10, 40, 220, 20])]
    text = _text_jobs(folder, folder)
    commands = _shuffled([*map(_job, loading + text)])
    governed = f"printf '%s\\n' {shlex.join(commands)} | memgovctl each --quiet --retry-oom 3 -- sh -c"
    return _load("Python, sort and xz", commands, [loading[0], text[0], text[-1]], governed=governed)


def containers(folder):
    root = make_root(folder / "root", "sort", "xz")
    podman = "podman --storage-driver=vfs --events-backend=none run --rm --network=none --oom-score-adj=0"
    podman += f" --cgroup-parent=burst.slice --env PATH=/usr/bin:/bin --rootfs {root}"
    # By their paths, or busybox's shell would run its own.
    text = [shutil.which(command.split()[0]) + command[command.index(" ") :] for command in _text_jobs(root / "tmp", "/tmp")]
    commands = _shuffled([f"{podman} sh -c {shlex.quote(_job(command))}" for command in text])
    settings = {"policy": (ROOT / "policies/containers.conf").read_text(), "service": {"slice": "system.slice"}}
    run("sh", "-c", f"{podman} true && systemctl stop burst.slice")
    return _load("containers", commands, [f"sort {root}/tmp/lines100 >/dev/null"], governed=burst.fixed(0, commands), **settings)


def parsers(folder):
    """Threads of one JVM, whose limit is its heap. No peer can govern those."""
    files = []
    for number, thousands in enumerate(_shuffled([18, 17, 16, 4, 4, 2, 2, 1, 1, 1])):
        files.append(folder / f"orders{number:02}.xml")
        orders = (f'<order id="{n}"><item>part {n * 7919 % 1000}</item><count>{n % 9}</count></order>\n' for n in range(thousands * 1000))
        files[-1].write_text(f"<orders>{''.join(orders)}</orders>")
    build = ROOT / os.environ["MEMGOV_BUILD"]
    java = f"java -Xmx{HEAP_MIB}m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp {build}/memgov.jar:{build}/tests Parse {{count}} {shlex.join(map(str, files))}"
    run("sh", "-c", java.format(count=1))
    policy = "[Pool parser]\nMax=100%\nReserve=1M\n[Governor]\nTrimInterval=1s\n"
    # With the whole limit for the largest, the safe count is one.
    return RealLoad("JVM parsers", files, 512, 512, CPUS, {}, java.format(count="permits"), java, policy, False)


LOADS = [make, ninja, mixed_batch, parsers, containers]
