"""Every public interface, as facts of one line each. `make interfaces` records the new ones."""

import json
import re
import subprocess
import tempfile

from support.daemon import BUILD, CTL, ROOT

RELEASED = ROOT / "tests/compat/interfaces.txt"


def _output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def _library():
    for line in _output("nm", "--dynamic", "--defined-only", BUILD / "libmemgov.so.1").splitlines():
        if " T " in line:
            yield f"symbol {line.split()[-1]}"
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "governor/client/include/memgov.h").read_text(), flags=re.S)
    for name, value in re.findall(r"#define (MEMGOV_\w+) +(\S+)", header):
        yield f"constant {name} {value}"
    for prototype in re.findall(r"^\w[^;(\n]*memgov_\w+\([^;]*\);", header, re.M):
        yield "function " + " ".join(re.sub(r" ?\w+([,)])", r"\1", prototype).split())


def _fields(text):
    return [" ".join(field.split()) for field in text.split(",") if field.strip()]


def _varlink():
    for path in (ROOT / "governor/wire").glob("io.*.varlink"):
        text = re.sub(r"#.*", "", path.read_text())
        for kind, name, first, second in re.findall(r"(type|method|error) (\w+) ?\((.*?)\)(?: -> \((.*?)\))?", text, re.S):
            prefix = f"{kind} {path.stem}.{name}"
            # A new parameter that callers must give is a break too.
            needed = [field.split(":")[0] for field in _fields(first) if kind == "method" and "?" not in field]
            yield f"{prefix}({' '.join(needed)})"
            yield from (f"{prefix} {field}" for field in _fields(first))
            yield from (f"{prefix} -> {field}" for field in _fields(second))


def _slot():
    names = ["sizeof(Slot)", "SLOT_MAGIC", "SLOT_OPEN", "SLOT_CLOSED", "SLOT_RETIRED", "SLOT_STALE_USEC"]
    for member in ("magic", "version", "gate", "trims", "heartbeat_usec"):
        names += [f"offsetof(Slot, {member})", f"sizeof(((Slot *)0)->{member})"]
    body = "".join(f'printf("slot %s %ld\\n", {json.dumps(name)}, (long){name});' for name in names)
    source = f'#include <stddef.h>\n#include <stdio.h>\n#include "wire/slot-layout.h"\nint main(void) {{ {body} }}'
    with tempfile.TemporaryDirectory() as folder:
        _output("cc", "-xc", "-", f"-I{ROOT}/governor", f"-o{folder}/slot", input=source)
        yield from _output(f"{folder}/slot").splitlines()


def _commands():
    helps = {name: [CTL, name] for name in re.findall(r"^  ([a-z-]+)  ", _output(CTL, "--help"), re.M)}
    for name, command in {**helps, "memgovd": [BUILD / "memgovd"]}.items():
        options = set(re.findall(r"--[a-z][a-z-]+", _output(*command, "--help").split("\nExample")[0]))
        yield from (f"command {name} {option}" for option in options | {"--help"})


def _names():
    for key in re.findall(r'\] = \{ "(\w+)", ', (ROOT / "governor/policy/keys.c").read_text()):
        yield f"key {key}"
    for name in set(re.findall(r"memgov_\w+", (ROOT / "docs/monitoring.md").read_text())):
        yield f"metric {name}"


def current():
    return {*_library(), *_varlink(), *_slot(), *_commands(), *_names()}


def released():
    return set(RELEASED.read_text().splitlines())


if __name__ == "__main__":
    RELEASED.write_text("".join(f"{fact}\n" for fact in sorted(released() | current())))
