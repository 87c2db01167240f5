# SPDX-License-Identifier: MIT
"""Flags, and the failures that both programs report before they serve anything."""

import re
import shutil

import pytest
from harness import BUILD, hidden, installed, program, sandbox
from harness.observe import connector, only_message, python, try_connect

PROGRAMS = ["b4ns-run", "b4ns-supervisor"]
each_program = pytest.mark.parametrize("name", PROGRAMS)


def fails_to_start(lab, name, flags=(), wrapper=()):
    command, code = {"b4ns-run": (["touch", "ran"], 125), "b4ns-supervisor": ([], 1)}[name]
    process = lab.host.run([*wrapper, name, *flags, *command], check=False)
    assert process.returncode == code
    assert not (lab.dir / "ran").exists()
    assert not (lab.runtime_dir / "b4ns/supervisor.sock").exists()
    return process


def flags_in_page(page, line=".+"):
    lines = re.findall(line, (sandbox.SOURCE / f"man/{page}.scd").read_text(), re.MULTILINE)
    return set(re.findall(r"\*(--[\w-]+)\*", " ".join(lines)))


@each_program
def test_help_and_man_page_list_the_same_flags(lab, name):
    text = lab.host.run([name, "--help"]).stdout
    assert f"Examples:\n  {name} " in text
    policy, own = (
        set(re.findall(r"^ {2}(?:-\w,| {3}) (--[\w-]+)", part, re.MULTILINE))
        for part in text.split("\nFlags:\n")
    )
    assert own == flags_in_page(f"{name}.1") - {"--flag"}
    assert policy == flags_in_page("b4ns-policy.5", line=r"^\*-.*") - {"--flag"}


@each_program
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--bogus"], "unknown flag '--bogus'"),
        (["--pub=8080:80"], "unknown flag '--pub=8080:80'"),
        (["--pub"], "unknown flag '--pub'"),
        (["--verb"], "unknown flag '--verb'"),
        (["-x"], "unknown flag '-x'"),
        (["-p"], "--publish needs a value"),
        (["--ignore="], "--ignore needs a value"),
        (["-p", "http"], "--publish 'http'"),
        (["-p", "70000:80"], "1 to 65535"),
        (["--ignore", "10.0.0.0/33"], "prefix length"),
        (["--debug=maybe"], "--debug takes true or false, not 'maybe'"),
        (["--a\nb\x1b[2J\u009b"], r"'--a\x0ab\x1b[2J\x9b'"),
        (["--" + "x" * 100_000], "unknown flag '--xxx"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_flag(lab, name, flags, message):
    process = lab.host.run([name, *flags], check=False)
    assert (process.returncode, process.stdout) == (2, "")
    only_message(process, message, f"{name} --help")


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["b4ns-run"], "no command"),
        (["b4ns-run", "-p", "8080:80", "--"], "no command"),
        (["b4ns-supervisor", "extra"], "unexpected argument 'extra'"),
        (["b4ns-supervisor", "--print-profile", "base.json"], "--print-profile=BASE"),
        (["b4ns-supervisor", "--ready-fd=9"], "'9' is not the number of an open descriptor"),
        (["b4ns-supervisor", "--exit-fd=x"], "'x' is not the number of an open descriptor"),
        (["b4ns-supervisor", "--ready-fd=1", "--exit-fd=1"], "must differ"),
        (["b4ns-supervisor", "--socket=/" + "x" * 107], "give a shorter --socket"),
        (["env", "-u", "XDG_RUNTIME_DIR", "b4ns-supervisor"], "set XDG_RUNTIME_DIR"),
    ],
)
def test_bad_usage(lab, argv, message):
    process = lab.host.run(argv, check=False)
    assert process.returncode == 2
    only_message(process, message)


