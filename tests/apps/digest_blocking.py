# SPDX-License-Identifier: MIT
"""The server of apps/digest/digest.py, with a thread that blocks in accept."""

import hashlib
import socketserver
import sys


class Digest(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        digest = hashlib.sha256(self.rfile.read()).hexdigest()
        self.wfile.write(f"{self.client_address[0]} {digest}\n".encode())


with socketserver.ThreadingTCPServer(("", int(sys.argv[2])), Digest) as server:
    print("listening", flush=True)
    while True:
        server.process_request(*server.get_request())
