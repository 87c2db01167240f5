# SPDX-License-Identifier: MIT
"""The hint for a proxy on the host's loopback, which b4ns-run keeps out of reach."""

import shlex

import pytest
from harness.observe import only_message, python

URL = "http://site.example/"
ROUTE_4, ROUTE_6 = "--route 127.0.0.1:3128=127.0.0.1:3128", "--route '[::1]:3128=[::1]:3128'"

PROXY = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Proxy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\nproxied " + self.path.encode())
HTTPServer.address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
proxy = HTTPServer((sys.argv[1], 3128), Proxy)
if sys.argv[2:] and os.fork():
    os.execvp(sys.argv[2], sys.argv[2:])
proxy.handle_request()
"""


def dial(address, port):
    """A command that is refused three times."""
    code = f"for _ in range(3): print(socket.socket(family).connect_ex({address, port}))"
    return python(f"family = socket.AF_INET{'6' if ':' in address else ''}\n{code}")


@pytest.mark.parametrize(
    ("value", "listens", "flag"),
    [
        ("http://127.0.0.1:3128", "127.0.0.1", ROUTE_4),
        ("localhost:3128", "127.0.0.1", ROUTE_4),
        ("http://localhost:3128/", "::ffff:127.0.0.1", ROUTE_4),
        ("http://localhost:3128/", "::1", ROUTE_6),
        ("http://user:secret@[::1]:3128", "::1", ROUTE_6),
    ],
)
def test_flag_of_the_hint_makes_curl_work_and_ends_the_hint(lab, value, listens, flag):
    lab.host.serve(python(PROXY, listens), 3128)
    curl, env = ["curl", "--silent", URL], {"http_proxy": value}

    refused = lab.way("b4ns-run").run(curl, env=env, check=False)
    assert refused.returncode == 7
    only_message(refused, "http_proxy names ", f"add {flag}")

    routed = lab.way("b4ns-run", shlex.split(flag)).run(curl, env=env)
    assert (routed.stdout, routed.stderr) == (f"proxied {URL}", "")


@pytest.mark.parametrize(
    ("variable", "value", "address", "port"),
    [
        ("HTTPS_PROXY", "HTTP://LocalHost:3128", "127.0.0.1", 3128),
        ("All_Proxy", "socks5h://me:secret@127.0.0.53:9050", "127.0.0.53", 9050),
        ("https_proxy", "me:secret@:/1@127.0.0.1:3128/", "127.0.0.1", 3128),
        ("http_proxy", " 0.0.0.0:3128 ", "127.0.0.1", 3128),
        ("http_proxy", "http://localhost", "127.0.0.1", 80),
        ("all_proxy", "socks5://127.0.0.1/", "127.0.0.1", 1080),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--dns=false"]], ids=["dns", "no-dns"])
def test_each_spelling_gets_one_hint_without_the_password(
    lab, flags, variable, value, address, port
):
    process = lab.way("b4ns-run", flags).run(["env", f"{variable}={value}", *dial(address, port)])
    only_message(process, variable, f"--route {address}:{port}={address}:{port}")
    assert "secret" not in process.stderr


@pytest.mark.parametrize(
    ("variable", "value", "command"),
    [
        ("http_proxy", "127.0.0.1:3128", ["true"]),
        ("http_proxy", "127.0.0.1:3128", dial("127.0.0.1", 3129)),
        ("http_proxy", "127.0.0.1:3128", dial("::1", 3128)),
        ("http_proxy", "http://localhost:3128@proxy.example:3128", dial("127.0.0.1", 3128)),
        ("no_proxy", "127.0.0.1:3128", dial("127.0.0.1", 3128)),
        *(("http_proxy", bad, dial("127.0.0.1", 80)) for bad in ["", "[", "://", "@", "[]:80"]),
    ],
)
def test_no_hint_unless_the_proxy_is_dialled(lab, variable, value, command):
    assert lab.way("b4ns-run").run(command, env={variable: value}).stderr == ""


@pytest.mark.parametrize("listens", ["127.0.0.1", "0.0.0.0", "::1", "::"])
def test_no_hint_for_a_proxy_inside(lab, listens):
    command = python(PROXY, listens, "curl", "--silent", URL)
    process = lab.way("b4ns-run").run(command, env={"http_proxy": "localhost:3128"})
    assert (process.stdout, process.stderr) == (f"proxied {URL}", "")
