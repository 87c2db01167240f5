# SPDX-License-Identifier: MIT
"""What the namespaces and the filter rule out: each message and remedy of the manual is real."""

import os
import shutil
import struct

import harness
from harness.observe import python

PAGE = harness.SOURCE / "docs/troubleshooting.md"
OTHER_ID = 7  # a supplementary group of the user's, and another user


def run(lab, way, script):
    return lab.way(way).run(["sh", "-ec", script], check=False, extra_groups=[OTHER_ID])


def check_symptom(lab, script, message):
    """It works natively, and under b4ns-run fails as the page says."""
    assert run(lab, "native", script).returncode == 0
    process = run(lab, "b4ns-run", script)
    assert process.returncode != 0
    assert message in process.stderr
    assert message in PAGE.read_text()


def check_remedy(lab, script, words):
    assert run(lab, "b4ns-run", script).returncode == 0
    assert words in PAGE.read_text()


def copy_as_root(lab, program, mode):
    os.chmod(shutil.copy(shutil.which(program), lab.dir), mode)


def test_fakeroot(lab):
    script = "touch FILE; fakeroot sh -ec 'chown 5 FILE; test $(stat -c %u FILE) = 5'"
    check_symptom(lab, script, "changing ownership of 'FILE': Invalid argument")
    check_remedy(lab, f"export FAKEROOTDONTTRYCHOWN=1; {script}", "FAKEROOTDONTTRYCHOWN=1")


def test_chgrp(lab):
    script = f"touch FILE; chgrp {OTHER_ID} FILE"
    check_symptom(lab, script, "chgrp: changing group of 'FILE': Invalid argument")
    run(lab, "native", f"mkdir team; chgrp {OTHER_ID} team; chmod g+s team")
    check_remedy(lab, "touch team/file", "set-group-ID directory")
    assert (lab.dir / "team/file").stat().st_gid == OTHER_ID


def test_acl(lab):
    version, owner, user, group, mask, others = 2, 0x1, 0x2, 0x4, 0x10, 0x20
    entries = (struct.pack("<HHI", tag, 6, OTHER_ID) for tag in (owner, user, group, mask, others))
    acl = struct.pack("<I", version) + b"".join(entries)
    os.setxattr(lab.write("shared", ""), "system.posix_acl_access", acl)
    message = "cp: preserving permissions for 'FILE': Invalid argument"
    check_symptom(lab, "cp -p shared FILE", message)
    check_remedy(lab, "cp shared copy", "without `-p`")


def test_set_user_id_program(lab):
    groups = harness.sandbox.ROOT / "etc/group"
    lab.cleanup.callback(groups.write_text, groups.read_text())
    groups.write_text(f"{groups.read_text()}team:x:{OTHER_ID}:lab\n")
    copy_as_root(lab, "sg", 0o4755)
    check_symptom(lab, "./sg team true", "setgid: Invalid argument")
    assert run(lab, "native", "./sg team 'b4ns-run id -gn'").stdout == "team\n"


def test_execute_only_program(lab):
    listener = lab.remote.socket()
    listener.bind(("", 7000))
    listener.listen()
    script = f"./socat -u /dev/null TCP:{lab.remote.ipv4}:7000"
    copy_as_root(lab, "socat", 0o711)
    check_symptom(lab, script, "cannot inspect thread")
    (lab.dir / "socat").chmod(0o755)
    check_remedy(lab, script, "Make it readable")


def test_abstract_socket(lab):
    bus = ["dbus-daemon", "--session", "--address=unix:abstract=NAME", "--print-address"]
    lab.host.spawn(bus).expect("guid")
    call = "--print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetId"
    message = "Failed to connect to socket NAME: Connection refused"
    check_symptom(lab, f"dbus-send --bus=unix:abstract=NAME {call}", message)

    relay = "UNIX-LISTEN:PATH,fork ABSTRACT-CONNECT:NAME"
    lab.host.spawn(["socat", "-d", "-d", *relay.split()]).expect("listening on")
    check_remedy(lab, f"dbus-send --bus=unix:path=PATH {call}", f"socat {relay}")


def test_io_uring(lab):
    script = python("""
import ctypes
libc, SYS_io_uring_setup = ctypes.CDLL(None, use_errno=True), 425
libc.syscall(SYS_io_uring_setup, 1, ctypes.create_string_buffer(120))
print(os.strerror(ctypes.get_errno()))
""")
    native, ours = (lab.way(way).run(script).stdout.strip() for way in ("native", "b4ns-run"))
    assert native != ours
    assert f"`{ours}` from `io_uring_setup`" in PAGE.read_text()
