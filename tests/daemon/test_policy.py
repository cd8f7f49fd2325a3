"""Policy files, overrides and reloads."""

import json
import signal

import pytest

from support.daemon import ROOT
from support.waiting import wait_for


def setting(daemon, section, key):
    settings = json.loads(daemon.ctl("config", "--json").stdout)["settings"]
    found = next(s for s in settings if (s["section"], s["key"]) == (section, key))
    return found["value"], found["origin"].rsplit("/", 1)[-1]


def pool_max(daemon):
    return daemon.status()["pools"][0]["max"]


def test_an_override_falls_back_to_the_files_and_then_to_the_default(daemon):
    daemon.write_policy("[Pool parser]\nMax=5\nPerLane=2\n", "10-early.conf")
    daemon.start("[Pool parser]\nMax=7\n")
    assert setting(daemon, "Pool parser", "PerLane") == ("2", "10-early.conf:3")
    daemon.ctl("set", "pool.parser.max=9")
    assert setting(daemon.restart(), "Pool parser", "Max") == ("9", "override")
    daemon.ctl("unset", "Pool.parser.Max")
    assert setting(daemon, "Pool parser", "Max") == ("7", "50-test.conf:2")
    daemon.write_policy("")
    (daemon.config / "10-early.conf").unlink()
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: setting(daemon, "Pool parser", "Max") == ("50%", "built-in"))


def test_an_override_lapses(daemon):
    daemon.start("[Pool parser]\nMax=7\n").ctl("set", "--for", "1h", "Pool.parser.Max=9")
    assert "lapses in" in daemon.ctl("config").stdout
    daemon.ctl("set", "--for", "100ms", "Pool.parser.Max=9")
    wait_for(lambda: pool_max(daemon) == 7)


def test_overrides_apply_all_or_none(daemon):
    daemon.start("[Pool parser]\nMax=7\n")
    assert daemon.ctl("set", "Pool.parser.Max=9", "Governor.Mode=x", check=False).returncode == 1
    assert pool_max(daemon) == 7


def test_a_bad_file_is_named_and_the_old_policy_stays_even_through_a_restart(daemon):
    daemon.start("[Pool parser]\nMax=7\n").write_policy("[Pool parser]\nMax=8\nPerLame=2\n")
    message = daemon.ctl("reload", check=False).stderr
    assert "50-test.conf:3: unknown key 'PerLame'" in message and "nearest is PerLane" in message
    assert pool_max(daemon) == pool_max(daemon.restart()) == 7
    assert "50-test.conf:3" in daemon.status()["degraded"][0]
    daemon.write_policy("[Pool parser]\nMax=8\n")
    daemon.ctl("reload")
    assert pool_max(daemon) == 8 and not daemon.status()["degraded"]


def test_with_no_valid_policy_at_all_it_only_observes(daemon):
    daemon.start("nonsense").close_gate()
    assert "only observes" in daemon.status()["degraded"][0]
    assert daemon.public().call("GetState")["gate"] == "open"
    assert "only observes" in daemon.restart().status()["degraded"][0]


def test_reload_on_change_follows_a_swapped_link(daemon):
    for number in (3, 4):
        (daemon.folder / f"v{number}").mkdir()
        (daemon.folder / f"v{number}/policy").write_text(f"[Pool parser]\nMax={number}\n")
    (daemon.folder / "data").symlink_to("v3")
    (daemon.config / "60-mounted.conf").symlink_to("../data/policy")
    daemon.arguments = ["--reload-on-change"]
    assert pool_max(daemon.start()) == 3
    (daemon.folder / "next").symlink_to("v4")
    (daemon.folder / "next").rename(daemon.folder / "data")
    wait_for(lambda: pool_max(daemon) == 4)


