"""Machines on which the kernel's plain figures mislead."""

from pathlib import Path

import pytest

from support.cgroups import Cgroup
from support.systemd import MIB, run, swap
from support.waiting import wait_for

STALL = "[Governor]\nStallThrottleAt=40%\nStallResumeAt=10%\n"
HALF = "[Governor]\nThrottleAt=50%\nResumeAt=45%\n"
IN_CGROUP = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"']


def wait_for_gate(rig, cgroup, gate, timeout=60):
    wait_for(lambda: rig.limit(cgroup)["gate"] == gate, f"the gate of {cgroup} to be {gate}", timeout, 0.2)


def wait_for_stall(rig, cgroup, percent):
    wait_for(lambda: rig.limit(cgroup)["stall_ppm"] > percent * 10000, f"{cgroup} to stall", interval=0.5)


def reread(cgroup, mib):
    """Reads one file over and over. It is all holes, which are cached like any other page."""
    file = f"/var/tmp/cache-{cgroup.id()}"
    run("truncate", "-s", f"{mib}M", file)
    return cgroup.spawn("sh", "-c", f"while dd if={file} of=/dev/null bs=1M status=none; do :; done")


def test_a_cgroup_that_crawls_at_its_own_limit_closes_no_gate_above_it(rig):
    rig.start(STALL)
    slow = rig.cgroup("slow", memory_high="10M")
    slow.spawn("hog", 30)
    wait_for_stall(rig, slow, 45)
    assert rig.top.stall_seconds() > 2
    assert [rig.limit(above)["stall_ppm"] for above in ("/rig", "/")] == [0, 0]
    rig.ctl("run", "--memory=10M", "--max-wait=5", "true")


@pytest.mark.debian(13)
def test_nor_does_it_when_the_limit_above_is_full_of_cache(rig):
    rig.start(STALL)
    reader = rig.cgroup("reader").cache(120)
    run("truncate", "-s", "1T", "/var/tmp/cache-endless")
    reader.spawn("sh", "-c", "while dd of=/dev/null bs=1M count=4 status=none; do sleep 0.3; done </var/tmp/cache-endless")
    wait_for(lambda: rig.top.fields("memory.events.local")["max"])
    slow = rig.cgroup("slow", memory_high="10M")
    slow.spawn("hog", 30)
    wait_for_stall(rig, slow, 50)
    assert rig.limit("/rig")["stall_ppm"] < 300000 and rig.limit("/rig")["gate"] == "open"


@pytest.mark.debian(12)
def test_a_limit_answers_for_the_stall_that_it_causes_beside_one_that_crawls(rig):
    rig.start(STALL)
    rig.cgroup("slow", memory_high="10M").spawn("hog", 30)
    rig.top.write("memory.high", "40M")
    roomy = rig.cgroup("roomy", memory_max="90M")
    roomy.spawn("hog", 60)
    wait_for_stall(rig, "/rig", 20)
    assert rig.limit(roomy)["stall_ppm"] == 0


@pytest.mark.debian(12, 13)
def test_cache_that_is_read_again_without_end_is_in_use(rig):
    rig.start()
    job = rig.cgroup("job").hog(70)
    reader = reread(job, 50)
    wait_for_gate(rig, "/rig", "closed")
    assert rig.limit("/")["gate"] == "open"
    rig.ctl("set", "Governor.StuckAfter=2s")
    wait_for_gate(rig, "/rig", "open")
    assert reader.poll() is None


@pytest.mark.parametrize("bpf", [pytest.param(False, marks=pytest.mark.debian(12)), pytest.param(True, marks=pytest.mark.debian(13))])
def test_swap_is_room_only_where_it_can_be_used(rig, bpf):
    swappiness = Path("/proc/sys/vm/swappiness")
    rig.bpf = bpf
    rig.top.write("memory.swap.max", "max")
    with swap(128):
        rig.start(HALF)
        middle = rig.cgroup("middle")
        job = rig.cgroup("middle/job").hog(70)
        ways = [(job.path / "memory.swap.max", 0), (middle.path / "memory.swap.max", "8M"), (swappiness, 0)]
        ways += [(path, 0) for path in job.path.glob("memory.zswap.writeback")]
        for path, value in ways:
            wait_for_gate(rig, "/rig", "open")
            before = path.read_text()
            path.write_text(str(value))
            try:
                wait_for_gate(rig, "/rig", "closed", 10)
            finally:
                path.write_text(before)

        job.empty()
        job.write("memory.swap.max", 0)
        wait_for_gate(rig, "/rig", "open")
        job.hog(70)
        wait_for_gate(rig, "/rig", "closed", 10)


