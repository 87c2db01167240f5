# SPDX-License-Identifier: MIT
"""Private mount, pid and network namespaces for the calling process.

After enter(), the caller is root there (in a user namespace, if an ordinary user started
it) and sees the same pids and paths as everything that it starts. /run, ENGINES and the
account files are private, the build in $B4NS_BUILD (default build/) appears installed under
its prefix, and the user UID exists, with subordinate ids. When the caller ends, the kernel
ends every other process in the namespace.

    program("isolation/NAME")   a program built under tests/, where UID can run it
    fetched("docker", needs)    what tests/run unpacked in the build, where UID can read it
    installed("libexecdir")     a directory of the installation, by its Meson name
    staged("libexecdir")        the same, without what else is in the prefix
    instrumented()              whether the build is for tests/run --sanitize or --coverage
    compiler()                  the words for a C compiler whose programs can link its libb4ns
    with hidden(path): ...      an installed directory looks empty, or a program cannot be run
    with without_tun(): ...     there is no /dev/net/tun
    with guessing("outside"): ...   libb4ns makes every TCP socket early; with "inside", none
"""

import contextlib
import ctypes
import functools
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("B4NS_BUILD", SOURCE / "build")).resolve()
ROOT = Path("/run/lab")
PROGRAMS = ROOT / "programs"
DESTDIR = ROOT / "destdir"
# For container engines' files. They cannot be in /run, which engines replace with their own.
ENGINES = Path("/var/opt")
TUN = Path("/dev/net/tun")

# All within the 65,536 subordinate ids that an ordinary user has to give.
UID = GID = int(os.environ.get("B4NS_LAB_UID", "1000"))  # see tests/parallel.py
SUBID_START, SUBID_COUNT = 10000, 50000

ETC = {
    "passwd": f"root:x:0:0::/:/bin/sh\nlab:x:{UID}:{GID}::/:/bin/sh\n"
    "nobody:x:65534:65534::/:/bin/false\n",
    "group": f"root:x:0:\nlab:x:{GID}:\nnogroup:x:65534:\n",
    "subuid": f"lab:{SUBID_START}:{SUBID_COUNT}\n",
    "subgid": f"lab:{SUBID_START}:{SUBID_COUNT}\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "resolv.conf": "",
}

_INSIDE = "B4NS_LAB_INSIDE"
_PR_SET_PDEATHSIG = 1
libc = ctypes.CDLL(None, use_errno=True)


def enter():
    """Start this Python program again inside the sandbox, where the call returns."""
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if not os.environ.pop(_INSIDE, None):
        _restart_inside()
    _become_init()
    os.umask(0o022)
    _mount("-t", "tmpfs", "-o", "mode=755", "lab", "/run")
    PROGRAMS.mkdir(parents=True)
    _install()
    _replace_etc()
    _prepare_for_runtimes()
    _provide_tun()


