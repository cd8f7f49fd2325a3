"""A one-node cluster in the guest. It has no kube-proxy, so the API server listens on its service's address."""

import hashlib
import io
import json
import subprocess
import tarfile
from pathlib import Path

from support.daemon import ROOT
from support.systemd import run
from support.waiting import wait_for

PROGRAMS = ROOT / "extra"
HOME = Path("/var/tmp/cluster")
CONFIG = HOME / "kubeconfig"
PAUSE = "localhost/pause:1"
PATIENCE = 600
IMPORT = ["ctr", "--namespace=k8s.io", "images", "import"]
API_ADDRESS = "10.0.0.1"
CONTROLLERS = "daemonset,job,serviceaccount,root-ca-cert-publisher"


def kubectl(*arguments, **options):
    return run(PROGRAMS / "kubectl", f"--kubeconfig={CONFIG}", *arguments, timeout=PATIENCE, **options)


def until(condition, what):
    print(f"waiting for {what}", flush=True)
    return wait_for(condition, what, PATIENCE, 3)


def import_image(name, root, entrypoint):
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.add(root, ".")
    layers = {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer.getvalue()).hexdigest()]}
    settings = {"Entrypoint": entrypoint, "Env": ["PATH=/usr/sbin:/usr/bin:/bin"]}
    files = {
        "layer.tar": layer.getvalue(),
        "config.json": json.dumps({"architecture": "amd64", "os": "linux", "config": settings, "rootfs": layers}).encode(),
        "manifest.json": json.dumps([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]).encode(),
    }
    with tarfile.open(HOME / "image.tar", "w") as archive:
        for member, data in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    run(*IMPORT, HOME / "image.tar", timeout=PATIENCE)


def total_mib():
    return int(Path("/proc/meminfo").read_text().split()[1]) // 1024


def write_network():
    (HOME / "cni").mkdir()
    plugin = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.1.0.0/24", "routes": [{"dst": f"{API_ADDRESS}/32"}]}}
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]}
    (HOME / "cni/pods.conflist").write_text(json.dumps(network))
    run("busybox", "ip", "address", "add", f"{API_ADDRESS}/32", "dev", "lo")


def write_configuration(for_pods_mib):
    HOME.mkdir()
    run("openssl", "ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", HOME / "accounts.key")
    (HOME / "tokens").write_text("test,admin,1,system:masters\n")
    cluster = {"server": f"https://{API_ADDRESS}", "insecure-skip-tls-verify": True}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": "test"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", "namespace": "memgov"}}],
        "current-context": "x",
    }
    CONFIG.write_text(json.dumps(kubeconfig))
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": "127.0.0.1",
        "cgroupDriver": "systemd",
        "syncFrequency": "10s",
        "configMapAndSecretChangeDetectionStrategy": "Get",
        "systemReserved": {"memory": f"{total_mib() - for_pods_mib}Mi"},
    }
    (HOME / "kubelet.json").write_text(json.dumps(kubelet))
    cri = 'plugins."io.containerd.grpc.v1.cri"'
    (HOME / "containerd.toml").write_text(
        f'version = 2\n[{cri}]\nsandbox_image = "{PAUSE}"\n'
        f'[{cri}.cni]\nbin_dir = "/usr/lib/cni"\nconf_dir = "{HOME}/cni"\n'
        f'[{cri}.containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n'
        f"[{cri}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n"
    )


def start(guest, for_pods_mib):
    write_configuration(for_pods_mib)
    write_network()
    key, client = HOME / "accounts.key", [f"--kubeconfig={CONFIG}", "--leader-elect=false", "--secure-port=0"]

    def launch(name, *arguments):
        guest.service(name, str(PROGRAMS / name), *arguments, Restart="on-failure")

    guest.service("runtime", "containerd", f"--config={HOME}/containerd.toml", Type="notify", Delegate="yes")
    # Each of the two takes minutes in an emulator.
    importing = subprocess.Popen([*IMPORT, PROGRAMS / "image.tar"], stdout=subprocess.DEVNULL)
    launch("etcd", "--data-dir=/dev/shm/etcd")
    launch(
        "kube-apiserver",
        *["--etcd-servers=http://127.0.0.1:2379", f"--cert-dir={HOME}", f"--token-auth-file={HOME}/tokens"],
        *[f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"],
        *["--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24", "--allow-privileged"],
        *[f"--bind-address={API_ADDRESS}", "--secure-port=443", "--advertise-address=10.0.1.1", "--endpoint-reconciler-type=none"],
        *["--authorization-mode=RBAC", "--disable-admission-plugins=TaintNodesByCondition"],
    )
    until(lambda: kubectl("get", "--raw=/readyz", check=False).returncode == 0, "kube-apiserver")
    launch("kube-controller-manager", *client, f"--controllers={CONTROLLERS}", f"--root-ca-file={HOME}/apiserver.crt")
    launch("kube-scheduler", *client)
    launch("kubelet", f"--kubeconfig={CONFIG}", f"--config={HOME}/kubelet.json", f"--node-ip={API_ADDRESS}")
    assert importing.wait(PATIENCE) == 0
