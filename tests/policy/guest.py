# SPDX-License-Identifier: MIT
"""A Python in a container, which runs the socket calls that a test sends it."""

import ast
import itertools
import re

import harness
from harness.observe import PYTHON

_LOOP = """
import ast, errno, select, sys
from socket import *

def bound(address, port, *options, kind=SOCK_STREAM):
    sock = socket(AF_INET6 if ":" in address else AF_INET, kind)
    for option in options:
        sock.setsockopt(SOL_SOCKET, option, 1)
    sock.bind((address, port))
    return sock

def listening(*args):
    sock = bound(*args)
    sock.listen()
    return sock

def accept(*listeners):
    "The index of the listener that has a client, and the connection's own address."
    (ready,) = select.select(listeners, [], [])[0]
    with ready.accept()[0] as sock:
        return listeners.index(ready), sock.getsockname()[:2]

for line in sys.stdin:
    tag, code = ast.literal_eval(line)
    *statements, last = ast.parse(code).body
    try:
        exec(ast.unparse(statements))
        result = (eval if isinstance(last, ast.Expr) else exec)(ast.unparse(last))
    except OSError as error:
        result = errno.errorcode[error.errno]
    print(f"{tag}={result!r}")
"""


class Guest:
    """guest("s = bound('', 80); s.getsockname()") gives the last value, or an errno's name."""

    def __init__(self, spawn):
        self.process, self._tags = spawn([PYTHON, "-uSc", _LOOP]), itertools.count()

    def __call__(self, code):
        tag = next(self._tags)
        self.process.send(f"{(tag, code)!r}\n")
        answer = re.compile(rf"^{tag}=(.*)\n", re.MULTILINE)
        found = self.process.until(lambda: answer.search(self.process.stdout), code)
        return ast.literal_eval(found[1])

    def must(self, code):
        assert self(code) is None


def start(lab, name, flags=()):
    """name is a way's, with words that vary it, "embed", or a Podman's version and network."""
    if name == "embed":
        prefix = [harness.program("engines/embed"), "dispatch", *flags]
        guest = Guest(lambda argv: lab.host.spawn([*prefix, *argv]))
        inside = harness.Machine(lab, "inside", None, pid=guest("import os; os.getpid()"))
        inside.ip("link set lo up")
        return guest
    if name[0].isdigit():
        version, network = name.split("-")
        podman = lab.podman(None, version=version)
        podman.enable()
        ports = [flag.replace("--publish=", "-p=") for flag in flags]
        own = ["--sysctl=net.b4ns=--allow any"] if network == "none" else []
        run = ["run", "-i", f"--network={network}", *own, *ports, *podman.image()]
        return Guest(lambda argv: podman.spawn([*run, *argv]))

    name, _, variant = name.partition(" ")
    options = {"network": lab.bridge().attach()} if variant == "on a bridge" else {}
    if variant == "without an interface":
        flags = [*flags, "--interface=false"]
    if variant == "without tun":
        lab.cleanup.enter_context(harness.without_tun())
    way = lab.way(name, flags, **options)
    guest = Guest(way.spawn)
    guest.logger = way.supervisor.process if way.supervisor else guest.process
    return guest
