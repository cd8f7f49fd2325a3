"""make install, and what it installs for people to read."""

import os
import re
import shutil
import subprocess

import pytest

from support.daemon import BUILD, ROOT


def commands(daemon):
    return re.findall(r"^  ([a-z-]+)  ", daemon.ctl("--help").stdout, re.M)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_fresh_clone_installs_a_usable_library_and_uninstalls_it_all(daemon, tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "root/opt/memgov"
    subprocess.run(["git", "clone", "-q", f"file://{ROOT}", source], check=True)
    make = ["make", "-sj4", "-C", source, f"DESTDIR={tmp_path}/root", "PREFIX=/opt/memgov", "CFLAGS=-O0"]
    subprocess.run([*make, "install"], check=True, env=daemon.env)
    assert "ExecStart=/opt/memgov/sbin/memgovd" in (prefix / "lib/systemd/system/memgovd.service").read_text()
    env = dict(daemon.env, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig", PKG_CONFIG_SYSROOT_DIR=f"{tmp_path}/root")
    script = "cc source/governor/client/examples/ingester.c $(pkg-config --cflags --libs memgov) && ./a.out 8"
    env["LD_LIBRARY_PATH"] = f"{prefix}/lib"
    assert b"finished" in subprocess.check_output(script, shell=True, cwd=tmp_path, env=env)
    subprocess.run([*make, "uninstall"], check=True, env=daemon.env)
    assert not [path for path in prefix.rglob("*") if not path.is_dir()]


def test_every_command_has_help_with_an_example_and_is_in_the_manual_with_its_options(daemon):
    manual = (ROOT / "docs/man/memgovctl.1.scd").read_text()
    assert len(commands(daemon)) >= 24
    for command in commands(daemon):
        usage, examples = daemon.ctl(command, "--help").stdout.split("\nExample")
        assert "memgovctl" in examples and f"*{command}*" in manual
        assert all(option in manual for option in re.findall(r"--[a-z][a-z-]+", usage))


def test_the_manual_has_every_function_and_key():
    functions = re.findall(r"memgov_\w+", (ROOT / "governor/client/libmemgov.sym").read_text())
    assert set(functions) <= set(re.findall(r"memgov_\w+", (ROOT / "docs/man/libmemgov.3.scd").read_text().replace("\\_", "_")))
    keys = re.findall(r"^#?(\w+=)", (ROOT / "policies/default.conf").read_text(), re.M)
    assert all(key in (ROOT / "docs/man/memgov.conf.5.scd").read_text() for key in keys)


@pytest.mark.parametrize(
    "line, expected",
    [("dr", "drain"), ("run --re", "--retry-oom"), ("bypass of", "off"), ("set Pool.job.Ma", "Pool.job.Max=")],
)
def test_completion(daemon, line, expected):
    script = f". {ROOT}/units/memgovctl.bash; COMP_WORDS=(memgovctl {line}); COMP_CWORD={len(line.split())}"
    env = dict(daemon.start().env, PATH=f"{BUILD}:{os.environ['PATH']}")
    output = subprocess.check_output(["bash", "-c", script + '; _memgovctl; echo "${COMPREPLY[@]}"'], env=env)
    assert output.decode() == expected + "\n"


def test_the_daemonsets_policy_is_the_example():
    policy = (ROOT / "policies/kubernetes-node.conf").read_text()
    assert re.sub(r"(?m)^(?=.)", "    ", policy) in (ROOT / "units/kubernetes/memgov.yaml").read_text()


def test_no_package_that_the_tests_install_brings_a_service():
    """e2fsprogs is part of every Debian system."""
    lists = [ROOT / f"tools/packages-{name}.txt" for name in ("build", "test", "guest", "deb", "lint")]
    packages = {name for path in lists for name in path.read_text().split()} - {"e2fsprogs"}
    files = subprocess.run(["dpkg", "--listfiles", *packages], capture_output=True, text=True).stdout
    assert "/bin/make" in files and not re.findall(r"^.*/systemd/system/.*\.service$", files, re.M)


def test_on_another_distribution_deps_names_what_is_missing(tmp_path):
    for program in ("dirname", "cc", "clang", "make", "pkg-config"):
        (tmp_path / program).symlink_to(shutil.which(program))
    command = [tmp_path / "make", "-s", "-C", ROOT, "deps"]
    result = subprocess.run(command, env={"PATH": tmp_path, "PKG_CONFIG_LIBDIR": tmp_path}, capture_output=True, text=True)
    assert result.returncode != 0 and "the program scdoc" in result.stderr and "clang" not in result.stderr
    linked = re.findall(r"(?:\$\(call libs,|CTL_PACKAGES := )([a-z0-9 ]+)", (ROOT / "mk/daemon.mk").read_text() + (ROOT / "mk/ctl.mk").read_text())
    for library in " ".join(linked).split():
        assert f"files of {library}" in result.stderr and f"pkgconfig({library})" in (ROOT / "rpm/memgov.spec").read_text()
