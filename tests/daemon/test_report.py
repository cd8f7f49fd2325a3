"""The report's advice, its estimate, and its page in a browser."""

import os
import random
import re
import shutil
import subprocess
from html.parser import HTMLParser
from statistics import mean

import pytest

from support.daemon import PROGRAMS
from support.history import HOUR, MIB, add_runs, fill, finish, report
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
    advise(daemon, {"starved": [90]})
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


def advice_for(daemon, name):
    (job,) = report(daemon, name)["jobs"]
    return job["advised_bytes"] and job["advised_bytes"] // MIB, job["confidence"], job["findings"]


@pytest.mark.parametrize("result", ["failed", "killed", "oom-killed", "requeued", "unknown"])
def test_runs_that_were_cut_short_neither_lower_the_advice_nor_raise_its_confidence(daemon, result):
    add_runs(daemon.start().state, "import", [60] * 3)
    before = advice_for(daemon, "import")[:2]
    add_runs(daemon.state, "import", [2] * 160, result=result)
    assert advice_for(daemon, "import")[:2] == before and before[0] > 60


def test_the_advice_is_never_below_what_a_good_run_needed(daemon):
    advise(daemon.start(), {"monthly": [900] + [100] * 200})
    assert advice_for(daemon, "monthly")[0] > 900


@pytest.mark.parametrize("ending", [{"result": "oom-killed"}, {"result": "killed"}, {"oom_kills": 1}], ids=str)
def test_a_runaway_is_named_and_the_advice_comes_from_the_good_runs(daemon, ending):
    add_runs(daemon.start().state, "cron", [40] * 12)
    before = advice_for(daemon, "cron")
    add_runs(daemon.state, "cron", [830], **ending)
    after = advice_for(daemon, "cron")
    assert after[:2] == before[:2] and "runaway" in after[2]
    assert "ran away" in daemon.ctl("report", "--format=systemd", "cron").stdout


def test_a_leak_is_named_and_given_no_more_room(daemon):
    add_runs(daemon.start().state, "slow", range(100, 200, 10), result="unknown", ongoing=1)
    add_runs(daemon.state, "slow", [220], result="oom-killed")
    add_runs(daemon.state, "fast", [100] * 3, result="unknown", ongoing=1)
    add_runs(daemon.state, "fast", [140], result="oom-killed", leaked=1)
    for name, needed, killed in ("slow", 190, 220), ("fast", 100, 140):
        mib, confidence, findings = advice_for(daemon, name)
        assert needed < mib < killed and confidence == "low" and findings == ["oom-killed", "leaking"]
    assert "RestartAt=" in daemon.ctl("report", "--format=systemd", "slow").stdout


def test_a_job_with_no_good_run_gets_no_advice_unless_it_ran_for_long(daemon):
    add_runs(daemon.start().state, "doomed", [60] * 3, result="oom-killed")
    add_runs(daemon.state, "stopped", [60], result="killed", ran_usec=5 * HOUR)
    refusal = daemon.ctl("report", "--format=systemd", "doomed", check=False)
    assert refusal.returncode == 1 and "no good run" in refusal.stdout and "MemoryMax" not in refusal.stdout
    assert advice_for(daemon, "stopped")[0] > 60


def test_the_advice_is_no_more_than_the_job_could_be_given(daemon):
    add_runs(daemon.start().state, "large", [480], under=1, under_bytes=500 * MIB)
    host = next(limit["limit_bytes"] for limit in daemon.status()["limits"] if limit["kind"] == "host") // MIB
    add_runs(daemon.state, "huge", [host - 10])
    assert (advice_for(daemon, "large")[0], advice_for(daemon, "huge")[0]) == (500, host)


@pytest.mark.parametrize(
    "program, settings, advised",
    [
        ("java", {"UNUSED_OPTS": "-Xmx1g"}, "JAVA_TOOL_OPTIONS=-Xmx{mib}m"),
        ("node", {}, "NODE_OPTIONS=--max-old-space-size={mib}"),
        ("dotnet", {}, "DOTNET_GCHeapHardLimit=0x{size:X}"),
        ("java", {"JDK_JAVA_OPTIONS": "-Xmx1g"}, None),
        ("python3", {}, None),
    ],
)
def test_a_runtime_that_sizes_its_heap_from_its_limit_is_told_that_size(daemon, tmp_path, program, settings, advised):
    shutil.copy(PROGRAMS / "hog", tmp_path / program)
    command = daemon.start().spawn_ctl("run", "--name=app", tmp_path / program, "--hold=1s", "60", env=daemon.env | settings)
    assert command.wait(60) == 0
    (job,) = wait_for(lambda: report(daemon, "app")["jobs"])
    drop_in = daemon.ctl("report", "--format=systemd", "app").stdout
    if advised:
        assert job["peak_bytes"] < job["heap_bytes"] <= 0.75 * job["advised_bytes"]
        assert f"\nEnvironment={advised.format(mib=job['heap_bytes'] // MIB, size=job['heap_bytes'])}\n" in drop_in
    else:
        assert job["runtime"] is None and "Environment" not in drop_in


def test_the_report_opens_with_what_needs_acting_on(daemon):
    daemon.start()
    for name, mib in {"run-u4": 900, "memgovd": 800, "fine": 700, "idle": 10, "tight": 95, "lost": 20}.items():
        limit = {"idle": 500, "tight": 100}.get(name, 0)
        add_runs(daemon.state, name, [mib], limit_bytes=limit * MIB)
    add_runs(daemon.state, "lost", [25], result="oom-killed")
    text = daemon.ctl("report", "batch.slice").stdout
    assert re.findall(r"^(\S+) +unit ", text, re.M) == ["lost", "tight", "idle", "fine"] and "and 2 more" in text
    assert "memgovd" in daemon.ctl("report", "/batch.slice/memgovd.service").stdout


def test_a_container_is_given_options_and_no_drop_in(daemon):
    add_runs(daemon.start().state, "resize", [100], kind="container")
    text = daemon.ctl("report", "--format=systemd", "resize").stdout
    assert f"--memory {advice_for(daemon, 'resize')[0]}m" in text and "[Service]" not in text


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
