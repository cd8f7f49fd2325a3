"""The shipped manifests, on real Kubernetes. The agent's image is made of the guest's own files."""

import json
import urllib.request
from contextlib import suppress
from pathlib import Path

import yaml

from kubernetes import cluster
from kubernetes.cluster import kubectl, until
from support.daemon import ROOT
from support.guest import Guest
from support.roots import make_root

MANIFESTS = ROOT / "units/kubernetes"


def test_the_agent_governs_a_pod_and_follows_its_configmap(tmp_path):
    guest = Guest()
    try:
        check(guest, make_root(tmp_path / "root", "memgovd", "memgovctl"))
    except Exception:
        for unit in guest.units:
            print(f"== {unit}\n{unit.output()[-2500:]}")
        print(kubectl("describe", "pods", check=False).stdout[-3000:])
        raise


def check(guest, root):
    def status():
        with suppress(OSError, EOFError):
            return guest.status()

    cluster.start(guest)
    cluster.import_image(cluster.PAUSE, root, ["/bin/sleep", "1000000"])
    cluster.import_image("localhost/memgov:0.1.0", root, ["/usr/sbin/memgovd"])
    kubectl("apply", "--validate=strict", "-f", MANIFESTS / "memgov.yaml")
    kubectl("apply", "--validate=strict", "--dry-run=server", "-f", MANIFESTS / "example-pod.yaml")
    first = until(status, "the agent's pod")
    assert first["sensing"] == "bpf" and not first["degraded"] and not guest.daemon.running()
    assert any("no systemd" in note for note in first["notes"])

    pod = yaml.safe_load((MANIFESTS / "example-pod.yaml").read_text())
    pod["spec"]["hostNetwork"] = True
    kubectl("create", "-f", "-", input=json.dumps(pod))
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
        assert b'memgov_pool_wait_seconds_count{pool="job"} 4' in response.read()
    change = {"data": {"60-more.conf": "[Pool parser]\nMax=77\n"}}
    kubectl("patch", "configmap/memgov-policy", "--patch", json.dumps(change))
    until(lambda: status()["pools"][0]["max"] == 77, "the new policy")
