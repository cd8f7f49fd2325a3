"""Each allocation and system call of a grant and of a reload fails in turn. The sanitizers see leaks."""

from contextlib import suppress

from support.varlink import VarlinkError

LOST = (VarlinkError, EOFError, ConnectionError)


def test_a_grant_is_made_whole_or_not_at_all(daemon):
    daemon.start("[Pool parser]\nMax=1\n", faulty=True).admin().call("GetPlan")
    before = daemon.footprint()
    for number in daemon.each_failure():
        grant = None
        with daemon.public() as connection:
            with suppress(*LOST):
                grant = connection.call("Acquire", lane="x", name="job", learn=True)
            daemon.disarm()
            if grant:
                assert daemon.pool("parser") == (1, 0) and len(daemon.records("permits")) == 1
                assert grant["permit"] in (daemon.runtime / "records" / grant["fifo"]).read_text()
            else:
                daemon.wait_for_pool("parser", 0, 0)
        daemon.wait_for_pool("parser", 0, 0)
        daemon.wait_for_footprint(before)
    assert number > 50 and grant


def test_a_reload_is_applied_whole_or_not_at_all(daemon):
    policies = {
        2: "[Pool parser]\nMax=2\n",
        3: f"[Pool parser]\nMax=3\n[Pool new]\n[Group g]\nMatch={daemon.start(faulty=True).group()}\nWeight=3\n",
    }
    daemon.hold(lane="x")
    for number in daemon.each_failure():
        daemon.disarm()
        daemon.write_policy(policies[2])
        daemon.call("Reload")
        daemon.write_policy(policies[3])
        answer = None
        with daemon.admin() as admin:
            admin.call("GetPlan")
            daemon.arm(f"fail {number}")
            with suppress(*LOST):
                answer = admin.call("Reload")
        daemon.disarm()
        status = daemon.status()
        state = status["pools"][0]["max"], len(status["pools"]), max(g["weight"] for g in status["groups"])
        assert state == (3, 4, 3) or (answer is None and state == (2, 3, 1)), number
        assert daemon.pool("parser") == (1, 0)
    assert number > 100 and answer is not None
