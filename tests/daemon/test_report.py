"""The report's advice, its estimate, and its page in a browser."""

import os
import random
import re
import subprocess
from html.parser import HTMLParser
from statistics import mean

import pytest

from support.history import MIB, fill, finish, report
from support.waiting import wait_for

SPREADS = {
    "normal": lambda rng: rng.gauss(1, 0.08),
    "uniform": lambda rng: rng.uniform(0.8, 1.2),
    "log-normal": lambda rng: rng.lognormvariate(0, 0.08),
    "two inputs": lambda rng: rng.gauss(rng.choice([0.9, 1.1]), 0.03),
    "steady": lambda rng: rng.gauss(1, 0.01),
}


def advise(daemon, peaks, **asked):
    workload = daemon.public()
    for name, sizes in peaks.items():
        for mib in sizes:
            finish(workload, name, int(mib * MIB), **asked)
    return {job["name"]: job for job in report(daemon)["jobs"]}


@pytest.mark.parametrize("runs", [20, 100])
def test_the_advice_holds_99_runs_in_100_with_at_most_a_quarter_of_slack(daemon, runs):
    rng = random.Random(runs)
    jobs = {f"{kind} {n}": (kind, rng.uniform(100, 2000)) for kind in SPREADS for n in range(300 // runs)}

    def sizes(name, count):
        return [jobs[name][1] * SPREADS[jobs[name][0]](rng) for _ in range(count)]

    advice = advise(daemon.start(), {name: sizes(name, runs) for name in jobs})
    shares = [mib * MIB / advice[name]["advised_bytes"] for name in jobs for mib in sizes(name, 1000)]
    held, slack = mean(share <= 1 for share in shares), 1 - mean(shares)
    print(f"after {runs} runs: held {held:.2%}, slack {slack:.1%}")
    assert held >= 0.99 and slack <= 0.25


def test_each_finding_is_made_of_the_job_that_has_it(daemon):
    daemon.start()
    advise(daemon, {"padded": [20] * 3}, bytes=400 * MIB)
    advise(daemon, {"starved": [100]}, result="oom-killed")
    jobs = advise(daemon, {"steady": [100, 104, 98, 101] * 15, "leaky": range(100, 200, 10), "once": [100]})
    assert {name: jobs[name]["findings"] for name in ("padded", "starved", "steady", "leaky", "once")} == {
        "padded": ["size-too-high"], "starved": ["oom-killed"], "steady": [], "leaky": ["growing"], "once": [],
    }  # fmt: skip
    steady = jobs["steady"]
    assert (steady["runs"], steady["median_bytes"], steady["peak_bytes"]) == (60, 100.5 * MIB, 104 * MIB)
    assert [jobs[name]["confidence"] for name in ("steady", "once", "leaky")] == ["high", "low", "low"]
    assert jobs["starved"]["advised_bytes"] >= 150 * MIB and jobs["leaky"]["advised_bytes"] >= 290 * MIB
    assert re.search(r"leaky +command +10 +145M +190M +\d+M +low +grows by 10M a run", daemon.ctl("report").stdout)


def test_advice_is_printed_for_systemd_and_for_kubernetes(daemon):
    fill(daemon.start().state, 60, ["import"])
    mib = report(daemon, "import")["jobs"][0]["advised_bytes"] // MIB
    drop_in = daemon.ctl("report", "--format=systemd", "import.service").stdout
    assert drop_in.endswith(f"systemctl edit import.service\n[Service]\nMemoryMax={mib}M\n")
    assert f"  limits:\n    memory: {mib}Mi\n" in daemon.ctl("report", "--format=Kubernetes", "import").stdout
    assert daemon.ctl("report", "--format=systemd", "nothing", check=False).returncode == 1
    assert daemon.ctl("report", "--format=xml", check=False).returncode == 2


def test_a_template_takes_its_instances_as_one_job(daemon):
    fill(daemon.start().state, 21, ["other", *(f"web@{n}" for n in range(20))])
    assert len(report(daemon, "web@*")["jobs"]) == 20
    assert [(job["name"], job["runs"]) for job in report(daemon, "web@.service")["jobs"]] == [("web@", 20)]
    assert "systemctl edit web@.service\n" in daemon.ctl("report", "--format=systemd", "web@").stdout


@pytest.mark.parametrize("share, overruns", [(0.6, 1), (0.3, 0)])
def test_it_estimates_whether_jobs_that_waited_would_have_passed_the_limit(daemon, share, overruns):
    first = daemon.start("[Pool job]\nMax=1\n").hold(pool="job", kind="command", name="pair")
    peak = int(share * min(limit["limit_bytes"] for limit in daemon.public().call("GetState")["limits"]))
    second = daemon.public()
    second.send("Acquire", pool="job", kind="command", name="pair")
    wait_for(lambda: any(p["age_usec"] > 150_000 for p in daemon.status()["permits"] if not p["granted"]))
    first.connection.call("Release", permit=first.grant["permit"], peak_bytes=peak)
    second.call("Release", permit=second.receive()["permit"], peak_bytes=peak)
    result = report(daemon, "pair")
    assert sum(limit["estimated_overruns"] for limit in result["limits"]) == overruns
    assert [(group["runs"], group["held"]) for group in result["groups"]] == [(2, 1)]
    assert ("Estimate: had 1 run not been held" in daemon.ctl("report", "pair").stdout) == bool(overruns)


class Page(HTMLParser):
    """The document as Chromium has built it."""

    def __init__(self, path, profile):
        super().__init__()
        self.elements, self.texts = [], []
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        options = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={profile}", *quiet]
        options += ["--no-sandbox"] * (os.geteuid() == 0)
        command = ["chromium", *options, "--dump-dom", path.as_uri()]
        self.feed(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def count(self, tag, name):
        return sum(found == tag and attributes.get("class") == name for found, attributes in self.elements)


@pytest.mark.parametrize("runs", [10, 10000])
def test_the_page_has_a_bar_for_each_run_and_keeps_names_as_text(daemon, tmp_path, runs):
    names = ["<img src=x>", "</title><b>&amp;'\"", "名前" * 20, *(f"job{n}" for n in range(runs // 100))]
    fill(daemon.start().state, runs, names)
    daemon.ctl("report", "--html", tmp_path / "report.html", "batch.slice")
    page = Page(tmp_path / "report.html", tmp_path / "profile")
    assert page.count("g", "run") == runs and page.count("path", "use") == 1 and page.count("rect", "waited") > 0
    assert set(names) <= set(page.texts)
    assert not {"img", "script", "link"} & {tag for tag, _ in page.elements}
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.elements)
    widths = [(float(a["x"]), float(a["width"]), float(a["height"])) for tag, a in page.elements if tag == "rect"]
    assert all(0 <= x < x + width <= 1100 and height > 0 for x, width, height in widths)


def test_a_page_that_cannot_be_written_is_an_error(daemon):
    assert "No such job has ended" in daemon.start().ctl("report", "--html=-", "nothing").stdout
    for path in ("/dev/full", "/no/such/folder/report.html"):
        assert f"cannot write {path}" in daemon.ctl("report", "--html", path, check=False).stderr
