# SPDX-License-Identifier: MIT
"""Cases of a 32-bit x86 program, which makes its calls through socketcall."""

import ctypes
import errno
import mmap
import os
import select
import socket
import struct
from socket import MSG_DONTWAIT, SOL_SOCKET

from fault_parts import RULES, case, disconnected, entered, expect
from fault_stage import FORBIDDEN, OPEN, faults, keep, outside

CONNECT, SENDTO, SENDMSG, SENDMMSG = 3, 11, 16, 20
MAP_32BIT = 0x40
# push %rbx; mov $102, %eax; mov %edi, %ebx; mov %esi, %ecx; int $0x80; pop %rbx; ret
SOCKETCALL = bytes.fromhex("53 b866000000 89fb 89f1 cd80 5b c3")


class Memory:
    """A page that 32 bits can address, with the code that makes the call."""

    def __init__(self):
        flags, access = mmap.MAP_PRIVATE | MAP_32BIT, mmap.PROT_READ | mmap.PROT_WRITE
        self.page = keep(mmap.mmap(-1, mmap.PAGESIZE, flags, access | mmap.PROT_EXEC))
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self.page))
        self.code = ctypes.CFUNCTYPE(*[ctypes.c_int] * 3)(self.put(SOCKETCALL))

    def put(self, data):
        address = self.base + self.page.tell()
        self.page.write(data)
        return address

    def words(self, *values):
        """Returns their address. Bytes are passed by pointer."""
        values = [self.put(value) if isinstance(value, bytes) else value for value in values]
        return self.put(struct.pack(f"{len(values)}I", *values))

    def message(self, data, control=b""):
        """A struct mmsghdr, which starts with a struct msghdr."""
        return self.words(0, 0, self.words(data, len(data)), 1, control, len(control), 0, 0)

    def call(self, which, sock, *args):
        if (result := self.code(which, self.words(sock.fileno(), *args))) < 0:
            raise OSError(-result, os.strerror(-result))
        return result


def sockaddr(ip, port):
    return struct.pack("H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(ip))


def unix_pair():
    """With a socket of the host in reach, the kernel may not continue a send on any other."""
    disconnected()
    return map(keep, socket.socketpair())


@case(*RULES)
def i386_denied():
    memory, sock, address = Memory(), disconnected(), sockaddr(*FORBIDDEN["denied"])
    with faults():
        expect(errno.EACCES, memory.call, CONNECT, sock, address, 16)
        fast_open = b"x", 1, socket.MSG_FASTOPEN, address, 16
        expect(errno.EOPNOTSUPP, memory.call, SENDTO, sock, *fast_open)


@case(reaches=["calloc in send.c", "sendmsg in send.c"])
def i386_sends():
    memory, sock = Memory(), entered()
    sock.connect(OPEN)
    far = keep(outside["open"].accept()[0])
    with faults():
        sent = [
            memory.call(SENDTO, sock, b"one ", 4, 0, 0, 0),
            memory.call(SENDMMSG, sock, memory.message(b"two"), 1, 0),
        ]
    sock.shutdown(socket.SHUT_WR)
    assert (sent, far.recv(64, socket.MSG_WAITALL)) == ([4, 1], b"one two"), "not sent once"


@case(reaches=["close in send.c", "sendmsg in send.c"])
def i386_passes_a_descriptor():
    memory, (sock, far) = Memory(), unix_pair()
    control = struct.pack("4i", 16, SOL_SOCKET, socket.SCM_RIGHTS, far.fileno())
    with faults():
        memory.call(SENDMSG, sock, memory.message(b"x", control), 0)
    data, [number], _, _ = socket.recv_fds(far, 1, 1)
    passed = keep(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, number))
    assert data == b"x" and os.path.sameopenfile(passed.fileno(), far.fileno())
    assert not select.select([far], [], [], 0)[0], "not sent once"


@case(reaches=["sendmsg in send.c", "malloc in pending.c"])
def i386_send_is_held_until_its_timeout():
    memory, (sock, _) = Memory(), unix_pair()
    sock.setsockopt(SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 1000))
    sock.send(bytes(1 << 20), MSG_DONTWAIT)  # fills its buffer
    with faults():
        expect(errno.EAGAIN, memory.call, SENDTO, sock, b"x", 1, 0, 0, 0)
