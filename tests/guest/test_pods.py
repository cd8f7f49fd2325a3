"""Pods whose cgroups are made by hand. tests/kubernetes has a real cluster."""

import json

import pytest

from support.history import history
from support.processes import stopped
from support.systemd import MIB
from support.waiting import wait_for

pytestmark = pytest.mark.debian(13)

ASKS = {"memgov.io/admit": "yes"}
AS_PID_1 = ["unshare", "--pid", "--fork"]


class Node:
    """What the kubelet and the API server would make."""

    def __init__(self, rig):
        self.rig = rig
        self.events = ""
        self.pods = {}
        rig.cgroup("kubepods")

    def pod(self, name, *command, probe=None, **labels):
        """Returns its first container."""
        uid = f"{len(self.rig.cgroups):036x}"
        metadata = {"uid": uid, "namespace": "etl", "name": name, "labels": labels}
        spec = {"containers": [{probe: {}} if probe else {}]}
        self.events += json.dumps({"type": "ADDED", "object": {"metadata": metadata, "spec": spec}})
        self.rig.ctl("follow-pods", input=self.events)
        self.pods[name] = self.rig.cgroup(f"kubepods/pod{uid}", memory_max="60M")
        return self.container(name, *command)

    def container(self, name, *command):
        path = f"kubepods/{self.pods[name].path.name}/{len(self.rig.cgroups):064x}"
        container = self.rig.cgroup(path, memory_max="60M")
        # As a runtime does: the child enters the cgroup before it executes anything.
        container.processes.append(self.rig.spawn(*command, preexec_fn=lambda: container.write("cgroup.procs", 0)))
        return container


def runs(cgroup):
    return cgroup.read("cgroup.procs") != ""


def test_only_pods_that_ask_and_have_no_probe_wait(rig):
    rig.start()
    node = Node(rig)
    first = node.pod("first", "sleep", "600", **ASKS)
    rig.wait_for_pool("job", 1, 0)
    others = [node.pod("plain", "sleep", "600"), node.pod("probed", "sleep", "600", probe="livenessProbe", **ASKS)]
    second = node.pod("second", "sleep", "600", **ASKS)
    wait_for(second.paused)
    assert rig.pool("job") == (1, 1) and all(map(runs, others))
    assert rig.call("GetStatus", cgroup="etl/second")["permits"][0]["reserved_bytes"] == 60 * MIB
    assert rig.ctl("metrics").stdout.count('name="etl/second",kind="cgroup"} 62914560') == 1
    first.empty()
    wait_for(lambda: runs(second))


def test_a_pod_without_probes_is_paused_when_policy_asks(rig):
    rig.start("[Group pods]\nMatch=rig/kubepods/pod*\nEnforce=pause\n")
    node = Node(rig)
    served = node.pod("served", "hog", "--hold=forever", "55", probe="readinessProbe")
    wait_for(lambda: served.current() > 55 * MIB)
    job = node.pod("job", "hog", "--rate=20", "55")
    wait_for(job.paused)
    served.empty()
    assert job.processes[0].wait(60) == 0 and rig.top.oom_kills() == 0


def test_a_pod_that_waits_takes_little_even_if_it_is_not_held_in_time(rig):
    rig.start()
    node = Node(rig)
    first = node.pod("first", "sleep", "600", **ASKS)
    rig.wait_for_pool("job", 1, 0)
    node.pod("second", "sleep", "600", **ASKS)
    pod = node.pods["second"]
    wait_for(lambda: pod.read("memory.high") != "max")
    with stopped(rig.process.pid):
        program = node.container("second", "play", "take", "55").processes[0]
        wait_for(lambda: pod.stall_seconds() > 0.5)
    assert pod.current() < 40 * MIB
    first.empty()
    assert program.wait(60) == 0


def test_a_pod_is_released_when_no_agent_follows_one_whose_container_was_killed(rig):
    node = Node(rig)
    agent = rig.cgroup("kubepods/agent")
    rig.launcher = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', agent.path]
    rig.start()
    node.pod("first", "sleep", "600", **ASKS)
    rig.wait_for_pool("job", 1, 0)
    second = node.pod("second", "sleep", "600", **ASKS)
    wait_for(second.paused)
    rig.stop()
    agent.empty()
    assert second.paused()
    wait_for(lambda: runs(second) and node.pods["second"].read("memory.high") == "max")


def test_a_pod_has_one_gate_and_the_result_of_its_containers(rig):
    rig.bpf = True
    rig.start()
    node = Node(rig)
    sandbox = node.pod("job", "choom", "-n", "-998", "--", *AS_PID_1, "sleep", "600")
    program = node.container("job", *AS_PID_1, "play", "take", "58", "rest", "1500ms")
    assert program.processes[0].wait(60) == 0
    sandbox.empty()
    node.pods["job"].remove()
    (run,) = wait_for(lambda: [run for run in history(rig) if run["kind"] == "pod"], interval=0.2)
    assert run["result"] == "success" and rig.log().count("Closed the gate of etl/job") == 1
