"""Whatever is found in the daemon's folders, it starts and works."""

import os
import shutil
import socket

import pytest


def make_socket(path):
    with socket.socket(socket.AF_UNIX) as unbound:
        unbound.bind(str(path.parent / "s"))
    (path.parent / "s").rename(path)


def make_full_directory(path):
    (path / "inner").mkdir(parents=True)
    (path / "inner/precious").write_text("not the daemon's")


INTRUDERS = {
    "directory": lambda path: path.mkdir(),
    "full directory": make_full_directory,
    "garbage": lambda path: path.write_bytes(bytes(range(255, -1, -1))),
    "fifo": os.mkfifo,
    "socket": make_socket,
    "link to itself": lambda path: path.symlink_to(path.name),
    "link to nothing": lambda path: path.symlink_to("nothing"),
}


def use(daemon):
    """Leaves a record of each kind that needs no cgroup of its own."""
    daemon.ctl("set", "Pool.parser.Max=7")
    daemon.hold()
    assert daemon.public().call("GetSlot")["slot"]
    daemon.ctl("run", "--name=job", "true")


@pytest.mark.parametrize("intruder", INTRUDERS)
def test_something_else_in_the_place_of_each_file_and_then_of_each_folder(daemon, intruder):
    def deepest(paths):
        return [path for path in paths if not any(path in other.parents for other in paths)]

    use(daemon.start())
    for places in ("files", "inner folders", "outer folders"):
        daemon.stop()
        found = [path for top in (daemon.runtime, daemon.state) for path in top.rglob("*") if ".damaged" not in str(path)]
        folders = [path for path in found if path.is_dir()]
        files = [path for path in found if path not in folders]
        chosen = {
            "files": files + [path.with_name(f".{path.name}.new") for path in files if path.parent.name != "reserve"],
            "inner folders": deepest(folders),
            "outer folders": [path for path in folders if path.parent in (daemon.runtime, daemon.state)],
        }[places]
        assert chosen
        for path in chosen:
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
            INTRUDERS[intruder](path)
        precious = len(list(daemon.folder.rglob("precious")))

        use(daemon.start())
        # A history that has been lost is the operator's to know of.
        assert all("history" in line.lower() for line in daemon.status()["degraded"]), places
        assert len(list(daemon.folder.rglob("precious"))) == precious
        held = daemon.pool("parser")
        assert daemon.restart().pool("parser") == held