def _restart_inside():
    if not (BUILD / "meson-info").is_dir():
        sys.exit(f"no build in {BUILD}: run tests/run, or set B4NS_BUILD")
    unshare = ["unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        unshare += ["--map-root-user", "--map-auto"]
        if subprocess.run([*unshare, "true"], check=False).returncode != 0:
            sys.exit("the lab needs user namespaces and ids in /etc/subuid and /etc/subgid")
    sys.stdout.flush()
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ[_INSIDE] = "1"
    os.execvp("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]])


def _become_init():
    """Leave pid 1 behind to reap orphans, and return in its child."""
    child = os.fork()
    if child == 0:
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child:
            os._exit(os.waitstatus_to_exitcode(status) & 0xFF)


def _mount(*args):
    subprocess.run(["mount", "--no-mtab", *args], check=True)


def _replace_etc():
    (ROOT / "etc").mkdir()
    for name, text in ETC.items():
        ours, theirs = ROOT / "etc" / name, Path("/etc", name).resolve()
        ours.write_text(text)
        if theirs.is_relative_to("/run"):  # where resolv.conf often points
            theirs.parent.mkdir(parents=True, exist_ok=True)
            theirs.touch()
        _mount("--bind", ours, theirs)


def _prepare_for_runtimes():
    _mount("-t", "tmpfs", "-o", "mode=755", "lab", ENGINES)
    # crun 1.8 refuses a hybrid cgroup layout even when told to leave cgroups alone.
    if not Path("/sys/fs/cgroup/cgroup.controllers").exists():
        _mount("-t", "tmpfs", "lab", "/sys/fs/cgroup")
        subprocess.run(
            ["unshare", "--cgroup", "mount", "-n", "-r", "-t", "cgroup2", "lab", "/sys/fs/cgroup"],
            check=True,
        )
    # Set-user-ID counts only if the file's owner is mapped, and the real root may not be.
    for tool in filter(None, map(shutil.which, ["newuidmap", "newgidmap"])):
        copy = shutil.copy(tool, ROOT)
        os.chmod(copy, 0o4755)
        _mount("--bind", copy, tool)


def _provide_tun():
    """b4ns, slirp4netns and pasta open it as UID. Only the real root can make a node."""
    is_usable = TUN.exists() and TUN.stat().st_mode & stat.S_IWOTH
    if is_usable or not TUN.parent.is_dir() or TUN.parent.stat().st_uid != 0:
        return
    _mount("-t", "tmpfs", "-o", "mode=755", "lab", TUN.parent)
    os.mknod(TUN, stat.S_IFCHR, os.makedev(10, 200))
    TUN.chmod(0o666)


@functools.cache
def option(name):
    """The value of one of the build's Meson options."""
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    return next(o["value"] for o in options if o["name"] == name)


def sanitized():
    return option("b_sanitize") != "none"


def covered():
    return "-fcoverage-mapping" in option("c_args")


def instrumented():
    return sanitized() or covered()


def compiler():
    sanitizers = ["-g", f"-fsanitize={option('b_sanitize')}"] if sanitized() else []
    return ["clang", *sanitizers, *option("c_link_args")] if instrumented() else ["cc"]


def installed(directory):
    """The directory that a Meson option such as "bindir" or "prefix" names."""
    return Path(option("prefix"), option(directory))


def staged(directory):
    return DESTDIR / installed(directory).relative_to("/")


def _install():
    """Lay the installation over its prefix, so that compiled-in paths hold."""
    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", DESTDIR]
    if (BUILD / "destdir").is_dir():  # in a virtual machine: see tests/kernels/vm.py
        shutil.copytree(BUILD / "destdir", DESTDIR, symlinks=True)
    else:
        subprocess.run(install, check=True)
    prefix = installed("prefix")
    _mount("-t", "overlay", "-o", f"lowerdir={DESTDIR}{prefix}:{prefix}", "lab", prefix)


@functools.cache
def program(name):
    """The path of a copy of BUILD/tests/NAME; UID may be unable to read the build."""
    copy = PROGRAMS / name
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(BUILD / "tests" / name, copy)
    copy.chmod(0o755)
    return str(copy)


@functools.cache
def fetched(name, needs):
    """A view of BUILD/NAME. If that is incomplete, skip the test and say what it needs."""
    if not (BUILD / name / "packages").exists():
        raise unittest.SkipTest(f"{name} was not fetched: that needs {needs}")
    _mount("--bind", "--mkdir", BUILD / name, ENGINES / name)
    return ENGINES / name


@contextlib.contextmanager
def hidden(path):
    """Make a directory look empty, or put the null device in place of a file."""
    how = ["-t", "tmpfs", "-o", "mode=755", "lab"] if os.path.isdir(path) else ["-B", os.devnull]
    _mount(*how, path)
    try:
        yield
    finally:
        subprocess.run(["umount", "--no-mtab", "--lazy", path], check=True)


def without_tun():
    return hidden(TUN.parent)


@contextlib.contextmanager
def guessing(guess):
    """Put a library with a fixed guess in place of the installed one: see fixed_guess.c."""
    library = (installed("libdir") / "libb4ns.so").resolve()
    _mount("--bind", program(f"harness/libguess-{guess}.so"), library)
    try:
        yield
    finally:
        subprocess.run(["umount", "--no-mtab", "--lazy", library], check=True)
