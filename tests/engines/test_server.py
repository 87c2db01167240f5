# SPDX-License-Identifier: MIT
"""b4ns_server_start and its fellows, called by runtime.c in the order that each test gives."""

import errno
import json
import os
import re
import signal
import socket

import harness
import pytest
from harness import wait_until
from harness.observe import (
    connector,
    hold_descriptors_in_flight,
    keeper_of,
    port_is_free,
    try_connect,
    wait_for_end,
)

NO_NEW_PRIVS = "0x400"
TRAP_DUP = "0x80"
CAP_NET_ADMIN, CAP_SYS_PTRACE = "12", "19"
ENTER = ["unshare", "user,net", "enter", NO_NEW_PRIVS]
NEVER = ["python", "print('ran')"]


def spawn(lab, *steps, prefix=(), **options):
    return lab.host.spawn([*prefix, harness.program("engines/runtime"), *steps], **options)


def output(lab, *steps, **options):
    return spawn(lab, *steps, **options).wait(check=True).stdout.split("\n")[:-1]


def refusal(lab, *steps, **options):
    """The step that failed, its errno, and its message."""
    process = spawn(lab, *steps, **options).wait()
    assert (process.returncode, process.stdout) == (125, ""), process
    step, code, message = re.fullmatch(r"(\S+) failed with (\d+): (.*)\n", process.stderr).groups()
    return step, errno.errorcode[int(code)], message


def connects(lab):
    """The last step of a container that connects out for each line of its input."""
    return ["python", connector(lab)[2]]


def container(lab, *settings, id="web", **options):
    return spawn(lab, *settings, "start", id, *ENTER, *connects(lab), **options).expect("started")


def status(lab):
    return json.loads(lab.host.run(["b4nsctl", "status", "--json"]).stdout)["containers"]


def assert_nothing_left(lab):
    wait_until(lambda: not harness.product_processes(), "the end of the server")
    assert [path for path in lab.runtime_dir.rglob("*") if not path.is_dir()] == []


def test_server_is_no_child_and_ends_if_no_container_comes(lab):
    runtime = spawn(
        lab, "set", "publish", "8080:80", "start", "web", "children", "pause", "held", "free"
    ).expect("held")
    assert "no child" in runtime.stdout
    assert not port_is_free(lab, 8080)
    assert refusal(lab, "find", "web")[:2] == ("find", "ESRCH")
    runtime.wait(check=True)
    assert_nothing_left(lab)
    assert port_is_free(lab, 8080)


def test_descriptor_tells_of_the_end_once_all_is_released(lab):
    child = ["fork", *ENTER, "python", "import sys; print('inside'); sys.stdin.readline()"]
    parent = ["parent", "poll", "100", "wait", "poll", "9000", "pause", "over"]
    runtime = spawn(lab, "set", "publish", "8080:80", "start", "web", *child, *parent)
    runtime.expect("inside").expect("running").send("\n")
    assert runtime.expect("over").stdout.split()[-2] == "ended"
    assert port_is_free(lab, 8080) and status(lab) == []


@pytest.mark.parametrize("worker_is", ["well", "stopped", "without its keeper"])
def test_stop_frees_the_ports_and_fails_later_calls(lab, worker_is):
    first = container(lab, "set", "publish", "8080:80")
    assert try_connect(first) == "connected"
    worker = status(lab)[0]["worker"]
    if worker_is == "stopped":
        os.kill(worker, signal.SIGSTOP)
    if worker_is == "without its keeper":
        os.kill(keeper := keeper_of(worker), signal.SIGKILL)
        wait_for_end(keeper)
    assert output(lab, "find", "web", "stop", "poll", "0", "stop") == ["ended"]
    assert port_is_free(lab, 8080)
    assert try_connect(first) == "ENOSYS"
    assert_nothing_left(lab)


def test_exec_is_found_by_id_and_has_the_rules_past_the_first_process_and_a_crash(lab):
    first = container(lab, "set", "config", lab.write("rules", "# none\n"))
    join = ["find", "web", "from-fd", "undumpable", "setns", str(first.pid), "enter", "0"]
    second = spawn(lab, *join, *connects(lab)).expect("started")
    first.wait(check=True)
    assert try_connect(second) == "connected"

    (entry,) = status(lab)
    assert entry["id"] == "web"
    lab.write("rules", f"deny {lab.remote.ipv4}\n")
    os.kill(entry["worker"], signal.SIGHUP)
    wait_until(lambda: try_connect(second) == "EACCES", "the reload")
    os.kill(entry["worker"], signal.SIGKILL)
    wait_until(lambda: status(lab)[0].get("worker") not in (None, entry["worker"]), "a worker")
    assert try_connect(second) == "EACCES"
    second.wait(check=True)
    assert_nothing_left(lab)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["enter", NO_NEW_PRIVS], "not in the container's network namespace"),
        (ENTER, "not in the container's network namespace"),
        (["setns", "PID", "load", "attach", "", TRAP_DUP], "other traps"),
        (["setns", "PID", "enter", "0"], "could trace this process"),
        (["attach-stdin"], "not a seccomp notify descriptor"),
    ],
    ids=["the host's network", "another network", "another filter", "dumpable", "no filter"],
)
def test_exec_that_does_not_fit_is_refused(lab, steps, message):
    first = container(lab)
    steps = [str(first.pid) if word == "PID" else word for word in steps]
    assert message in refusal(lab, "find", "web", *steps, *NEVER)[2]
    assert try_connect(first) == "connected"


