"""Files as earlier releases stored them."""

import json
from pathlib import Path

from support.daemon import ROOT

V1 = ROOT / "tests/compat/v1"


def plant(daemon, kind, name, **changes):
    """A record counts only in the boot that wrote it."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip().replace("-", "")
    record = {**json.loads((V1 / f"{kind}.json").read_text()), "boot": boot, **changes}
    (daemon.runtime / "records" / name).write_text(json.dumps(record))