CLEAN = "[Pool parser]\nMax=3\nReserve=512M\n"
FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "indented": "  [Pool parser]\n\tMax = 3\n    Reserve = 512 MiB",
    "letter case": "[pool parser]\nMAX=3\nreserve=512mb\n",
    "comments": "; note\n[Pool parser] # why\nMax=3 # three\n" + "#" * 3000 + "\nReserve=0.5G\n",
    "long lines": "[Pool parser]\nMax" + " " * 500 + ": 3 ; three\nReserve=" + " " * 500 + "512M\n",
}
FILES = {name: text.encode() for name, text in FORMS.items()}
for order in ("le", "be"):
    for name, start in {"plain": "", "marked": "\ufeff", "rare": "# \U0001f4be \ud800 \udc00\ud800\n"}.items():
        FILES[f"utf-16-{order}, {name}"] = (start + FORMS["crlf"] + "#\ud800").encode(f"utf-16-{order}", "surrogatepass")


@pytest.mark.parametrize("form", FILES)
def test_a_file_as_people_save_it_reads_like_a_clean_one(daemon, form):
    (daemon.config / "50-test.conf").write_bytes(FILES[form])
    assert daemon.start().hold().grant["reserved_bytes"] == 512 << 20
    assert pool_max(daemon) == 3


PROBLEMS = {
    "Max=1\n": ":1: 'Max' needs a heading",
    "[Govenor]\n": "nearest is Governor",
    "[Governor]\nWeight=2\n": "belongs in [Group NAME]",
    "[Governor]\nThrottleAt=95\n": ":2:",
    "[Governor]\nThrottleAt=100%\n": "ResumeAt=90%",
    "[Governor]\nThrottleAt=1G free\n": "both as shares",
    "[Pool parser]\nReserve=1,5G\n": ":2:",
    "[Governor]\nGuard=always\n": "yes, no or auto",
    "[Group g]\nMatch=a\nRestartAt=80\n": "a share below 100%",
    "[Group g]\nMatch=a\nRestartAt=100%\n": "a share below 100%",
    "[Group g]\nWeight=2\n": "has no Match=",
    "[Group g]\nMatch=a\nEnforce=pause nuke\n": ":3:",
    "[Group g]\nMatch=" + "a" * 5000: "longer than 4096",
    "[Group " + "n" * 100 + "]\nMatch=a\n": "longer than 63",
    "#" * (2 << 20): "1M",
}


@pytest.mark.parametrize("text", PROBLEMS, ids=range(len(PROBLEMS)))
def test_check_names_the_file_and_the_cause(daemon, text):
    daemon.write_policy(text)
    result = daemon.ctl("check", daemon.config, check=False)
    assert result.returncode == 1 and "50-test.conf" in result.stderr and PROBLEMS[text] in result.stderr


def test_check_lists_what_each_section_matches(daemon):
    daemon.write_policy("[Group top]\nMatch=/\n[Group none]\nMatch=no-such.slice\n")
    matches = json.loads(daemon.ctl("check", "--json", daemon.config).stdout)["matches"]
    assert (matches["top"], matches["none"]) == (["/"], [])
    assert daemon.ctl("check", "/no/such/file", check=False).returncode == 1


def test_check_warns_of_a_section_that_matches_nothing(daemon):
    daemon.write_policy("[Group top]\nMatch=/\nThrottleAt=99%\n[Group none]\nMatch=no-such.slice/*.service\n")
    (warning,) = json.loads(daemon.ctl("check", "--json", daemon.config).stdout)["warnings"]
    assert "50-test.conf:5: [Group none] matches no cgroup" in warning and "** crosses" in warning
    assert f"Warning: {warning}\n" in daemon.ctl("check", daemon.config).stdout


def test_the_annotated_default_is_the_built_in_policy(daemon):
    def values():
        return {(s["section"], s["key"], s["value"]) for s in daemon.call("GetConfig")["settings"]}

    (daemon.config / "00-base.conf").unlink()
    daemon.start()
    built_in = values()
    text = (ROOT / "policies/default.conf").read_text()
    daemon.write_policy(text)
    daemon.ctl("reload")
    assert values() == built_in
    keys = (ROOT / "governor/policy/keys.c").read_text().split('] = { "')[1:]
    assert len(keys) > 20 and all(key.split('"')[0] + "=" in text for key in keys)
