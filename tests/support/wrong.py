"""Commands whose sizes are wrong or unknown, under one limit."""

from contextlib import contextmanager

from support import burst, systemd

RUN = "memgovctl run --quiet"
LATE_SIZES = [130, 160, 190] * 3
SLOW_DISK = {"IOReadIOPSMax": "/dev/vda 1500", "IOWriteIOPSMax": "/dev/vda 1500"}


def late_growers(rest, work):
    return [f"play take 30 rest {rest} take {size - 30} work {work}" for size in LATE_SIZES]


def run(guest, script, limit="600M", timeout=200, **settings):
    """As one service, which systemd stops at the first OOM kill."""
    return burst.run(guest, script, timeout, MemoryMax=limit, **settings)


@contextmanager
def slow_swap(mib):
    """By way of a loop device, so that SLOW_DISK counts requests once merged, as a disk does."""
    systemd.run("sh", "-c", "modprobe loop; test -e /dev/loop0 || mknod /dev/loop0 b 7 0")
    systemd.run("fallocate", "-l", f"{mib}M", "/var/tmp/swap")
    device = systemd.run("losetup", "--find", "--show", "--direct-io=on", "/var/tmp/swap").stdout.strip()
    systemd.run("sh", "-ec", f"mkswap {device}; swapon {device}")
    try:
        yield
    finally:
        systemd.run("sh", "-c", f"swapoff {device}; losetup -d {device}; rm /var/tmp/swap")


@contextmanager
def zram(mib):
    systemd.run("sh", "-ec", f"modprobe zram; echo {mib}M >/sys/block/zram0/disksize; mkswap /dev/zram0; swapon /dev/zram0")
    try:
        yield
    finally:
        systemd.run("sh", "-c", "swapoff /dev/zram0; echo 1 >/sys/block/zram0/reset")
