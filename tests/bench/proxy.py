# SPDX-License-Identifier: MIT
"""nginx as a reverse proxy with many idle clients, which connects upstream for every request.

The idle clients are beside nginx, on loopback. From outside, each would take two of pasta's
descriptors, and so more than many a machine's limit allows.
"""

import resource
import shlex
from collections.abc import Callable

import harness

from .applications import HTTP_PORT, NGINX, nginx_with, wrk
from .contenders import TIMEOUT, Contender

PROXY_PORT, INSIDE_PORT = 7203, 7204
IDLE_CLIENTS = 10_000
IDLERS_TIMEOUT = 5 * TIMEOUT

# nginx closes idle connections once fewer than a sixteenth of these are free.
WORKER_CONNECTIONS = 12_000

# Directives for the upstream block, besides its server on the remote machine.
OUTSIDE_ONLY = ""
IN_TURN = f"server 127.0.0.1:{INSIDE_PORT};"
AT_RANDOM = f"random; {IN_TURN}"


def proxy_command(lab: harness.Lab, upstreams: str) -> list:
    """The same process is the upstream inside. A failed connect is not tried again elsewhere."""
    http = f"""
        upstream files {{ {upstreams} server {lab.remote.ipv4}:{HTTP_PORT}; }}
        server {{ listen 127.0.0.1:{INSIDE_PORT}; root .; location = /idle {{ return 204; }} }}
        server {{
            listen {PROXY_PORT};
            location / {{ proxy_pass http://files; proxy_next_upstream off; }}
        }}"""
    return nginx_with(lab, "proxy", http, f"worker_connections {WORKER_CONNECTIONS};")


def idlers_command(count: int) -> list:
    return [harness.program("bench/bench-idlers"), "127.0.0.1", INSIDE_PORT, count]


def with_idlers(server: list, count: int) -> list:
    """Starts the idle clients after a line of input, and ends with them and their status."""
    words = shlex.join(map(str, idlers_command(count)))
    script = f'"$@" & read -r _ && {words}; status=$?; kill $!; wait; exit $status'
    return ["sh", "-c", script, "sh", *server]


def allow_most_descriptors() -> None:
    """Without a master process, nginx ignores worker_rlimit_nofile and keeps our limit."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < WORKER_CONNECTIONS:
        raise AssertionError(f"nginx needs {WORKER_CONNECTIONS} descriptors; ulimit -Hn is {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def request_time(upstreams: str, idle: int = IDLE_CLIENTS) -> Callable[[Contender, float], float]:
    """Microseconds a request, for one client that keeps its connection to the proxy."""

    def measure(contender: Contender, seconds: float) -> float:
        lab = contender.lab
        allow_most_descriptors()
        process = contender.start(with_idlers(proxy_command(lab, upstreams), idle), PROXY_PORT)
        process.expect(NGINX.ready, TIMEOUT).send("\n")
        process.expect("idling", IDLERS_TIMEOUT)
        client = wrk(connections=1)
        rate = client(lab, contender.spawn_remote, (lab.host.ipv4, PROXY_PORT), seconds)
        process.wait(IDLERS_TIMEOUT, check=True)
        return 1e6 / rate

    return measure
