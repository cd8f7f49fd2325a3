"""What admit, adopt and follow-pods do that needs no cgroup of their own."""

import json

import pytest

UID = "0a1b2c3d-0000-4000-8000-0123456789a"


def event(kind, number, **labels):
    metadata = {"uid": f"{UID}{number}", "namespace": "etl", "name": f"load-{number}", "labels": labels}
    return json.dumps({"type": kind, "object": {"metadata": metadata, "spec": {}}}) + "\n"


def test_admit_lets_work_start_when_there_is_no_daemon(daemon):
    assert "going ahead ungoverned: cannot reach memgovd" in daemon.ctl("admit").stderr


@pytest.mark.parametrize("name", ["", "a b", "../x", "a/b.service", "@.service", "x" * 250])
def test_adopt_refuses_what_is_no_name_of_a_unit(daemon, name):
    result = daemon.ctl("adopt", name, check=False)
    assert result.returncode == 2 and "is not the name of a unit" in result.stderr


def test_follow_pods_reads_a_pod_with_any_text_in_it(daemon):
    texts = {"key\0": "\0", "other": "\\u0000\\\0\"\U0001f600"}
    daemon.runtime.mkdir()
    daemon.ctl("follow-pods", input=event("ADDED", 1, **texts, **{"memgov.io/size": "1Mi"}) + event("ADDED", 2))
    pods = [json.loads((daemon.runtime / f"pods/{UID}{number}").read_text()) for number in (1, 2)]
    assert [pod["size_bytes"] for pod in pods] == [1 << 20, 0]


def test_follow_pods_keeps_a_file_for_each_pod_that_exists(daemon):
    def known():
        return sorted(path.name[-1] for path in (daemon.runtime / "pods").iterdir())

    daemon.runtime.mkdir()
    odd = event("ADDED", 3, **{"memgov.io/admit": "perhaps"})
    result = daemon.ctl("follow-pods", input=event("ADDED", 1) + event("ADDED", 2) + odd + event("DELETED", 2))
    assert known() == ["1", "3"] and "ignoring the value of memgov.io/admit on etl/load-3" in result.stderr

    refusal = json.dumps({"kind": "Status", "message": "pods is forbidden"}, indent=2)
    for text, cause in ((refusal, "pods is forbidden"), ('{"type":', "cannot follow"), (event("ADDED", "/.."), "no event")):
        result = daemon.ctl("follow-pods", input=text, check=False)
        assert result.returncode == 1 and cause in result.stderr
    daemon.ctl("follow-pods", input="")
    assert known() == ["1", "3"]
    daemon.ctl("follow-pods", input=event("ADDED", 3))
    assert known() == ["3"]
