# SPDX-License-Identifier: MIT
"""churn.py ADDRESS CLOSED SILENT: for each line "COUNT end|stay", starts tasks that use b4ns."""

import os
import select
import signal
import socket
import sys
import threading

from scenario_lib import until

address, closed_port, silent_port = sys.argv[1], *map(int, sys.argv[2:])
never = threading.Event()


def calls():
    """Leave a trace in each of the worker's records: options, names, epoll sets, helpers."""
    with socket.socket() as sock, select.epoll() as epoll, socket.socket(socket.AF_UNIX) as unix:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        epoll.register(sock)
        sock.bind(("", 0))
        try:
            sock.connect((address, closed_port))
        except ConnectionRefusedError:
            unix.connect_ex("absent")
        else:
            os.abort()


def thread(stays):
    done = threading.Event()

    def run():
        calls()
        done.set()
        if stays:
            never.wait()

    threading.Thread(target=run, daemon=True).start()
    done.wait()


def killed_in_a_connect():
    """A process with two threads."""
    thread(stays=True)
    sock = socket.socket()
    threading.Thread(target=sock.connect, args=[(address, silent_port)]).start()
    until(lambda: sock.getsockname()[1])
    os.kill(os.getpid(), signal.SIGKILL)


def process(function, status):
    if (pid := os.fork()) == 0:
        function()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == status


for number, line in enumerate(sys.stdin):
    count, mode = line.split()
    for index in range(int(count)):
        thread(stays=mode == "stay")
        process(calls, 0)
        if index % 4 == 0:
            process(killed_in_a_connect, signal.SIGKILL)
    print(f"round {number} done", flush=True)
