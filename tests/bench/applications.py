# SPDX-License-Identifier: MIT
"""Real servers and their own benchmark clients.

A client is called with the lab, a function that starts a command, the server's address and port,
and a duration. It returns requests a second, and raises if any request went wrong.
"""

import csv
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness

from .contenders import TIMEOUT, printed_figure

HTTP_PORT, REDIS_PORT = 7201, 7202
FILE_KIB = (1, 16, 256, 4096)
CONNECTIONS = 16

# redis-benchmark runs for a count and not a time; this turns one into the other.
NOMINAL_REDIS_RATE = 100_000


@dataclass(frozen=True)
class Server:
    command: Callable[[harness.Lab], list]
    port: int
    ready: str  # what it prints once it listens


def nginx_with(lab: harness.Lab, name: str, http: str, events: str = "") -> list:
    """The command for nginx with these directives. It is one process, since it has one CPU."""
    modules = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    scratch = "".join(f"{module}_temp_path scratch; " for module in modules)
    config = lab.write(
        f"{name}.conf",
        f"""daemon off; master_process off; user root; pid {name}.pid; error_log stderr notice;
        events {{ {events} }}
        http {{
            {scratch} access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000000;
            {http}
        }}""",
    )
    return ["nginx", "-e", "stderr", "-p", lab.dir, "-c", config]


def nginx_command(lab: harness.Lab) -> list:
    """/N is a file of N KiB."""
    for kib in FILE_KIB:
        if not (lab.dir / str(kib)).exists():
            lab.write(str(kib), "x" * 1024 * kib)
    return nginx_with(lab, "nginx", f"server {{ listen {HTTP_PORT}; root .; }}")


def redis_command(_lab):
    # Redis acts on SIGTERM at its next tick, which by default takes as long as a sample.
    options = ["--save", "", "--protected-mode", "no", "--hz", 100]
    return ["redis-server", "--bind", "0.0.0.0", "--port", REDIS_PORT, *options]


NGINX = Server(nginx_command, HTTP_PORT, "getrlimit(RLIMIT_NOFILE)")
REDIS = Server(redis_command, REDIS_PORT, "Ready to accept connections")


def wrk(kib=1, *, keep_alive=True, connections=CONNECTIONS):
    def client(lab, start, address, seconds):
        script = lab.write("window.lua", Path(__file__).with_name("window.lua").read_text())
        # wrk may miss a signal that comes very early, so it has to end in time by itself.
        limit = TIMEOUT - 1 + int(2 * seconds)
        argv = ["wrk", "-t", 1, "-c", connections, "-d", limit, "--timeout", limit, "-s", script]
        if not keep_alive:
            argv += ["-H", "Connection: close"]
        argv += [
            f"http://{harness.endpoint(*address)}/{kib}",
            "--",
            seconds,
            connections,
            kib * 1024,
        ]
        return printed_figure(start(argv), seconds)

    return client


def ask_redis(lab, address, *commands):
    with lab.remote.entered():
        connection = socket.create_connection(address, TIMEOUT)
    with connection, connection.makefile() as replies:
        connection.sendall("".join(f"{line}\r\n" for line in (*commands, "QUIT")).encode())
        return replies.read()


def redis_benchmark(test):
    def client(lab, start, address, seconds):
        ask_redis(lab, address, "SET key:__rand_int__ abc", "CONFIG RESETSTAT")  # for GET to find
        count = max(round(seconds * NOMINAL_REDIS_RATE), 1000)  # its clock counts milliseconds
        argv = ["redis-benchmark", "-h", address[0], "-p", address[1], "-c", CONNECTIONS]
        process = start([*argv, "-t", test, "-n", count, "--csv"])
        process.wait(TIMEOUT + 20 * seconds, check=True)

        counters = ask_redis(lab, address, "INFO stats commandstats")
        for text in f"cmdstat_{test}:calls={count},", "error_replies:0\n", "keyspace_misses:0\n":
            if text not in counters:
                raise AssertionError(f"the server does not report {text!r}:\n{counters}\n{process}")
        for row in csv.reader(process.stdout.splitlines()):
            if row[:1] == [test.upper()]:
                return float(row[1])
        raise AssertionError(f"printed no figure:\n{process}")

    return client


def server_inside(server, client):
    """The server starts afresh under the contender, and the remote machine is its client."""

    def measure(contender, seconds):
        lab = contender.lab
        process = contender.start(server.command(lab), server.port)
        process.expect(server.ready, contender.start_seconds)
        return client(lab, contender.spawn_remote, (lab.host.ipv4, server.port), seconds)

    return measure


def client_inside(server, client):
    """The client runs under the contender, against a server that stays on the remote machine."""

    def measure(contender, seconds):
        lab = contender.lab
        return client(lab, contender.start, (lab.remote.ipv4, server.port), seconds)

    return measure
