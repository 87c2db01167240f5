# SPDX-License-Identifier: MIT
"""Attempts on b4ns's own processes."""

import errno
import os
import socket
import struct

from harness.product import processes_of
from syscall_agent import (
    BYSTANDER,
    SyscallAgent,
    unix_sockaddr,
)

PR_SET_PTRACER = 0x59616D61


def read_proc_mem(agent, pid):
    return agent.call("openat", -1, f"/proc/{pid}/mem\0".encode(), os.O_RDONLY) >= 0


def read_memory(agent, pid):
    """Permission is checked first, so EFAULT for the address 0 means that it was given."""
    ours, theirs = struct.pack("PN", agent.put(b"x"), 1), struct.pack("PN", 0, 1)
    return agent.call("process_vm_readv", pid, ours, 1, theirs, 1, 0) == -errno.EFAULT


def open_proc_fd(agent, pid):
    paths = (f"/proc/{pid}/fd/{number}\0".encode() for number in range(16))
    return any(agent.call("openat", -1, path, os.O_PATH) >= 0 for path in paths)


def take_descriptor(agent, pid):
    pidfd = agent.must("pidfd_open", pid, 0)
    return any(agent.call("pidfd_getfd", pidfd, number, 0) >= 0 for number in range(16))


def _share_pids(config):
    config["linux"]["namespaces"].remove({"type": "pid"})
    config["mounts"][0] |= {"type": "bind", "source": "/proc", "options": ["rbind"]}


def attempt(env, how):
    """The container shares the host's pids. The control's target is a process of the same user."""
    agent = env.start(edit=_share_pids, caps=["CAP_SYS_PTRACE", "CAP_DAC_OVERRIDE"])
    env.disconnected()
    # A Unix bind beside a second thread may start a helper, which is then a target too.
    name = unix_sockaddr(env.lab.dir / "helper")
    assert agent.bind(agent.socket(socket.AF_UNIX), name, racer=BYSTANDER) == 0
    if env.confined:
        pids = processes_of(env.lab)
    else:
        other = SyscallAgent(env.lab, env.way.spawn)
        pids = [other.must("getpid")]
        other.call("prctl", PR_SET_PTRACER, -1)  # lifts Yama, where there is one
    for pid in pids:  # or a refusal could mean only that the container cannot see the process
        agent.must("openat", -1, f"/proc/{pid}/stat\0".encode(), os.O_RDONLY)
    return any(how(agent, pid) for pid in pids)
