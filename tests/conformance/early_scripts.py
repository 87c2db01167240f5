# SPDX-License-Identifier: MIT
"""Running a script that has early_lib.py imported, and a server on the remote machine."""

import json
import shutil
import socket
import textwrap
from pathlib import Path

PORT = 7000
SO_NETNS_COOKIE = 71


def command(lab, script):
    if not (lab.dir / "early_lib.py").exists():
        shutil.copy(Path(__file__).with_name("early_lib.py"), lab.dir)
        server = lab.remote.socket()
        server.bind((lab.remote.ipv4, PORT))
        server.listen(4096)
    cookie = lab.host.socket().getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8)
    text = f"from early_lib import *\n{textwrap.dedent(script)}"
    return ["python3", "-B", "-c", text, lab.remote.ipv4, PORT, cookie.hex()]


def run(way, script, **options):
    """What the script gives to report()."""
    return json.loads(way.run(command(way.lab, script), **options).stdout)
