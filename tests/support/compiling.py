"""A C project whose files each take the compiler about 45 MiB."""

FILES = 12
LIMIT = {"MemoryMax": "200M", "MemorySwapMax": 0}

SOURCE = """
#define X4(x) x, x, x, x
#define X64(x) X4(X4(X4(x)))
const int table[] = { X64(X64(X4(X4(1)))) };
"""


def write_project(folder):
    for number in range(FILES):
        (folder / f"part{number}.c").write_text(SOURCE)
    (folder / "Makefile").write_text("CC = gcc\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n")


def count_built(folder):
    return len(list(folder.glob("*.o")))