def test_id_is_unique_may_hold_any_text_and_is_free_after_a_kill(lab):
    id = "../a b\n" + "x" * 300
    first = container(lab, id=id)
    assert output(lab, "find", id, "poll", "0") == ["running"]
    assert refusal(lab, "find", "x" * 300)[1] == "ESRCH"
    assert spawn(lab, "start", id).wait().stderr.startswith(f"start failed with {errno.EEXIST}")
    worker = status(lab)[0]["worker"]
    for pid in keeper_of(worker), worker:
        os.kill(pid, signal.SIGKILL)
        wait_for_end(pid)
    first.kill()
    assert try_connect(container(lab, id=id)) == "connected"


def test_only_an_id_needs_a_runtime_directory(lab):
    unset = {"env": {"XDG_RUNTIME_DIR": None}}
    assert try_connect(container(lab, id="", **unset)) == "connected"
    for step in "start", "find":
        assert "XDG_RUNTIME_DIR" in refusal(lab, step, "web", **unset)[2]


def test_server_is_not_found_from_another_network(lab):
    container(lab)
    assert output(lab, "unshare", "user", "find", "web") == []
    assert refusal(lab, "unshare", "user,net", "find", "web")[1] == "ESRCH"


def test_server_that_cannot_pass_a_descriptor_says_so(lab):
    limited = {"prefix": ["prlimit", "--nofile=100"]}
    container(lab, **limited)
    assert output(lab, "find", "web") == []
    hold_descriptors_in_flight(lab, 200)
    assert refusal(lab, "find", "web")[1] == "ETOOMANYREFS"
    assert refusal(lab, "start", "db", **limited)[1] == "ETOOMANYREFS"


def test_another_users_socket_is_not_taken_for_a_server(lab):
    first = container(lab)
    (path,) = lab.runtime_dir.glob("b4ns/id-*")
    assert output(lab, "find", "web") == []
    first.wait()
    assert_nothing_left(lab)
    roots = lab.host.socket(socket.AF_UNIX)
    roots.bind(str(path))
    path.chmod(0o777)
    roots.listen()
    assert refusal(lab, "find", "web")[1] == "EPERM"


@pytest.mark.parametrize(
    ("steps", "code", "message"),
    [
        (["set", "publish", "7000:80"], "EADDRINUSE", "address already in use"),
        (["set", "outbound-addr", "192.0.2.99"], "EADDRNOTAVAIL", "no such address"),
        (["option", "--nonsense"], "EINVAL", "unknown flag '--nonsense'"),
        (["option", "--traits=none, tall"], "EINVAL", "unknown word 'tall'"),
        (["option", "--stderr=/proc/none"], "ENOENT", "cannot write /proc/none"),
    ],
)
def test_start_fails_with_the_cause(lab, steps, code, message):
    lab.host.socket().bind(("", 7000))
    step, found, text = refusal(lab, *steps, "start", "web")
    assert (step, found) == ("start", code) and message in text
    assert_nothing_left(lab)


def test_missing_server_is_named(lab):
    with harness.hidden(harness.installed("libexecdir")):
        _, code, message = refusal(lab, "start", "")
    assert code == "ENOENT" and "b4ns/b4ns-server" in message


def test_server_has_the_policy_as_it_was_read(lab):
    """Reserved ports, text, a pipe, and paths that were relative to another directory."""
    server = lab.host.socket(socket.AF_UNIX)
    server.bind(str(lab.mkdir(lab.dir / "here") / "db.sock"))
    (lab.dir / "here/db.sock").chmod(0o777)
    server.listen()
    os.mkfifo(fifo := lab.dir / "fifo", 0o644)
    settings = ["cd", "here", "set", "route", "10.0.0.1:5432=unix:db.sock", "cd", "/"]
    settings += ["set", "publish", "8080:80", "reserve", "set", "config", fifo]
    settings += ["parse", f"deny {lab.remote.ipv4}:2\r\n"]
    targets = [("10.0.0.1", 5432), *((lab.remote.ipv4, port) for port in (1, 2, 3))]
    code = f"import socket\nfor to in {targets}: print(socket.socket().connect_ex(to))"
    runtime = spawn(lab, *settings, "start", "", *ENTER, "python", code)
    fifo.write_text(f"deny {lab.remote.ipv4}:1\n" + "# padding\n" * 100_000)
    results = [int(line) for line in runtime.wait(check=True).stdout.split()]
    assert results == [0, errno.EACCES, errno.EACCES, errno.ECONNREFUSED]


