"""Builds for machines unlike this one: make test-portability. Warnings are errors."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.daemon import ROOT
from support.fetching import CACHE, from_conda_forge
from vm.rootfs import RootFs

OLDEST_GLIBC = (2, 28)
PROGRAMS = ["memgovd", "memgovctl", "libmemgov.so.1"]
LIBRARIES = [name for name in (ROOT / "tools/packages-build.txt").read_text().split() if name.startswith("lib")]


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def make(*arguments):
    subprocess.run(["make", "-sk", f"-j{os.cpu_count()}", "-C", ROOT, "CI=true", *map(str, arguments)], check=True)


@pytest.fixture(scope="module", autouse=True)
def generated():
    """The BPF programs are the same for every machine of this byte order."""
    make("generated")


def test_it_builds_with_the_oldest_glibc(tmp_path):
    prefix = from_conda_forge("sysroot", "sysroot_linux-64={}.{}".format(*OLDEST_GLIBC))
    sysroot = prefix / "x86_64-conda-linux-gnu/sysroot"
    # Everything but the C library is this machine's: the other libraries, and the kernel's headers.
    others = [name for name in LIBRARIES if name != "libc6-dev"] + ["linux-libc-dev"]
    for file in map(Path, output("dpkg", "--listfiles", *others).splitlines()):
        place = re.fullmatch(r"/usr/(include|lib)/(?:x86_64-linux-gnu/)?(.+\.(?:h|so))", str(file))
        if place and not (tmp_path / place[1] / place[2]).exists():
            (tmp_path / place[1] / place[2]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / place[1] / place[2]).symlink_to(file)
    for versioned in Path("/usr/lib/x86_64-linux-gnu").glob("libncursesw.so.*"):
        (tmp_path / "lib" / versioned.name).symlink_to(versioned)
    compiler = f"cc --sysroot={sysroot} -B{sysroot}/usr/lib64 -isystem {tmp_path}/include"
    flags = f"-L{sysroot}/lib64 -L{sysroot}/usr/lib64 -L{tmp_path}/lib -Wl,--allow-shlib-undefined"
    make(f"B={tmp_path}/build", f"CC={compiler}", f"LDFLAGS={flags}", "all")
    for program in PROGRAMS:
        needed = re.findall(r"GLIBC_(\d+)\.(\d+)", output("readelf", "--version-info", tmp_path / "build" / program))
        assert max((int(major), int(minor)) for major, minor in needed) <= OLDEST_GLIBC, program


def test_it_builds_for_arm64_and_passes_the_unit_tests_there(tmp_path):
    packages = [*LIBRARIES, "libcmocka-dev"]
    root = RootFs(CACHE / "arm64")
    stamp = root.folder / "stamp"
    if not stamp.exists() or stamp.read_text().split() != packages:
        root.folder.mkdir(parents=True, exist_ok=True)
        root.remove()
        root.extract(12, ",".join(packages), "arm64")
        stamp.write_text(" ".join(packages))
    libraries = f"{root.path}/usr/lib/aarch64-linux-gnu:{root.path}/lib/aarch64-linux-gnu"
    make(
        f"B={tmp_path}",
        f"CC=aarch64-linux-gnu-gcc --sysroot={root.path}",
        "AR=aarch64-linux-gnu-ar",
        f"PKG_CONFIG=PKG_CONFIG_LIBDIR={root.path}/usr/lib/aarch64-linux-gnu/pkgconfig pkg-config",
        f"LDFLAGS=-Wl,-rpath-link={libraries}",
        *["all", "static", "unit-programs"],
    )
    emulator = ["qemu-aarch64", "-L", root.path, "-E", f"LD_LIBRARY_PATH={libraries}"]
    assert output(*emulator, tmp_path / "memgovd", "--version").startswith("memgovd ")
    assert "is valid" in output("qemu-aarch64", tmp_path / "memgovctl-static", "check", ROOT / "policies/default.conf")
    programs = list(tmp_path.glob("tests/*/test-*"))
    assert programs
    for program in programs:
        output(*emulator, program, cwd=ROOT)


def test_the_rpm_packages_hold_the_programs():
    make("rpm")
    packages = {output("rpm", "-qp", "--queryformat=%{NAME}", file): file for file in ROOT.glob("build/rpm/*.rpm")}
    wanted = {
        "memgov": ["/usr/sbin/memgovd", "/usr/bin/memgovctl", "/usr/lib/systemd/system/memgovd.service"],
        "memgov-libs": ["/usr/lib64/libmemgov.so.1"],
        "memgov-devel": ["/usr/include/memgov.h", "/usr/lib64/pkgconfig/memgov.pc"],
        "python3-memgov": ["/site-packages/memgov/__init__.py"],
    }
    for name, files in wanted.items():
        listed = output("rpm", "-qlp", packages[name])
        assert all(f"{file}\n" in listed for file in files), listed
    assert "libmemgov.so.1()" in output("rpm", "-qp", "--provides", packages["memgov-libs"])
    version = re.search(r"VERSION := (\S+)", (ROOT / "Makefile").read_text())[1]
    assert output("rpm", "-qp", "--queryformat=%{VERSION}", packages["memgov"]) == version
