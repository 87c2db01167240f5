# SPDX-License-Identifier: MIT
"""Rootless containers, straight from crun or runc.

    c = lab.container("crun", argv, seccomp, **container_options)   seccomp may be None
    c.exec(argv), c.spawn(argv)                 run or start another process in it
    c.init_pid(), c.id                          and all that a Process has

Container options: uid (0; any other is a subordinate id), caps (names such as
"CAP_NET_ADMIN"; by default CAP_NET_BIND_SERVICE for uid 0), filter_flags (such as
"SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"), metadata (added to listenerMetadata),
annotations, env, nested, and edit, a function that may change the finished config.json.
With nested, the runtime itself runs in a user namespace, as under Podman or RootlessKit.
That is the default for runc, whose `exec` cannot otherwise take the notify descriptor.
A container sees /usr, /etc, lab.dir and the test programs. It has only loopback, unless
it is given a network: for that and for machine, see network.py.
"""

import json
from pathlib import Path

from . import sandbox
from .process import Process, Runner

_RUNTIMES = {"crun": ["crun", "--cgroup-manager=disabled"], "runc": ["runc", "--rootless=true"]}


class Container(Process, Runner):
    """The runtime's process, which passes on the output, signals and status of the first."""

    lab = machine = runtime = id = spec = None
    exec = Runner.run

    def spawn(self, argv, **options):
        spec = self.lab.unique("process")  # without one, crun falls back to uid 0
        spec.write_text(json.dumps(self.spec | {"args": [str(word) for word in argv]}))
        # crun reports a container as running while it is still too early to join it.
        command = Path(f"/proc/{self.init_pid()}/cmdline")
        self.until(lambda: not command.read_bytes().startswith(b"crun\0"), "the first exec")
        return self.machine.spawn([*self.runtime, "exec", "--process", spec, self.id], **options)

    def init_pid(self):
        def running():
            state = self.machine.run([*self.runtime, "state", self.id], check=False)
            return '"running"' in state.stdout and json.loads(state.stdout)["pid"]

        return self.until(running, "the container's start")

    def kill(self):
        if self.returncode is None:  # its processes are in a session of their own
            self.machine.spawn([*self.runtime, "kill", self.id, "KILL"]).wait()
        super().kill()


def make_config(lab, argv, nested, *, uid=0, caps=None, env=None, annotations=None):
    if caps is None:
        caps = ["CAP_NET_BIND_SERVICE"] if uid == 0 else []
    shared = ["/usr", "/etc", str(sandbox.PROGRAMS), str(lab.dir)]
    own, subordinate = (0, 1) if nested else (sandbox.UID, sandbox.SUBID_START)
    ids = [
        {"containerID": 0, "hostID": own, "size": 1},
        {"containerID": 1, "hostID": subordinate, "size": sandbox.SUBID_COUNT},
    ]
    sets = ["bounding", "effective", "permitted", "inheritable", "ambient"]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "annotations": annotations or {},
        "process": {
            "args": [str(word) for word in argv],
            "cwd": str(lab.dir),
            "env": [f"{name}={value}" for name, value in (lab.env | (env or {})).items()],
            "user": {"uid": uid, "gid": uid},
            "capabilities": dict.fromkeys(sets, caps),
            "noNewPrivileges": True,
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
            *(
                {"destination": d, "type": "bind", "source": d, "options": ["rbind"]}
                for d in shared
            ),
        ],
        "linux": {
            "namespaces": [{"type": t} for t in ["user", "mount", "pid", "network", "ipc", "uts"]],
            "uidMappings": ids,
            "gidMappings": ids,
        },
    }


def make_bundle(lab, config):
    bundle = lab.mkdir(lab.unique("container"))
    (bundle / "config.json").write_text(json.dumps(config))
    rootfs = lab.mkdir(bundle / "rootfs", 0o777)
    for name in "bin", "sbin", "lib", "lib64":
        (rootfs / name).symlink_to(f"usr/{name}")
    return bundle


def start_container(
    lab,
    runtime,
    argv,
    seccomp,
    *,
    filter_flags=(),
    metadata=None,
    nested=None,
    network=None,
    machine=None,
    edit=None,
    **options,
):
    machine = network.machine if network else machine or lab.host
    if nested is None:
        nested = runtime == "runc"
    config = make_config(lab, argv, nested, **options)
    if network:
        joined = {"type": "network", "path": f"/proc/{network.pid}/ns/net"}
        own = [{"type": t} for t in ["mount", "pid", "ipc", "uts"]]
        config["linux"] = {"namespaces": [*own, joined]}
    if seccomp:
        seccomp = config["linux"]["seccomp"] = dict(seccomp)
        if filter_flags:
            seccomp["flags"] = [*seccomp.get("flags", []), *filter_flags]
        if metadata:
            seccomp["listenerMetadata"] = f"{seccomp.get('listenerMetadata', '')} {metadata}"
    if edit:
        edit(config)

    bundle = make_bundle(lab, config)
    command = [*_RUNTIMES[runtime], "--root", machine.runtime_dir / runtime]
    if network or nested:
        command = [*(machine.engine if network else machine.user_namespace()), *command]
    # A user may have 200 keyrings, in all namespaces together.
    run = ["run", "--no-new-keyring", "--bundle", bundle, bundle.name]
    container = machine.spawn([*command, *run], kind=Container)
    container.lab, container.runtime, container.id = lab, command, bundle.name
    container.machine, container.spec = machine, config["process"]
    return container
