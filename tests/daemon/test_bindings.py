"""The Python and Java bindings and their examples, against the real daemon."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap

from support.daemon import BUILD, ROOT
from support.waiting import wait_for

CLIENT = ROOT / "governor/client"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def python(daemon, *arguments):
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    env = dict(daemon.env, LD_LIBRARY_PATH=str(BUILD), PYTHONPATH=str(CLIENT / "bindings/python"))
    env.update(LD_PRELOAD=runtime, ASAN_OPTIONS="detect_leaks=0")
    return daemon.spawn(sys.executable, "-uB", *arguments, env=env, **PIPES)


def script(daemon, text):
    return python(daemon, "-c", "import errno, memgov\nclient = memgov.Client()\n" + textwrap.dedent(text))


def test_python_permits(daemon):
    client = script(
        daemon.start("[Pool parser]\nMax=1\n"),
        """
        with client.permit(lane="x", size=1000) as permit:
            permit.report_use(400)
            for options in ({"timeout": 0}, {"timeout": 0.3}, {"pool": "none"}, {"size": 1 << 60}):
                try:
                    with client.permit(**options):
                        pass
                except OSError as error:
                    print(errno.errorcode[error.errno], end=" ")
            input(f"{permit.reserved}\\n")
        input("released\\n")
        """,
    )
    assert client.stdout.readline() == "ETIMEDOUT ETIMEDOUT ENOENT EFBIG 1000\n"
    daemon.wait_for_pool("parser", 1, 0)
    assert daemon.status()["permits"][0]["used_bytes"] == 400
    print(file=client.stdin, flush=True)
    daemon.wait_for_pool("parser", 0, 0)
    assert client.communicate("\n")[0] == "released\n"


def test_a_grant_whose_fifo_has_no_reader_is_asked_for_again(daemon):
    """So it is for a moment while the daemon exits, which can close the FIFO before the connection."""
    client = script(
        daemon.start(),
        """
        for _ in range(2):
            with client.permit():
                input("held\\n")
        """,
    )
    assert client.stdout.readline() == "held\n"
    (fifo,) = (daemon.runtime / "public/permits").iterdir()
    fifo.unlink()
    os.mkfifo(fifo)
    print(file=client.stdin, flush=True)
    assert client.stdout.readline() == "held\n"
    daemon.wait_for_pool("parser", 1, 0)


def test_python_gate_heap_and_interrupt(daemon):
    client = script(
        daemon.start(),
        """
        print(client.gate_closed, client.trims)
        with client.heap() as heap:
            print(heap.report(96, 100), client.gate_closed, client.wait(0.3), client.trims)
            try:
                print("waiting")
                client.wait()
            except KeyboardInterrupt:
                print(heap.report(10, 100), client.wait())
        """,
    )
    lines = [client.stdout.readline() for _ in range(3)]
    assert lines == ["False 0\n", "True True False 1\n", "waiting\n"]
    client.send_signal(signal.SIGINT)
    assert client.communicate()[0] == "False True\n"


def test_a_waiter_outlasts_the_connect_timeout_but_not_a_daemon_that_hangs(daemon):
    daemon.start("[Pool parser]\nMax=1\n").hold()
    client = script(
        daemon,
        """
        for timeout in (7, None):
            try:
                with memgov.Client(connect_timeout=1).permit(timeout=timeout):
                    pass
            except OSError as error:
                print(errno.errorcode[error.errno])
        """,
    )
    assert client.stdout.readline() == "ETIMEDOUT\n"
    daemon.wait_for_pool("parser", 1, 1)
    daemon.process.send_signal(signal.SIGSTOP)
    assert client.stdout.readline() == "ENOTCONN\n"


def test_a_slot_whose_file_is_lost_does_not_read_open_for_good(daemon):
    client = script(
        daemon.start(),
        """
        import time
        print(client.gate_closed)
        while not client.gate_closed:
            time.sleep(0.05)
        """,
    )
    assert client.stdout.readline() == "False\n"
    daemon.kill()
    shutil.rmtree(daemon.runtime)
    daemon.start().close_gate()
    assert client.wait(60) == 0


def test_python_participant_joins_again_after_a_restart(daemon):
    client = script(
        daemon.start(),
        """
        with client.participant("buffer") as member:
            print(member.begin_work())
            member.flush_requested(None)
            member.acknowledge()
            input(f"{member.begin_work()}\\n")
        """,
    )
    assert client.stdout.readline() == "True\n"
    daemon.restart()
    wait_for(lambda: sum(group["participants"] for group in daemon.status()["groups"]))
    daemon.ctl("drain", daemon.group())
    assert client.communicate("\n")[0] == "False\n"
    daemon.ctl("drain", daemon.group())


def test_python_example(daemon, tmp_path):
    (tmp_path / "text").write_text("one two three\n")
    example = python(daemon.start(), CLIENT / "examples/count_words.py", *[tmp_path / "text"] * 5)
    assert example.communicate()[0] == f"3 {tmp_path}/text\n" * 5


JVM_POLICY = "[Governor]\nThrottleAt=50%\nResumeAt=35%\nTrimInterval=500ms\n"


def consumer(daemon, *arguments):
    command = ["java", "-Xmx48m", "-XX:+UseG1GC", "-cp", f"{BUILD}/memgov.jar:{BUILD}/examples"]
    return daemon.spawn(*command, "Consumer", "1000", *arguments, stdout=-1, stderr=subprocess.STDOUT)


def test_a_jvm_runs_out_of_heap_without_memgov(daemon):
    assert "OutOfMemoryError" in consumer(daemon).communicate(timeout=120)[0]


def test_a_jvm_pauses_and_completes_with_memgov(daemon):
    output = consumer(daemon.start(JVM_POLICY)).communicate(timeout=120)[0]
    assert output.startswith("finished after") and int(output.split()[2]) > 0, output


def test_a_jvm_reports_again_after_a_restart(daemon, tmp_path):
    source = tmp_path / "Idle.java"
    source.write_text(
        "class Idle { public static void main(String[] a) throws Exception {"
        " try (var m = io.memgov.Memgov.start(() -> {})) {"
        " System.out.println(m.isConnected()); System.in.read(); } System.in.read(); } }"
    )
    jvm = daemon.start().spawn("java", "-cp", BUILD / "memgov.jar", source, **PIPES)

    def reported():
        return any(limit["kind"] == "heap" for limit in daemon.status()["limits"])

    assert jvm.stdout.readline() == "true\n" and reported()
    daemon.restart()
    wait_for(reported)
    print(file=jvm.stdin, flush=True)
    wait_for(lambda: not reported())
