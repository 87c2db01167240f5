# SPDX-License-Identifier: MIT
"""What tools/try shows: a transfer with and without b4ns, and the host's loopback refused."""

import errno
import json
import os
import statistics
import sys

from . import Lab, enter

ROUNDS = 5
PORT = 5201
NAMES = ["native", "b4ns-run"]
CONNECT = "import socket, sys; print(socket.socket().connect_ex(('127.0.0.1', int(sys.argv[1]))))"


def gigabits(lab, way):
    server = lab.remote.serve(["iperf3", "--server", "--one-off"], PORT)
    client = way.run(["iperf3", "--client", lab.remote.ipv4, "--time", "1", "--json"])
    server.wait()
    return json.loads(client.stdout)["end"]["sum_received"]["bits_per_second"] / 1e9


def main():
    enter()
    with Lab() as lab:
        ways = {name: lab.way(name) for name in NAMES}

        print(f"\niperf3 to another network namespace, median of {ROUNDS} runs:", flush=True)
        rounds = [{name: gigabits(lab, way) for name, way in ways.items()} for _ in range(ROUNDS)]
        for name in ways:
            speeds = sorted(speeds[name] for speeds in rounds)
            spread = f"{speeds[0]:.1f} to {speeds[-1]:.1f}"
            print(f"  {name:9} {statistics.median(speeds):5.1f} Gbit/s  ({spread})")

        print("\nA server on the host's 127.0.0.1:")
        server = lab.host.socket()
        server.bind(("127.0.0.1", PORT))
        server.listen()
        errors = []
        for name, way in ways.items():
            errors.append(int(way.run(["python3", "-c", CONNECT, PORT]).stdout))
            print(f"  {name:9} {os.strerror(errors[-1]) if errors[-1] else 'Connected'}")
        if errors != [0, errno.ECONNREFUSED]:
            sys.exit("expected a connection natively and a refusal under b4ns-run")


if __name__ == "__main__":
    main()
