# SPDX-License-Identifier: MIT
"""The far end of greet.c, which tells whose socket a connection came from."""

import socket

import harness


class Peer:
    """A listener on the remote machine, for greet.c."""

    PORT = 7000

    def __init__(self, lab):
        self.lab = lab
        self.listener = lab.remote.socket(socket.AF_INET6)
        self.listener.bind(("::", self.PORT))
        self.listener.listen()

    def command(self, version=4):
        return [harness.program("engines/greet"), self.lab.remote.address(version), self.PORT]

    def greeted_by(self):
        """The address of the next client."""
        connection, (address, *_) = self.listener.accept()
        with connection:
            connection.settimeout(self.listener.gettimeout())
            assert connection.recv(16) == b"hello"
        return address.removeprefix("::ffff:")

    def outcome(self, runner, *extra, version=4):
        """Greet from a way or container: "switched" if it came from the host, or the errno."""
        process = runner.run([*self.command(version), *extra], check=False)
        if process.returncode != 0:
            assert process.stdout.startswith("E"), process
            return process.stdout
        assert self.greeted_by() == self.lab.host.address(version)
        return "switched"
