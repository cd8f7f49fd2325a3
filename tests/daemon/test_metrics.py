"""Metrics, with a real Prometheus."""

import json
import re
import socket
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress

import pytest

from support.daemon import ROOT
from support.fetching import unpacked
from support.waiting import wait_for

NASTY = 'a"b\\c\n\x1b[31m'
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def get(port, path):
    with OPENER.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
        return response.read().decode()


def busy(daemon, policy=""):
    daemon.start("[Pool parser]\nMax=1\n" + policy).hold(lane=NASTY)
    daemon.public().send("Acquire", lane=NASTY)
    daemon.wait_for_pool("parser", 1, 1)
    return daemon


@pytest.fixture(scope="module")
def prometheus():
    return unpacked("prometheus") / "usr/bin"


def test_promtool_accepts_the_metrics_and_the_alerts_pass_their_tests(daemon, prometheus):
    heap = busy(daemon).close_gate()
    text = daemon.ctl("metrics").stdout
    subprocess.run([prometheus / "promtool", "check", "metrics"], input=text, text=True, check=True)
    subprocess.run([prometheus / "promtool", "test", "rules", ROOT / "tests/daemon/alerts.test.yml"], check=True)
    assert re.search(r'^memgov_gate_waiting_requests\{.*kind="heap"\} 1$', text, re.M)
    assert 'memgov_pool_wait_seconds_count{pool="parser"} 1' in text
    heap.close()
    wait_for(lambda: 'kind="heap"' not in daemon.ctl("metrics").stdout)


def test_every_metric_is_documented_and_every_one_that_is_used_exists(daemon):
    served = set(re.findall(r"^# TYPE (\w+)", daemon.start().ctl("metrics").stdout, re.M))
    used = "".join(path.read_text() for path in (ROOT / "units/prometheus").iterdir())
    assert set(re.findall(r"memgov_\w+", used.replace("_bucket", ""))) <= served
    assert set(re.findall(r"memgov_\w+", (ROOT / "docs/monitoring.md").read_text())) == served


def test_prometheus_scrapes_it_and_can_run_the_dashboards_queries(daemon, prometheus, tmp_path):
    port, own = free_port(), free_port()
    busy(daemon, f"[Governor]\nMetricsListen={port}\n")
    target = {"job_name": "memgov", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [target]}))
    options = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    daemon.spawn(prometheus / "prometheus", *options, f"--web.listen-address=127.0.0.1:{own}", stderr=subprocess.DEVNULL)

    def query(expression):
        return json.loads(get(own, "/api/v1/query?" + urllib.parse.urlencode({"query": expression})))["data"]["result"]

    def scraped():
        with suppress(OSError):
            return query("memgov_pool_oldest_wait_seconds")

    assert wait_for(scraped, interval=0.3)[0]["metric"]["lane"] == 'a"b\\c\\x0a\\x1b[31m'
    assert query("memgov_drained")[0]["metric"]["cgroup_id"].isdigit()
    panels = json.loads((ROOT / "units/prometheus/dashboard.json").read_text())["panels"]
    results = [query(t["expr"].replace("$instance", ".*")) for panel in panels for t in panel["targets"]]
    assert any(results)


def listening(port):
    table = [line.split() for line in open("/proc/net/tcp")]
    return [row[1].split(":")[0] for row in table if row[1].endswith(f":{port:04X}") and row[3] == "0A"]


def test_the_endpoint_is_off_until_asked_for_and_then_on_loopback(daemon):
    port = free_port()
    assert not listening(port) and "MetricsListen=off" in daemon.start().ctl("config").stdout
    with socket.create_server(("127.0.0.1", port)):
        daemon.ctl("set", f"Governor.MetricsListen={port}")
        assert "Cannot listen" in daemon.status()["degraded"][0]
    assert wait_for(lambda: listening(port)) == ["0100007F"]
    idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(12)]
    assert "memgov_info" in get(port, "/metrics")
    with pytest.raises(urllib.error.HTTPError):
        get(port, "/")
    daemon.ctl("unset", "Governor.MetricsListen")
    assert not listening(port)
    for connection in idle:
        connection.close()
