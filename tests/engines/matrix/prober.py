# SPDX-License-Identifier: MIT
"""prober.py SOCKET: the program in each of the matrix's containers.

It calls the test on a Unix socket, and answers each line [FUNCTION, ARGUMENT...] with a line.
"""

import contextlib
import errno
import json
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

SO_NETNS_COOKIE, IP_PKTINFO = 71, 8


def namespace_of(sock):
    return sock.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8).hex()


def _echo_request(kind, token):
    # With an earlier attempt's identifier, conntrack would take it for the same flow.
    identifier = int(token[-4:], 16)
    words = struct.unpack(f"!{len(token) // 2}H", token)
    checksum = 0xFFFF - ((kind << 8) + identifier + sum(words)) % 0xFFFF
    return struct.pack("!BBHHH", kind, 0, checksum, identifier, 0) + token


def _question(token):
    return struct.pack("!6HB", 1, 0x100, 1, 0, 0, 0, len(token)) + token + b"\4test\0\0\1\0\1"


def _open(address, port, protocol, token):
    """A socket, and what to send on it."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    message = _question(token) if port == 53 else token
    if protocol == "tcp":
        return socket.socket(family), struct.pack("!H", len(message)) + message
    if protocol == "udp":
        return socket.socket(family, socket.SOCK_DGRAM), message
    icmp, kind = (socket.IPPROTO_ICMPV6, 128) if ":" in address else (socket.IPPROTO_ICMP, 8)
    try:  # Docker grants raw sockets, and Podman ping sockets
        return socket.socket(family, socket.SOCK_RAW, icmp), _echo_request(kind, token)
    except PermissionError:
        return socket.socket(family, socket.SOCK_DGRAM, icmp), _echo_request(kind, token)


def _attempt(seconds, address, port, protocol, token, device=None, source_port=None):
    result, token = {}, token.encode()
    try:
        sock, message = _open(address, port, protocol, token)
        with sock:
            sock.settimeout(seconds)
            if device:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
            if source_port and protocol != "ping":
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                sock.bind(("", source_port))
            sock.connect((address, port))
            result["namespace"] = namespace_of(sock)
            sock.send(message)
            while token not in (answer := sock.recv(4096)):
                if not answer:
                    raise ConnectionResetError(errno.ECONNRESET, "closed")
    except OSError as error:
        result["error"] = errno.errorcode[error.errno or errno.ETIMEDOUT]
    return result


def survey(seconds, attempts):
    """Make all attempts at once."""
    with ThreadPoolExecutor(len(attempts) or 1) as pool:
        return list(pool.map(lambda attempt: _attempt(seconds, **attempt), attempts))


def shell(script):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False)
    return [done.returncode, done.stdout + done.stderr]


def echo(port):
    """Answer on a TCP and a UDP port from now on."""
    listener, datagrams = socket.create_server(("", port)), socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("", port))

    def tcp():
        while True:
            with listener.accept()[0] as client:
                client.send(client.recv(100))

    def udp():
        while True:
            datagrams.sendto(*datagrams.recvfrom(100))

    for loop in tcp, udp:
        _in_background(loop)


def _in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _view(sock, peer, local):
    return json.dumps({"peer": peer[:2], "local": local[:2], "namespace": namespace_of(sock)})


def _describe_stream(client, peer):
    with client, contextlib.suppress(OSError):  # the client may have given up
        client.recv(100)
        if client.getpeername() != peer:
            peer = [f"{peer} from accept, but {client.getpeername()} from getpeername", 0]
        client.send(_view(client, peer, client.getsockname()).encode())


def _describe_streams(listener):
    while True:
        _in_background(_describe_stream, *listener.accept())


def _describe_datagrams(sock):
    while True:
        _, [(level, kind, info)], _, peer = sock.recvmsg(100, 64)
        if sock.family == socket.AF_INET:
            address, origin = info[8:], struct.pack("i4s4x", 0, info[8:])
        else:
            address, origin = info[:16], info[:16] + bytes(4)
        local = socket.inet_ntop(sock.family, address), sock.getsockname()[1]
        with contextlib.suppress(OSError):
            sock.sendmsg([_view(sock, peer, local).encode()], [(level, kind, origin)], 0, peer)


def describe(address, port, ipv6_only):
    """From now on, tell each TCP and UDP client of this address how the server sees it.

    Returns the error of a bind that fails, as one to ::1 does where IPv6 is off.
    """
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener, datagrams = socket.socket(family), socket.socket(family, socket.SOCK_DGRAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if family == socket.AF_INET:
        datagrams.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
    else:
        datagrams.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    for sock in listener, datagrams:
        if family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, ipv6_only)
        try:
            sock.bind((address, port))
        except OSError as error:
            return errno.errorcode[error.errno]
    listener.listen()
    _in_background(_describe_streams, listener)
    _in_background(_describe_datagrams, datagrams)
    return None


def _visit(seconds, address, port, protocol):
    try:
        sock, message = _open(address, port, protocol, b"hello")
        with sock:
            sock.settimeout(seconds)
            sock.connect((address, port))
            sock.send(message)
            if not (answer := sock.recv(4096)):
                return {"error": "ECONNRESET"}
            return json.loads(answer) | {"source": sock.getsockname()[:2]}
    except OSError as error:
        return {"error": errno.errorcode[error.errno or errno.ETIMEDOUT]}


def visit(seconds, targets):
    """Ask servers of describe(), all at once."""
    with ThreadPoolExecutor(len(targets) or 1) as pool:
        return list(pool.map(lambda target: _visit(seconds, *target), targets))


def main():
    functions = {function.__name__: function for function in (survey, shell, echo, describe, visit)}
    with socket.socket(socket.AF_UNIX) as test:
        test.connect(sys.argv[1])
        for line in test.makefile():
            name, *arguments = json.loads(line)
            test.sendall(json.dumps(functions[name](*arguments)).encode() + b"\n")


if __name__ == "__main__":
    main()
