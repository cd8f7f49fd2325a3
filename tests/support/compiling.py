"""A C project whose files each take the compiler up to PEAK_MIB."""

from support.systemd import run

FILES = 12
PEAK_MIB = 28
LIMIT = {"MemoryMax": "150M", "MemorySwapMax": 0}

SOURCE = """
#define A(x) x x x x x x x x
const int table[] = { A(A(A(A(A(+1 +1 +1 +1 +1 +1 +1 +1))))) };
"""


def write_project(folder):
    for number in range(FILES):
        (folder / f"part{number}.c").write_text(SOURCE)
    (folder / "Makefile").write_text("CC = gcc\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n")
    # So that the compiler itself is in the page cache of some other cgroup.
    run("gcc", "-c", folder / "part0.c", "-o", "/dev/null")


def count_built(folder):
    return len(list(folder.glob("*.o")))
