"""Real programs over inputs of very different sizes, in which no job's size is known."""

import json

from support.systemd import run

LIMIT_MIB = 200
# Thousands of records. Python needs about 0.5 MiB for each thousand.
RECORDS = [20, 240, 10, 40, 300, 10, 20, 200, 10, 60, 280, 20]

LOAD = """
import json, sys
with open(sys.argv[1]) as file:
    records = json.load(file)
print("done", sum(record["amount"] for record in records))
"""


def write_inputs(folder, counts=RECORDS):
    """Writes load.py, and JSON files that have a record on each line."""
    records = ({"id": n, "name": f"item {n * 7919 % 1000}", "amount": n * 0.25, "tags": [n]} for n in range(1000))
    thousand = ",\n".join(map(json.dumps, records))
    files = [folder / f"day{number:02}.json" for number in range(len(counts))]
    for file, count in zip(files, counts):
        file.write_text("[" + ",\n".join([thousand] * count) + "]\n")
    (folder / "load.py").write_text(LOAD)
    # So that Python itself is in the page cache of some other cgroup.
    run("python3", folder / "load.py", files[0])
    return files
