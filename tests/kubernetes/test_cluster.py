"""The shipped manifests, on real Kubernetes. The agent's image is the Containerfile's."""

import json
import os
import signal
import socket
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from kubernetes import cluster
from kubernetes.cluster import kubectl, until
from support.cgroups import Cgroup
from support.daemon import ROOT
from support.guest import Guest
from support.history import history
from support.roots import make_root
from support.systemd import Unit, systemctl
from support.waiting import wait_for

MANIFESTS = ROOT / "units/kubernetes"
# Room for two of the example Job's six pods, and not for three.
FOR_PODS_MIB = 1000


def test_the_agent_governs_pods_and_follows_its_configmap(tmp_path):
    guest = Guest()
    try:
        install(guest, make_root(tmp_path / "root"))
        check_a_job_that_has_only_a_label(guest)
        check_a_pod_that_asks(guest)
        check_the_metrics()
        check_the_configmap(guest)
        check_an_agent_that_does_not_come_back(guest)
    except Exception:
        for unit in guest.units:
            print(f"== {unit}\n{unit.output()[-2500:]}")
        print(kubectl("get", "events", "--all-namespaces", check=False).stdout[-3000:])
        for log in Path("/var/log/pods").glob("memgov_memgov-*/*/*.log"):
            print(f"== {log}\n{log.read_text()[-2500:]}")
        print(guest.ctl("status", check=False).stdout)
        raise


def agent_pid(guest):
    credentials = guest.admin().socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[:4], "little")


def install(guest, root):
    def status():
        with suppress(OSError, EOFError):
            return guest.status()

    cluster.start(guest, FOR_PODS_MIB)
    cluster.import_image(cluster.PAUSE, root, ["/bin/sleep", "1000000"])
    cluster.import_image("docker.io/library/busybox:1", root, [])
    kubectl("apply", "--validate=strict", "--kustomize", MANIFESTS)
    first = until(status, "the agent's pod")
    assert first["sensing"] == "bpf" and not first["degraded"] and not guest.daemon.running()
    assert any("no systemd" in note for note in first["notes"])
    until(lambda: 'name="memgov/memgov-' in guest.ctl("metrics").stdout, "the agent to learn its own name")
    assert Path(f"/proc/{agent_pid(guest)}/oom_score_adj").read_text() == "-997\n"


def check_a_pod_that_asks(guest):
    # A pod has its permit until a little after it has succeeded, and that release is not this one's.
    until(lambda: guest.pool("job") == (0, 0), "the Job's permits to end")
    follower = guest.admin()
    follower.socket.settimeout(cluster.PATIENCE)
    follower.send("io.memgov.Monitor.Subscribe", more=True, permits=True)
    kubectl("create", "--validate=strict", "-f", MANIFESTS / "example-pod.yaml")
    holding = most = released = 0
    while released < 4:
        event = follower.receive()
        holding += {"granted": 1, "released": -1}.get(event["kind"], 0)
        most, released = max(most, holding), released + (event["kind"] == "released")
        assert event["kind"] != "oom-kill"
        assert event["kind"] != "granted" or "kubepods-burstable-pod" in event["cgroup"]
    assert most == 2
    until(lambda: "Succeeded" in kubectl("get", "pod/governed", "-ojsonpath={.status.phase}").stdout, "its end")
    assert next(Path("/var/log/pods").glob("*governed*/jobs/0.log")).read_text().count("finished") == 4


def check_the_metrics():
    address = kubectl("get", "pods", "-lapp.kubernetes.io/name=memgov", "-ojsonpath={.items[0].status.podIP}").stdout
    with urllib.request.urlopen(f"http://{address}:9477/metrics") as response:
        assert b'memgov_pool_wait_seconds_count{pool="job"} 10' in response.read()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((cluster.API_ADDRESS, 9477))


def check_a_job_that_has_only_a_label(guest):
    def pods():
        return json.loads(kubectl("get", "pods", "--namespace=etl", "--output=json").stdout)["items"]

    def waiter():
        return next((permit for permit in guest.status()["permits"] if not permit["granted"]), None)

    def results():
        return [run["result"] for run in history(guest) if run["kind"] == "pod" and run["result"]]

    def all_ended():
        statuses = [pod["status"] for pod in pods()]
        for status in statuses:
            assert status["phase"] != "Failed", json.dumps(status, indent=1)
        return [status["phase"] for status in statuses] == ["Succeeded"] * 6

    kubectl("create", "namespace", "etl")
    kubectl("label", "namespace", "etl", "pod-security.kubernetes.io/enforce=baseline")
    kubectl("create", "--validate=strict", "--namespace=etl", "-f", MANIFESTS / "example-job.yaml")
    name = until(waiter, "a pod that waits")["cgroup_name"]
    assert name.startswith("etl/convert-") and guest.ctl("status", name).returncode == 0
    print(guest.ctl("status").stdout)
    until(all_ended, "the Job's end")
    assert not any(pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods())
    assert Unit("kubepods.slice", "/kubepods.slice").oom_kills() == 0
    assert "Evict" not in kubectl("get", "events", "--all-namespaces").stdout
    until(lambda: len(results()) == 6, "the pods' results")
    assert results() == ["success"] * 6


def check_the_configmap(guest):
    change = {"data": {"70-more.conf": "[Pool parser]\nMax=77\n[Group held]\nMatch=held.slice\nAdmit=yes\nMaxPermits=1\nSize=1M\n"}}
    kubectl("patch", "configmap/memgov-policy", "--patch", json.dumps(change))
    until(lambda: guest.status()["pools"][0]["max"] == 77, "the new policy")


def check_an_agent_that_does_not_come_back(guest):
    parent = Cgroup("/held.slice")
    first, second = Cgroup(f"{parent}/first.scope"), Cgroup(f"{parent}/second.scope")
    first.spawn("sleep", 600)
    until(lambda: guest.pool("job") == (1, 0), "a job")
    second.spawn("sleep", 600)
    until(second.paused, "one that waits")
    systemctl("stop", "kubelet")
    os.kill(agent_pid(guest), signal.SIGKILL)
    wait_for(lambda: not second.paused(), "its release")