@pytest.mark.parametrize(("mark", "result"), [([], "connected"), (["end-defaults"], "ENETUNREACH")])
def test_defaults_open_nothing_under_an_engine(lab, mark, result):
    settings = ["set", "allow", "any", *mark, "option", "--engine"]
    assert try_connect(container(lab, *settings)) == result


@pytest.mark.uninstrumented("a sanitizer has its own malloc")
@pytest.mark.parametrize(
    ("steps", "returncode"),
    [
        (["unshare", "user,net", "forbid-allocation", "enter", "0"], 0),
        (["forbid-allocation", "enter", NO_NEW_PRIVS], 125),
        (["forbid-allocation", "enter", "0"], 125),
        (["unshare", "user,net", "forbid-allocation", "install"], 124),
    ],
    ids=["served", "refused", "not loaded", "control"],
)
def test_enter_allocates_nothing(lab, steps, returncode):
    assert spawn(lab, "start", "", *steps, "python", "").wait().returncode == returncode


@pytest.mark.parametrize(("flags", "expected"), [("0", "0"), (NO_NEW_PRIVS, "1")])
def test_no_new_privs_is_set_only_on_request(lab, flags, expected):
    code = "print(open('/proc/self/status').read().split('NoNewPrivs:')[1].split()[0])"
    steps = ["start", "", "unshare", "user,net", "enter", flags, "python", code]
    assert output(lab, *steps) == [expected]


BESIDE_A_FILTER = """
import ctypes, os, socket
libc = ctypes.CDLL(None, use_errno=True)
print(socket.create_connection(("{}", 7000)).getsockname()[0])
libc.syscall(425, 1, None)  # io_uring_setup
print(ctypes.get_errno())
libc.listen(socket.socket().detach(), 1)
print(ctypes.get_errno())
"""


@pytest.mark.parametrize("order", ["before", "after"])
def test_both_filters_hold_beside_one_that_denies_by_default(lab, order):
    connector(lab)
    own, enter = ["own-filter", "listen"], ["enter", "0"]
    steps = [*own, *enter] if order == "before" else [*enter, *own]
    code = BESIDE_A_FILTER.format(lab.remote.ipv4)
    found = output(lab, "start", "", "unshare", "user,net", *steps, "python", code)
    assert found == [lab.host.ipv4, str(errno.ENOSYS), str(errno.EDOM)]


@pytest.mark.parametrize(
    "steps",
    [
        ["unshare", "user,net", "undumpable", "enter", "0"],
        ["unshare", "user,net,pid", "fork", "enter", "0", "CONNECTS", "parent", "wait"],
        ["unshare", "user,net", "load", "attach", "", "0"],
    ],
    ids=["not dumpable", "as process 1", "with the compiled filter"],
)
def test_container_is_served(lab, steps):
    at = steps.index("CONNECTS") if "CONNECTS" in steps else len(steps)
    steps = [*steps[:at], *connects(lab), *steps[at + 1 :]]
    assert try_connect(spawn(lab, "start", "web", *steps).expect("started")) == "connected"
    assert [entry["id"] for entry in status(lab)] == ["web"]


def test_filter_without_a_trap_is_refused(lab):
    steps = ["start", "", "unshare", "user,net", "load", "attach", "", TRAP_DUP]
    assert "lacks traps" in refusal(lab, *steps, *NEVER)[2]


def test_parent_attaches_its_child(lab):
    binds = "import socket; socket.create_server(('127.0.0.1', 80)); print('bound')"
    child = ["fork", "unshare", "user,net", "load", "suspend", "python", binds]
    assert output(lab, "start", "", *child, "parent", "attach-child", "wait") == ["bound"]


