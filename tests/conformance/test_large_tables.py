# SPDX-License-Identifier: MIT
"""In a process with many descriptors, a switch skips its scans and still finds everything."""

import pytest
from early_scripts import run

pytestmark = pytest.mark.guess("inside")

PRELUDE = """
import select
many = open_descriptors(2000)

def keeps_registration(epoll):
    with socket.socket() as sock:
        epoll.register(sock, select.EPOLLOUT)
        sock.connect(REMOTE)
        return is_hosts(sock) and epoll.poll(0.2) == [(sock.fileno(), select.EPOLLOUT)]

def in_new_set():
    with select.epoll() as epoll:
        return keeps_registration(epoll)

def moved_set():
    with select.epoll() as epoll:
        return select.epoll.fromfd(os.dup2(epoll.fileno(), 3000))
"""
CASES = {
    "new sets": "report(*(in_new_set() for _ in range(20)))",
    "new sets that stay": "report(*map(keeps_registration, [select.epoll() for _ in range(20)]))",
    "new sets at other numbers": "report(*(os.close(n) or in_new_set() for n in many[::-100]))",
    "inherited set": """
epoll = select.epoll()
report(*(in_child(lambda: keeps_registration(epoll)) for _ in range(20)))""",
    "children's own sets": "report(*(in_child(in_new_set) for _ in range(20)))",
    "inherited set that was moved": """
epoll = moved_set()
report(*(in_child(lambda: keeps_registration(epoll)) for _ in range(20)))""",
    "a late child moves its set": """
report(*(in_child(outside) or True for _ in range(19)),
       in_child(lambda: keeps_registration(moved_set())))""",
    "moved sets": "report(*(keeps_registration(moved_set()) for _ in range(20)))",
}


@pytest.mark.parametrize("case", CASES)
def test_registration_is_kept(lab, engine, case):
    assert run(lab.way(engine), PRELUDE + CASES[case]) == [True] * 20


def moved_set_is_missed_after_many_closes(lab):
    """Also the control of the test above: by then there are no scans, and a set can be missed."""
    script = "report(all(in_new_set() for _ in range(20)), keeps_registration(moved_set()))"
    way = lab.way("b4ns-run", ["--early-sockets=false"])
    return run(way, PRELUDE + script) == [True, False]


@pytest.mark.parametrize("without", [[], ["kcmp"]], ids=["kcmp", "no-kcmp"])
@pytest.mark.parametrize("shared", [False, True], ids=["alone", "shared"])
def test_duplicates_near_and_far_are_replaced(lab, shared, without):
    script = f"""
        import select
        many, line, found = open_descriptors(2000), socket.socketpair(), []
        for distances in [], [1], [-3], [900], [-1900], [2, -1, 900, 901, -1800]:
            epoll, sock = select.epoll(), socket.socket()
            sock = socket.socket(fileno=os.dup2(sock.fileno(), 2500))
            numbers = sorted(os.dup2(2500, 2500 + distance) for distance in distances)
            copies = [socket.socket(fileno=number) for number in numbers]
            for fd in many[1000:1600]:
                epoll.register(fd, select.EPOLLIN)
            for copy in copies:
                epoll.register(copy, select.EPOLLOUT)
            if {shared}:  # a message in flight holds the old socket, as another process would
                socket.send_fds(line[0], [b"x"], [2500])
            sock.connect(REMOTE)
            found.append(all(copy.getpeername() == REMOTE for copy in copies))
            found.append(sorted(epoll.poll(0)) == [(n, select.EPOLLOUT) for n in numbers])
            for each in sock, *copies:
                each.close()
        report(*found)
    """
    assert run(lab.way("b4ns-run", without=without), script) == [True] * 12
