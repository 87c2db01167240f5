# SPDX-License-Identifier: MIT
"""Loads on a port of `podman run -p`, beyond those that applications.py has for any contender."""

import re
from pathlib import Path

import harness

from .applications import Server
from .commands import SINK, load_argv, server_argv
from .contenders import TIMEOUT, Contender, Podman, printed_figure, spawn_on

POSTGRES_PORT, POSTGRES_CLIENTS = 7203, 4
POSTGRES_PROGRAMS = Path("/usr/lib/postgresql/15/bin")

# pgbench's shortest time is a second, so it runs for a count; this turns one into the other.
NOMINAL_POSTGRES_RATE = 20_000


def stream(contender: Contender, seconds: float) -> float:
    contender.start(server_argv("0.0.0.0"), SINK).expect("ready", contender.start_seconds)
    argv = load_argv("streams-1", contender.lab.host.ipv4, seconds)
    return printed_figure(contender.spawn_remote(argv), seconds)


def pgbench_argv(*options: object) -> list:
    server = ["--host=127.0.0.1", f"--port={POSTGRES_PORT}", "--username=bench"]
    return [POSTGRES_PROGRAMS / "pgbench", *server, *options, "postgres"]


def postgres_command(lab: harness.Lab) -> list:
    """The first call makes the database, which no sample changes."""
    data = lab.dir / "postgres"
    argv = [POSTGRES_PROGRAMS / "postgres", "-D", data, "-p", POSTGRES_PORT, "-h", "0.0.0.0"]
    argv += ["-k", "", "-F", "--autovacuum=off"]
    if not data.exists():
        initdb = [POSTGRES_PROGRAMS / "initdb", "--no-sync", "--no-locale", "--username=bench"]
        lab.host.run([*initdb, data], timeout=120)
        (data / "pg_hba.conf").write_text("host all all all trust\n")
        server = lab.host.spawn(argv).expect(POSTGRES.ready)
        lab.host.run(pgbench_argv("--initialize", "--quiet"), timeout=120)
        server.stop()
    return argv


POSTGRES = Server(postgres_command, POSTGRES_PORT, "ready to accept connections")


def pgbench(contender: Contender, seconds: float) -> float:
    """The client is on the host's loopback, and has the remote end's CPU."""
    lab = contender.lab
    # PostgreSQL refuses to run as root.
    as_user = {"options": ["--userns=keep-id"]} if isinstance(contender, Podman) else {}
    server = contender.start(POSTGRES.command(lab), POSTGRES.port, **as_user)
    server.expect(POSTGRES.ready, contender.start_seconds)

    each = max(round(seconds * NOMINAL_POSTGRES_RATE / POSTGRES_CLIENTS), 10)
    options = ["--select-only", "--no-vacuum", f"--client={POSTGRES_CLIENTS}"]
    argv = pgbench_argv(*options, f"--transactions={each}")
    client = spawn_on(lab.host, contender.remote_cpus, argv)
    client.wait(TIMEOUT + 20 * seconds, check=True)
    contender.stop(server, TIMEOUT)  # killed, it would recover during the next sample

    total = each * POSTGRES_CLIENTS
    rate = re.search(r"^tps = ([\d.]+) \(without initial", client.stdout, re.MULTILINE)
    if not rate or f"actually processed: {total}/{total}\n" not in client.stdout:
        raise AssertionError(f"did not finish every transaction:\n{client}")
    return float(rate[1])


def start_up(contender: Podman, _seconds: float) -> float:
    stopwatch = [harness.program("bench/bench-stopwatch")]
    process = contender.start(["true"], SINK, wrapper=stopwatch)
    return printed_figure(process, contender.start_seconds)
