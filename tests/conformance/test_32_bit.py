# SPDX-License-Identifier: MIT
"""Real i386 programs, which make their calls through socketcall, print what they do natively."""

import functools
import socket
import subprocess
import threading
import zlib
from pathlib import Path

import harness
import pytest
from harness import golang, sandbox

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PORT, OWN_PORT = 7000, 8000


@functools.cache
def build_c(source=HERE / "calls.c"):
    output = sandbox.PROGRAMS / f"{source.stem}-i386"
    flags = ["-m32", "-O1", "-D_GNU_SOURCE", "-pthread", "-I", harness.SOURCE / "src"]
    # For <asm/>. Debian's gcc-multilib would link it, but conflicts with every cross compiler.
    flags += ["-idirafter", "/usr/include/x86_64-linux-gnu"]
    # Containers have no /lib32.
    flags += ["-Wl,--dynamic-linker=/usr/lib32/ld-linux.so.2,-rpath=/usr/lib32"]
    subprocess.run(["gcc", *flags, "-o", output, source], check=True)
    return output


def build_go():
    return golang.build(HERE / "calls.go", "386")


def answer(connection):
    with connection, connection.makefile("rb") as stream:
        data = stream.read()
        connection.sendall(f"{len(data)} bytes, CRC {zlib.crc32(data)}".encode())


def start_server(lab):
    listener = lab.remote.socket()
    listener.settimeout(None)
    listener.bind((lab.remote.ipv4, PORT))
    listener.listen()

    def serve():
        while True:
            try:
                answer(listener.accept()[0])
            except ConnectionError:
                continue
            except OSError:  # shut down
                return

    threading.Thread(target=serve, daemon=True).start()
    lab.cleanup.callback(listener.shutdown, socket.SHUT_RD)


def allow_i386(config):
    config["linux"]["seccomp"].setdefault("architectures", ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"])


def transcript(lab, setup, argv):
    start_server(lab)
    way = lab.way(**setup, flags=["-p", f"{OWN_PORT}:{OWN_PORT}"], edit=allow_i386)
    process = way.serve([*argv, lab.remote.ipv4, PORT, OWN_PORT], OWN_PORT)
    client = lab.remote.socket()
    client.connect((lab.host.ipv4, OWN_PORT))
    answer(client)
    return process.wait(check=True).stdout.splitlines()


@pytest.mark.parametrize(
    ("build", "mode"), [(build_c, "single"), (build_c, "threaded"), (build_go, "threaded")]
)
def test_same_transcript_as_natively(lab, setup, build, mode):
    program = build()
    assert Path(program).read_bytes()[:5] == b"\x7fELF\x01"  # ELFCLASS32

    ours = transcript(lab, setup, [program, mode])
    with harness.Lab() as other:
        native = transcript(other, {"name": "native"}, [program, mode])

    assert "written to a passed descriptor" in native
    assert ours == native
