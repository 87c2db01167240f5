# SPDX-License-Identifier: MIT
"""mock_sites.py DIRECTORY serves DIRECTORY/HOST/PATH over HTTPS, with its cert.pem and key.pem.

A directory stands for its index.html, unless it is a bare git repository.
"""

import http.server
import ssl
import subprocess
import sys
from pathlib import Path

ROOT = Path(sys.argv[1])
GIT_TYPE = "application/x-git-upload-pack-"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def file(self):
        return ROOT / self.headers["Host"] / self.path.partition("?")[0].lstrip("/")

    def answer(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        file = self.file()
        if self.path.endswith("?service=git-upload-pack"):
            refs = upload_pack("--advertise-refs", file.parents[1])
            self.answer(f"{GIT_TYPE}advertisement", b"001e# service=git-upload-pack\n0000" + refs)
        elif file.is_dir():
            self.answer("text/html", (file / "index.html").read_bytes())
        elif file.exists():
            self.answer("application/octet-stream", file.read_bytes())
        else:
            self.send_error(404)

    def do_POST(self):
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.file().name == "git-upload-pack":
            self.answer(f"{GIT_TYPE}result", upload_pack(self.file().parent, request=request))
        else:
            self.send_error(404)


def upload_pack(*arguments, request=b""):
    command = ["git", "upload-pack", "--stateless-rpc", *arguments]
    return subprocess.run(command, input=request, stdout=subprocess.PIPE, check=True).stdout


server = http.server.ThreadingHTTPServer(("", 443), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(ROOT / "cert.pem", ROOT / "key.pem")
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
