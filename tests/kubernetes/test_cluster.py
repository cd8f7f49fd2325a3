"""The shipped manifests, on real Kubernetes. The agent's image is the Containerfile's."""

import json
import urllib.request
from contextlib import suppress
from pathlib import Path

from kubernetes import cluster
from kubernetes.cluster import kubectl, until
from support.daemon import ROOT
from support.guest import Guest
from support.roots import make_root
from support.systemd import Unit

MANIFESTS = ROOT / "units/kubernetes"
# Room for two of the example Job's six pods, and not for three.
FOR_PODS_MIB = 1000


def test_the_agent_governs_pods_and_follows_its_configmap(tmp_path):
    guest = Guest()
    try:
        install(guest, make_root(tmp_path / "root"))
        check_a_job_that_has_only_a_label(guest)
        check_a_pod_that_asks(guest)
        check_the_configmap(guest)
    except Exception:
        for unit in guest.units:
            print(f"== {unit}\n{unit.output()[-2500:]}")
        print(kubectl("get", "events", "--all-namespaces", check=False).stdout[-3000:])
        for log in Path("/var/log/pods").glob("memgov_memgov-*/*/*.log"):
            print(f"== {log}\n{log.read_text()[-2500:]}")
        print(guest.ctl("status", check=False).stdout)
        raise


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


def check_a_pod_that_asks(guest):
    kubectl("create", "--validate=strict", "-f", MANIFESTS / "example-pod.yaml")
    follower = guest.admin()
    follower.socket.settimeout(cluster.PATIENCE)
    follower.send("io.memgov.Monitor.Subscribe", more=True, permits=True)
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

    with urllib.request.urlopen("http://127.0.0.1:9477/metrics") as response:
        assert b'memgov_pool_wait_seconds_count{pool="job"} 10' in response.read()


def check_a_job_that_has_only_a_label(guest):
    def pods():
        return json.loads(kubectl("get", "pods", "--namespace=etl", "--output=json").stdout)["items"]

    def waiter():
        return next((permit for permit in guest.status()["permits"] if not permit["granted"]), None)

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


def check_the_configmap(guest):
    change = {"data": {"60-more.conf": "[Pool parser]\nMax=77\n"}}
    kubectl("patch", "configmap/memgov-policy", "--patch", json.dumps(change))
    until(lambda: guest.status()["pools"][0]["max"] == 77, "the new policy")
