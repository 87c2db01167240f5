# SPDX-License-Identifier: MIT
"""Attempts on b4ns's own processes."""

import errno
import os
import socket
import struct

from harness.product import processes_of
from syscall_agent import (
    BYSTANDER,
    Puppet,
    unix_sockaddr,
)

PR_SET_PTRACER = 0x59616D61


def read_proc_mem(puppet, pid):
    return puppet.call("openat", -1, f"/proc/{pid}/mem\0".encode(), os.O_RDONLY) >= 0


def read_memory(puppet, pid):
    """Permission is checked first, so EFAULT for the address 0 means that it was given."""
    ours, theirs = struct.pack("PN", puppet.put(b"x"), 1), struct.pack("PN", 0, 1)
    return puppet.call("process_vm_readv", pid, ours, 1, theirs, 1, 0) == -errno.EFAULT


def open_proc_fd(puppet, pid):
    paths = (f"/proc/{pid}/fd/{number}\0".encode() for number in range(16))
    return any(puppet.call("openat", -1, path, os.O_PATH) >= 0 for path in paths)


def take_descriptor(puppet, pid):
    pidfd = puppet.must("pidfd_open", pid, 0)
    return any(puppet.call("pidfd_getfd", pidfd, number, 0) >= 0 for number in range(16))


def _share_pids(config):
    config["linux"]["namespaces"].remove({"type": "pid"})
    config["mounts"][0] |= {"type": "bind", "source": "/proc", "options": ["rbind"]}


def pry(scene, how):
    """The container shares the host's pids. The control pries on a process of the same user."""
    puppet = scene.start(edit=_share_pids, caps=["CAP_SYS_PTRACE", "CAP_DAC_OVERRIDE"])
    scene.disconnected()
    # A Unix bind beside a second thread may start a helper, which is then a target too.
    name = unix_sockaddr(scene.lab.dir / "helper")
    assert puppet.bind(puppet.socket(socket.AF_UNIX), name, rival=BYSTANDER) == 0
    if scene.confined:
        pids = processes_of(scene.lab)
    else:
        other = Puppet(scene.lab, scene.way.spawn)
        pids = [other.must("getpid")]
        other.call("prctl", PR_SET_PTRACER, -1)  # lifts Yama, where there is one
    return any(how(puppet, pid) for pid in pids)
