"""QEMU. A disk is booted once; every run then starts from that saved state and changes nothing."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from vm import GuestError, emulator
from vm.image import Image
from vm.tools import run, say

BOOT_SECONDS = 600
KERNEL_ARGUMENTS = [
    "console=ttyS0 loglevel=4 panic=-1 systemd.unit=agent.service systemd.show_status=error",
    # Work that a throwaway guest does not need, and that emulation makes slow.
    "mitigations=off nokaslr audit=0 init_on_alloc=0 cryptomgr.notests",
    # A busy host holds the guest's CPUs up, which is not a fault of its clocks.
    "no_timer_check tsc=reliable nowatchdog",
]


def has_kvm() -> bool:
    """Some virtual machines offer a /dev/kvm that hangs, so ask the CPU as well."""
    flags = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    return bool(flags) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def _processor(counted: bool) -> str:
    """A counted clock advances a nanosecond for each instruction, however busy this machine is."""
    if counted:
        return "-accel tcg,thread=single -icount shift=0 -rtc clock=vm -cpu qemu64,+rdrand"
    return "-accel kvm -cpu host" if has_kvm() else "-accel tcg,thread=multi -cpu qemu64,+rdrand"


def _hardware(image: Image) -> list[str]:
    cpu = _processor(image.profile.counted)
    return [
        *emulator.command(),
        *"-nodefaults -no-user-config -display none -nic none -no-reboot".split(),
        *f"-machine q35,sata=off,smm=off {cpu} -smp 2 -m {image.profile.memory_mib}".split(),
        *["-kernel", str(image.kernel), "-initrd", str(image.initrd)],
        *["-append", " ".join(KERNEL_ARGUMENTS)],
    ]


def _drive(path: Path, snapshot: bool = False) -> list[str]:
    name = str(path).replace(",", ",,")
    keep = "on" if snapshot else "off"
    return ["-drive", f"file={name},format=raw,if=virtio,cache=unsafe,snapshot={keep}"]


class Machine:
    """A running QEMU. Its three serial ports: the kernel's console, the job's, and control."""

    def __init__(self, command: list[str], console: Path, interactive: bool = False) -> None:
        self._console = console
        pairs = {name: socket.socketpair() for name in ("job", "control", "monitor")}
        for name, (_, theirs) in pairs.items():
            stdio = interactive and name == "job"
            backend = "stdio,signal=off" if stdio else f"socket,fd={theirs.fileno()}"
            command = [*command, "-chardev", f"{backend},id={name}"]
        command += ["-serial", f"file:{console}", "-serial", "chardev:job"]
        command += ["-serial", "chardev:control", "-mon", "monitor,mode=control"]
        self._process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "TERM", *command],
            stdin=None if interactive else subprocess.DEVNULL,
            pass_fds=[theirs.fileno() for _, theirs in pairs.values()],
        )
        for _, theirs in pairs.values():
            theirs.close()
        self._job, self._control, self._monitor = (ours for ours, _ in pairs.values())
        self._replies = self._monitor.makefile()
        self._relay = threading.Thread(target=self._relay_output)
        self._relay.start()

    def close(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self._monitor.sendall(b'{"execute": "quit"}')
            self._process.wait(10)
        self._process.kill()
        self._process.wait()
        self._relay.join()
        self._replies.close()
        for channel in (self._job, self._control, self._monitor):
            channel.close()

    def ask(self, command: str, **arguments: Any) -> Any:
        """One call of QEMU's machine protocol."""
        self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        for reply in map(json.loads, self._replies):
            if "error" in reply:
                raise GuestError(f"QEMU refused {command}: {reply['error']['desc']}")
            if "return" in reply:
                return reply["return"]
        raise self._failure("QEMU stopped")

    def migrate(self, command: str, uri: str) -> None:
        self.ask(command, uri=uri)
        while (status := self.ask("query-migrate").get("status")) != "completed":
            if status == "failed":
                raise self._failure("the guest's state could not be copied")
            time.sleep(0.02)

    def tell_agent(self, line: str) -> None:
        self._control.sendall(f"{line}\n".encode())

    def hear_agent(self, timeout: float | None) -> str:
        self._control.settimeout(timeout)
        try:
            with self._control.makefile() as lines:
                line = lines.readline()
        except TimeoutError:
            raise self._failure(f"timed out after {timeout:.0f} s") from None
        if not line:
            raise self._failure("the guest stopped")
        return line.strip()

    def _relay_output(self) -> None:
        with open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as output:
            try:
                while chunk := self._job.recv(65536):
                    output.write(chunk)
            except OSError:
                self._process.terminate()

    def _failure(self, reason: str) -> GuestError:
        text = self._console.read_text(errors="replace") if self._console.exists() else ""
        return GuestError("\n".join([f"{reason}; the console ends:", *text.splitlines()[-15:]]))


@contextmanager
def _started(command: list[str], console: Path, interactive: bool = False) -> Iterator[Machine]:
    with closing(Machine(command, console, interactive)) as machine:
        machine.ask("qmp_capabilities")
        yield machine


def _boot_and_save(image: Image, job_disk: Path, state: Path, console: Path) -> None:
    started = time.monotonic()
    partial = state.with_suffix(".partial")
    with _started([*_hardware(image), *_drive(image.disk), *_drive(job_disk)], console) as machine:
        machine.hear_agent(BOOT_SECONDS)
        machine.ask("stop")
        machine.ask("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
        machine.migrate("migrate", f"exec:cat >{shlex.quote(str(partial))}")
    partial.rename(state)
    say(f"booted {image.profile} in {time.monotonic() - started:.0f} s and saved its state")


def run_job(
    image: Image, job_disk: Path, console: Path, timeout: float | None, interactive: bool
) -> int:
    """Returns the job's exit status. The caller must hold the machine's turn."""
    image.adopt_new_disk()
    state = image.state(shlex.join([run(*emulator.command(), "--version"), *_hardware(image)]))
    if not state.exists():
        _boot_and_save(image, job_disk, state, console)
    drives = [*_drive(image.disk, snapshot=True), *_drive(job_disk)]
    command = [*_hardware(image), *drives, "-S", "-incoming", "defer"]
    with _started(command, console, interactive) as machine:
        machine.migrate("migrate-incoming", f"exec:cat {shlex.quote(str(state))}")
        machine.ask("cont")
        machine.tell_agent(f"{time.time():.3f}")
        return int(machine.hear_agent(timeout))
