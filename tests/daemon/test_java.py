"""Permits from Java, and its heap under each collector."""

import subprocess

import pytest

from support.daemon import BUILD, ROOT
from support.fetching import from_conda_forge
from support.waiting import wait_for

MIB = 1 << 20
JAR = BUILD / "memgov.jar"


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    subprocess.run(["javac", "-cp", JAR, "-d", folder, ROOT / "tests/daemon/Driver.java"], check=True)
    return f"{JAR}:{folder}"


class Jvm:
    def __init__(self, daemon, classes, *options, java="java"):
        command = [java, "-Xmx128m", *options, "-cp", classes, "Driver"]
        self.process = daemon.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def hear(self):
        return self.process.stdout.readline().strip()

    def ask(self, line):
        self.tell(line)
        return self.hear()


@pytest.fixture
def jvm(daemon, classes):
    return Jvm(daemon.start("[Pool parser]\nMax=1\n"), classes)


def test_a_permit_is_waited_for_and_held_through_restarts(daemon, jvm):
    holder = daemon.hold()
    jvm.tell("wait 1000")
    daemon.wait_for_pool("parser", 1, 1)
    daemon.restart().wait_for_pool("parser", 1, 1)
    holder.fifo.close()
    assert jvm.hear() == "granted 1000"
    assert daemon.restart().pool("parser") == (1, 0)
    assert jvm.ask("use 400") == "ok"
    wait_for(lambda: daemon.status()["permits"][0]["used_bytes"] == 400)
    assert daemon.status()["permits"][0]["lane"] == 'a "\\ \u00e9'
    assert jvm.ask("release 0") == "ok"
    daemon.wait_for_pool("parser", 0, 0)
    assert jvm.ask("wait 2000") == "granted 2000"
    jvm.process.kill()
    daemon.wait_for_pool("parser", 0, 0)


def test_timeouts_interrupts_and_refusals_leave_nothing_behind(daemon, jvm):
    assert "TooLarge" in jvm.ask(f"wait {1 << 60}")
    assert "UnknownPool: none" in jvm.ask("try 0 none")
    daemon.hold()
    assert jvm.ask("try 0") == "false []"
    assert jvm.ask("try 1500").startswith("false [")
    daemon.wait_for_pool("parser", 1, 0)
    jvm.tell("wait 1")
    daemon.wait_for_pool("parser", 1, 1)
    assert jvm.ask("interrupt 0") == "java.lang.InterruptedException"
    daemon.wait_for_pool("parser", 1, 0)
    daemon.stop()
    assert "Exception" in jvm.ask("try 300")


def test_a_size_is_learned(jvm):
    for _ in range(10):
        reserved = int(jvm.ask("learn 0").removeprefix("granted "))
        assert jvm.ask(f"release {24 * MIB}") == "ok"
    assert 24 * MIB <= reserved < 28 * MIB


def test_the_example_parses_more_than_its_heap_holds(daemon, tmp_path):
    (tmp_path / "document").write_bytes(b"line\n" * MIB)
    daemon.start("[Pool parser]\nMax=100\n[Governor]\nTrimInterval=200ms\n")
    command = ["java", "-Xmx64m", "-XX:+UseG1GC", "-cp", f"{JAR}:{BUILD}/examples", "Parsers", *[tmp_path / "document"] * 24]
    output = daemon.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).communicate(timeout=120)[0]
    assert output.count(f"{MIB} lines") == 24, output


COLLECTORS = [(17, f"-XX:+Use{name}GC") for name in ("Serial", "Parallel", "G1", "Z", "Shenandoah")]
COLLECTORS += [(25, "-XX:+UseZGC"), (25, "-XX:+UseShenandoahGC -XX:ShenandoahGCMode=generational")]


@pytest.mark.parametrize("release, options", COLLECTORS)
def test_the_heap_reads_as_what_is_live_and_not_as_garbage(daemon, classes, release, options):
    java = "java" if release == 17 else from_conda_forge("openjdk", "openjdk=25") / "bin/java"
    jvm = Jvm(daemon.start(), classes, *options.split(), java=java)

    def heap():
        return next(limit for limit in daemon.status()["limits"] if limit["kind"] == "heap")

    def stays_between(low, high):
        """For a second on end, in which the garbage is about the size of the heap."""
        readings = []

        def steady():
            readings.append(heap()["usage_bytes"] // MIB)
            return len(readings) >= 20 and all(low <= reading <= high for reading in readings[-20:])

        wait_for(steady, readings, interval=0.05)

    assert jvm.ask("churn 0") == jvm.ask(f"live {24 * MIB}") == "ok"
    stays_between(20, 56)
    assert 80 * MIB <= heap()["limit_bytes"] <= 128 * MIB
    assert jvm.ask(f"live {72 * MIB}") == "ok"
    stays_between(64, 104)
