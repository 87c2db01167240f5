# SPDX-License-Identifier: MIT
"""A Unix server that a container is meant to reach, or could reach only by swapping in a link."""

import select
import socket


class SymlinkSwap:
    """The server's `socket` is in `private` if it is `hidden`, and otherwise in `shared`."""

    def __init__(self, lab, hidden):
        self.shared, self.private = lab.mkdir(lab.dir / "shared"), lab.mkdir(lab.unique("private"))
        path = (self.private if hidden else self.shared) / "socket"
        self.server = lab.host.socket(socket.AF_UNIX)
        self.server.bind(str(path))
        self.server.listen()
        path.chmod(0o777)

    def replace_with_link(self):
        self.shared.rename(self.shared.with_name("moved"))
        self.shared.symlink_to(self.private)

    def was_reached(self):
        return bool(select.select([self.server], [], [], 0)[0])