@pytest.mark.debian(12)
def test_what_zfs_can_give_back_is_free(rig, tmp_path):
    """The guest has no ZFS, so the daemon gets a /proc of links with that one file added."""
    arcstats = tmp_path / "proc/spl/kstat/zfs/arcstats"
    arcstats.parent.mkdir(parents=True)
    (tmp_path / "real").mkdir()
    for name in ("self", "sys", "meminfo", "vmstat", "pressure", "swaps"):
        (tmp_path / "proc" / name).symlink_to(tmp_path / "real" / name)
    script = f'mount --rbind /proc {tmp_path}/real && mount --bind {tmp_path}/proc /proc && exec "$@"'
    rig.launcher = ["unshare", "--mount", "sh", "-c", script, "sh"]
    rig.cgroup("stand-in").hog(90)
    before = rig.start().limit("/")["usage_bytes"]
    arcstats.write_text(f"9 1 0x01 147 39984 5 7\nname type data\nc_min 4 {10 * MIB}\nsize 4 {110 * MIB}\n")
    wait_for(lambda: 70 * MIB < before - rig.limit("/")["usage_bytes"] < 130 * MIB)


def test_in_a_cgroup_namespace_the_root_has_the_containers_limit(rig):
    script = 'umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'
    rig.bpf = True
    rig.launcher = [*IN_CGROUP, rig.top.path, "unshare", "--cgroup", "--mount", "sh", "-c", script, "sh"]
    rig.start(HALF)
    assert rig.limit("/")["limit_bytes"] == 100 * MIB and rig.limit("/")["gate"] == "open"
    assert any("cgroup namespace" in note for note in rig.status()["notes"]) and not rig.status()["degraded"]
    rig.top.hog(60)
    wait_for_gate(rig, "/", "closed")
    rig.top.write("memory.max", "200M")
    wait_for_gate(rig, "/", "open")


@pytest.mark.debian(13)
def test_health_warns_when_the_mounted_tree_is_not_the_namespaces(rig):
    rig.launcher = [*IN_CGROUP, rig.top.path, "unshare", "--cgroup"]
    assert "belongs to another cgroup namespace" in rig.start().ctl("health", check=False).stdout


@pytest.mark.debian(12, 13)
def test_the_kernels_events_arrive_after_inodes_have_been_evicted(rig):
    rig.start("[Group g]\nMatch=rig/*\n")
    job = rig.cgroup("job", memory_max="20M")
    sleeper = job.spawn("sleep", 600)
    wait_for(job.running)
    drain = rig.spawn_ctl("drain", job.cgroup)
    wait_for(lambda: any(group["draining"] for group in rig.status()["groups"]))
    Path("/proc/sys/vm/drop_caches").write_text("2")
    sleeper.kill()
    assert drain.wait(10) == 0


@pytest.mark.parametrize("hook", ["charges", "allocations"])
@pytest.mark.debian(12, 13)
def test_the_tripwire_counts_for_the_outermost_of_many_levels(rig, hook):
    """Nothing is charged in the root cgroup, so there the first hook fails its trial."""
    rig.bpf = True
    rig.launcher = [*IN_CGROUP, "/sys/fs/cgroup"] if hook == "allocations" else []
    deepest = rig.top
    for _ in range(40):
        deepest = Cgroup(f"{deepest}/d")
    status = rig.start(HALF + "CheckInterval=1d\n").status()
    assert status["sensing"] == "bpf"
    assert any("counts page allocations" in note for note in status["notes"]) == (hook == "allocations")
    rig.cgroups.append(deepest.hog(70))
    wait_for(lambda: "Closed the gate of /rig" in rig.log(), timeout=10)