@pytest.mark.parametrize(
    ("flags", "published"),
    [
        (["-p", "8080:80"], True),
        (["-p8080:80"], True),
        (["-p=8080:80"], True),
        (["--publish", "8080:80"], True),
        (["--publish=8080:80"], True),
        (["-p", "8081:81", "-p", "8080:80"], True),
        (["-p8080:80", "--ignore-bind=False"], True),
        (["-p8080:80", "--ignore-bind=true"], False),
        (["-p8080:80", "--ignore-bind"], False),
    ],
    ids=str,
)
def test_spelling(lab, flags, published):
    server = python("s = socket.create_server(('', 80)); print('listening'); input()")
    lab.host.spawn(["b4ns-run", *flags, *server]).expect("listening")
    assert (8080 in lab.host.listeners()) == published


def test_flags_end_at_the_command(lab):
    assert lab.host.run(["b4ns-run", "echo", "-p", "--", "--help"]).stdout == "-p -- --help\n"


@each_program
def test_port_in_use(lab, name):
    holder = lab.host.socket()
    holder.bind(("", 8080))
    holder.listen()
    only_message(fails_to_start(lab, name, ["-p8080:80"]), "8080", "already in use")


@each_program
def test_privileged_host_port(lab, name):
    only_message(fails_to_start(lab, name, ["-p80:80"]), "ip_unprivileged_port_start=80")


@each_program
@pytest.mark.parametrize("feature", ["pidfd-getfd", "netns-cookie"])
def test_old_kernel(lab, name, feature):
    wrapper = [program("harness/without"), feature, "--"]
    only_message(fails_to_start(lab, name, wrapper=wrapper), "Linux 5.14")


@pytest.mark.parametrize("limit", ["max_user_namespaces", "max_net_namespaces"])
def test_namespaces_turned_off(lab, limit):
    """The limits belong to a user namespace, so the test makes one to set them in."""
    script = f'echo 0 >/proc/sys/user/{limit} && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "sh", "-c", script, "sh"]
    only_message(fails_to_start(lab, "b4ns-run", wrapper=wrapper), "turned off", f"user.{limit}")


def test_namespaces_not_permitted(lab):
    """A process with an unmapped uid gets the EPERM that a distribution's switch gives."""
    process = fails_to_start(lab, "b4ns-run", wrapper=["unshare", "--user"])
    only_message(process, "not permitted", "kernel.unprivileged_userns_clone")


def test_nesting(lab):
    process = fails_to_start(lab, "b4ns-run", wrapper=["b4ns-run", "--"])
    only_message(process, "already has a seccomp listener")


def copy_installation(to):
    shutil.copytree(f"{sandbox.DESTDIR}{installed('prefix')}", to, symlinks=True)
    return [to / installed("bindir").relative_to(installed("prefix")) / n for n in PROGRAMS]


def copy_build_tree(to):
    for part in "src", "tools":
        shutil.copytree(
            BUILD / part, to / part, symlinks=True, ignore=shutil.ignore_patterns("*.p")
        )
    return [to / "tools/b4ns-run", to / "src/supervisor/b4ns-supervisor"]


@pytest.mark.parametrize("copy", [copy_installation, copy_build_tree])
def test_programs_find_their_library_and_helper_anywhere(lab, copy):
    """Without process_vm_readv, only b4ns-memopen can reach another uid's memory."""
    tree = lab.dir / "tree"
    run, supervisor = copy(tree)
    lab.env |= {"LD_LIBRARY_PATH": None, "PATH": f"{run.parent}:{supervisor.parent}:/usr/bin"}
    for path in run, supervisor:
        assert f"=> {tree}/" in lab.host.run(["ldd", path]).stdout
    assert try_connect(lab.way("b4ns-run").spawn(connector(lab))) == "connected"

    way = lab.way("crun", without=["process-vm"], uid=33)
    with hidden(installed("libexecdir") / "b4ns"):
        assert try_connect(way.spawn(connector(lab))) == "connected"
        for helper in list(tree.rglob("b4ns-memopen")):
            helper.unlink()
        assert try_connect(way.spawn(connector(lab))) == "EPERM"