def test_names_resolve_at_the_addresses_in_the_containers_own_root(lab):
    lab.resolv_conf("nameserver 127.0.0.53\n")
    hosts = lab.host.socket(type=socket.SOCK_DGRAM)
    hosts.bind(("127.0.0.53", 53))
    root = lab.mkdir(lab.dir / "root")
    (lab.mkdir(root / "etc") / "resolv.conf").write_text("nameserver 198.51.100.7\n")
    inside = ["unshare", "user,net", "chroot", root, "undumpable", "enter", "0", "pause", "served"]
    runtime = spawn(lab, "start", "", *inside).expect("served")
    with harness.Machine(lab, "container", None, pid=runtime.pid).entered():
        client = lab.cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    query = bytes.fromhex("1234 0100 0001 0000 0000 0000") + b"\x03web\0\0\1\0\1"
    client.sendto(query, ("198.51.100.7", 53))
    assert hosts.recv(99)[2:] == query[2:]


def test_container_in_the_hosts_network_is_refused_and_that_is_left_alone(lab):
    def network():
        sysctl = "/proc/sys/net/ipv4/ip_unprivileged_port_start"
        return lab.host.run(["sh", "-c", f"ip -4 address; ip rule; cat {sysctl}"]).stdout

    before = network()
    step, code, message = refusal(lab, "start", "", "unshare", "user", "enter", "0", *NEVER)
    assert (step, code) == ("enter", "EINVAL") and "no network namespace of its own" in message
    assert network() == before
    assert_nothing_left(lab)


def test_container_that_could_trace_its_server_is_refused(lab):
    in_engine = {"prefix": lab.host.engine}
    steps = ["start", "", "unshare", "net"]
    _, code, message = refusal(lab, *steps, "enter", "0", *NEVER, **in_engine)
    assert code == "EPERM" and "CAP_SYS_PTRACE" in message
    binds = "import socket; socket.create_server(('127.0.0.1', 80)); print('bound')"
    steps += ["drop-bounding", CAP_SYS_PTRACE, "enter", "0", "python", binds]
    assert output(lab, *steps, **in_engine) == ["bound"]


SENDS = """
import socket
try:
    print(socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("10.9.0.2", 9)))
except OSError as error:
    print(error.errno)
"""


def with_link(lab, *settings, drop, up=True, code=SENDS):
    """A container whose runtime gives it a link of its own, just before it enters."""
    steps = [*settings, "start", "web", "unshare", "user,net", "pause", "unshared"]
    steps += ["drop-bounding", CAP_NET_ADMIN] * drop
    runtime = spawn(lab, *steps, "enter", "0", "python", code).expect("unshared")
    inside = harness.Machine(lab, f"container{runtime.pid}", None, pid=runtime.pid)
    inside.ip("link add eth0 type veth peer name eth1")
    if up:
        inside.ip("link set eth1 up", "link set eth0 up", "address add 10.9.0.1/24 dev eth0")
    runtime.send("\n")
    return runtime


DENY = ["set", "deny", "10.9.0.2"]


def test_rules_hold_on_a_link_of_the_runtimes(lab):
    assert with_link(lab, drop=True).wait().stdout.split() == ["unshared", "1"]
    assert with_link(lab, *DENY, drop=True).wait().stdout.split() == ["unshared", str(errno.EPERM)]


@pytest.mark.parametrize("up", [True, False], ids=["up", "down"])
def test_container_that_could_remove_its_firewall_never_starts(lab, up):
    refused = with_link(lab, *DENY, drop=False, up=up).wait()
    assert (refused.returncode, refused.stdout) == (125, "unshared\n")
    assert "enter failed" in refused.stderr and "CAP_NET_ADMIN" in refused.stderr


def test_exec_that_could_remove_the_firewall_never_starts(lab):
    first = with_link(lab, *DENY, drop=True, code="print('inside'); input()").expect("inside")
    join = ["find", "web", "undumpable", "setns", str(first.pid)]
    assert "CAP_NET_ADMIN" in refusal(lab, *join, "enter", "0", *NEVER)[2]
    assert output(lab, *join, "drop-bounding", CAP_NET_ADMIN, "enter", "0", *NEVER) == ["ran"]


def test_child_of_a_dead_server_does_not_start(lab):
    runtime = spawn(lab, "start", "", "pause", "started", *ENTER, *NEVER).expect("started")
    (server,) = harness.product_processes()
    os.kill(server, signal.SIGKILL)
    wait_for_end(server)
    assert runtime.wait().stdout == "started\n"
    assert runtime.stderr == f"enter failed with {errno.EPIPE}: b4ns-server has ended\n"


def test_log_goes_to_a_file_and_the_runtimes_pipe_is_let_go(lab):
    reader, writer = os.pipe()
    settings = ["option", "--verbose", "option", "--stderr=log"]
    code = f"import os; os.close(2)\n{connector(lab)[2]}"
    runtime = spawn(lab, *settings, "start", "web", *ENTER, "python", code, stderr=writer)
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == ""
    assert try_connect(runtime.expect("started")) == "connected"
    assert re.search(r"container web: .* goes to the host", (lab.dir / "log").read_text())
