"""Reading a daemon's history, and filling one faster than jobs can run."""

import json
import random
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

MIB = 1 << 20
SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
ADD_JOB = "INSERT OR IGNORE INTO jobs (name, kind, unit, uid, used) VALUES (?, ?, '', -1, ?)"


def now() -> int:
    return int(time.time() * SECOND)


def history(daemon: Any, *arguments: str, **options: Any) -> list[dict[str, Any]]:
    return list(json.loads(daemon.ctl("history", "--json", *arguments, **options).stdout)["jobs"])


def report(daemon: Any, *arguments: str, **options: Any) -> dict[str, Any]:
    return dict(json.loads(daemon.ctl("report", "--json", *arguments, **options).stdout))


def finish(connection: Any, name: str, peak_bytes: int, result: str = "success", **asked: Any) -> None:
    """One run of a command, as its wrapper would report it."""
    permit = connection.call("Acquire", name=name, pool="job", kind="command", **asked)["permit"]
    connection.call("Release", permit=permit, peak_bytes=peak_bytes, result=result)


def insert(state: Path, table: str, **row: Any) -> None:
    with closing(sqlite3.connect(state / "history.db")) as db, db:
        db.execute(f"INSERT INTO {table} ({','.join(row)}) VALUES ({','.join('?' * len(row))})", list(row.values()))


def add_runs(state: Path, name: str, mibs: Iterable[int], kind: str = "unit", **columns: Any) -> None:
    """Runs that end now, one after the other, in a file that a daemon has made."""
    with closing(sqlite3.connect(state / "history.db")) as db, db:
        path = f"/batch.slice/{name}.service"
        db.execute(ADD_JOB, (name, kind, now()))
        db.execute("INSERT OR IGNORE INTO paths (path, used) VALUES (?, ?)", (path, now()))
        ((job, cgroup),) = db.execute("SELECT jobs.id, paths.id FROM jobs, paths WHERE (jobs.name, path) = (?, ?)", (name, path))
    for mib in mibs:
        row = {"result": "success", "count": 1, "ran_usec": SECOND, **columns}
        insert(state, "runs", time=now(), job=job, grp=cgroup, cgroup=cgroup, peak_bytes=mib * MIB, **row)


def fill(state: Path, runs: int, names: list[str], span: int = 8 * HOUR, until: int = 0) -> None:
    """Adds seeded runs of services under a limit of 4G, to a file that a daemon has made."""
    rng, until = random.Random(1), until or now()
    start, step, limit = until - span, span // runs, 4096 * MIB
    with closing(sqlite3.connect(state / "history.db")) as db, db:
        paths = ["/batch.slice", *(f"/batch.slice/{name}.service" for name in names)]
        db.executemany("INSERT OR IGNORE INTO paths (path, used) VALUES (?, ?)", [(path, now()) for path in paths])
        db.executemany(ADD_JOB, [(name, "unit", now()) for name in names])
        path_ids = dict(db.execute("SELECT path, id FROM paths"))
        job_ids = dict(db.execute("SELECT name, id FROM jobs"))
        batch = path_ids["/batch.slice"]

        def run(number: int) -> tuple[Any, ...]:
            index = number % len(names)
            cgroup, ended = path_ids[paths[index + 1]], start + (number + 1) * step
            peak = int(rng.gauss(1, 0.08) * (100 + 37 * index % 900) * MIB)
            ran = rng.randint(step, 6 * step)
            waited = rng.randint(0, 3 * step) * (rng.random() < 0.3)
            paused = ran // 4 * (rng.random() < 0.1)
            pauses = json.dumps([[ended - 2 * paused, ended - paused]]) if paused else None
            result = rng.choices(["success", "failed", "oom-killed"], [980, 15, 5])[0]
            figures = (result, peak, 0, 0, waited, paused, ran, 1, batch, limit, cgroup, peak, 0, 0, pauses, 0, 0)
            return (ended, job_ids[names[index]], cgroup, *figures)

        def level(number: int) -> tuple[int, ...]:
            usage = int(rng.uniform(0.4, 0.95) * limit)
            return (start + number * (span // count), batch, limit, usage, SECOND * (usage > 0.9 * limit), usage)

        count = max(runs // 4, 10)
        db.executemany(f"INSERT OR IGNORE INTO runs VALUES ({','.join('?' * 20)})", map(run, range(runs)))
        db.executemany("INSERT OR IGNORE INTO levels VALUES (?, ?, ?, ?, ?, ?)", map(level, range(count)))
