# SPDX-License-Identifier: MIT
"""What is measured. A load takes a contender and a duration, and returns one figure."""

from collections.abc import Callable
from dataclasses import dataclass

from . import applications, basic, names, neighbours, podman, policy, proxy, scale, udp
from .applications import NGINX, REDIS, Server
from .commands import ECHO, SINK
from .contenders import (
    B4ns,
    B4nsCrun,
    B4nsRun,
    Contender,
    EarlyYardstick,
    Late,
    Launcher,
    MinimalSwitcher,
    Native,
    NativeAgain,
    Pasta,
    Podman,
    RootfulVeth,
    Slirp4netns,
    SystemPasta,
    Tinyproxy,
)


@dataclass(frozen=True)
class Load:
    title: str
    unit: str
    measure: Callable[[Contender, float], float]
    applies_to: Callable[[Contender], object] = lambda contender: True
    max_rounds: int | None = None
    max_peer_rounds: int | None = None
    length: int = 1  # of a sample, in multiples of --milliseconds
    remote_servers: tuple[Server, ...] = ()
    networks: neighbours.Networks | None = None  # with these, `measure` takes a Pair
    local_only: bool = False  # whether LocalOnly contenders may take part
    extras: tuple[type, ...] = ()  # the OnRequest contenders that take part
    weight: int = 1  # its share of --minutes


# The fewest rounds that give a median a confidence interval.
MIN_ROUNDS = 6

# The samples of the groups `flat` and `proxy` are slow to set up. The first number is enough for
# the wide limits of `flat`, and the second for a figure that no target needs.
FLAT_ROUNDS, FEW_ROUNDS = 10, 3

# Podman takes longer to start and remove a container than a sample takes.
PODMAN_ROUNDS, PODMAN_WEIGHT = 16, 3

# The targets of the group `udp` need pasta in every round, and it is slow to start.
UDP_ROUNDS = 16

# The comparison with a forward proxy has no target.
FORWARD_PROXY_ROUNDS = 10


def not_minimal(contender):
    return not isinstance(contender, MinimalSwitcher)


def without_target(title, unit, measure, length):
    return Load(title, unit, measure, not_minimal, max_rounds=MIN_ROUNDS, length=length)


def both_ends(name, title, server, client, length, client_extras=()):
    """Two loads: one with the server under the contender, and one with the client."""
    shared = {"applies_to": not_minimal, "max_peer_rounds": MIN_ROUNDS, "length": length}
    inbound = applications.server_inside(server, client)
    outbound = applications.client_inside(server, client)
    return {
        f"{name}-server": Load(f"{title}, server inside", "requests/s", inbound, **shared),
        f"{name}-client": Load(
            f"{title}, client inside",
            "requests/s",
            outbound,
            remote_servers=(server,),
            extras=client_extras,
            **shared,
        ),
    }


def paired(title, unit, measure, networks, length=1):
    """A load with a container at each end."""
    options = {"max_peer_rounds": MIN_ROUNDS, "length": length, "networks": networks}
    return Load(title, unit, measure, networks.include, local_only=True, **options)


def policy_load(title, unit, measure, applies_to, **options):
    return Load(title, unit, measure, applies_to, max_peer_rounds=MIN_ROUNDS, length=2, **options)


def to_unix(title, unit, name, port):
    return policy_load(
        title, unit, policy.to_unix(name, port), policy.reaches_unix, local_only=True
    )


def is_b4ns(contender):
    return isinstance(contender, B4ns)


def scale_load(title, measure, rounds=3):
    """Each figure is a ratio, and its samples are long."""
    return Load(title, "times", measure, lambda c: isinstance(c, B4nsCrun), max_rounds=rounds)


def relayed(title, unit, measure, length=2):
    def applies_to(contender):
        return isinstance(contender, Native | B4nsRun | Pasta | Slirp4netns)

    return Load(title, unit, measure, applies_to, max_rounds=UDP_ROUNDS, length=length)


def with_and_without_names(name, title, load):
    return {
        f"{name}-{count}": Load(
            f"{title}, with {count:,} rules by name",
            "µs",
            names.under_rules(load, count),
            is_b4ns,
            length=2,
            remote_servers=(names.RESOLVER,),
        )
        for count in (0, 10_000)
    }


def beside_forward_proxy(title, unit, load):
    return Load(
        title,
        unit,
        names.one_domain(load),
        b4ns_or_native,
        max_rounds=FORWARD_PROXY_ROUNDS,
        length=2,
        remote_servers=(names.RESOLVER, NGINX),
        extras=(Tinyproxy,),
    )


def b4ns_or_native(contender: Contender) -> bool:
    return isinstance(contender, B4ns | Native) and not isinstance(contender, NativeAgain)


def in_both_crowds(name: str, title: str, length: int = 1, **options: object) -> dict[str, Load]:
    """Two loads of crowded.c."""
    defaults = {"applies_to": b4ns_or_native, "extras": (Late,)}
    return {
        f"{name}-{count}": Load(
            f"{title}, among {count:,} descriptors",
            "µs",
            basic.timed(f"{name}-{count}", extra_seconds=2),
            max_rounds=FLAT_ROUNDS,
            max_peer_rounds=FEW_ROUNDS,
            length=length,
            **defaults | options,
        )
        for count in (100, 10_000)
    }


def proxy_load(title: str, upstreams: str, length: int, rounds: int = FEW_ROUNDS) -> Load:
    return Load(
        f"nginx with 10,000 idle clients, proxying {title}",
        "µs",
        proxy.request_time(upstreams),
        lambda c: b4ns_or_native(c) or isinstance(c, Pasta),
        max_rounds=rounds,
        length=length,
        remote_servers=(NGINX,),
        extras=(Late,),
    )


def price_load(title: str, measure: Callable[[Contender, float], float]) -> Load:
    return Load(title, "µs", measure, is_b4ns, extras=(Late,))


def podman_load(
    title: str, unit: str, measure: Callable, length: int, kinds: type = Podman | Native
) -> Load:
    return Load(
        title,
        unit,
        measure,
        lambda c: isinstance(c, kinds),
        max_rounds=PODMAN_ROUNDS,
        length=length,
        extras=(Podman,),
        weight=PODMAN_WEIGHT,
    )


def podman_server(title: str, server: Server, client: Callable) -> Load:
    return podman_load(title, "requests/s", applications.server_inside(server, client), 8)


PODMAN = {
    # pasta can stall on a longer stream.
    "podman-stream": podman_load("one TCP stream to a published port", "Gbit/s", podman.stream, 2),
    "podman-get": podman_server("Redis GET, published", REDIS, applications.redis_benchmark("get")),
    "podman-keep-alive": podman_server("nginx, keep-alive, published", NGINX, applications.wrk()),
    "podman-pgbench": podman_load(
        "pgbench, from the host's loopback", "transactions/s", podman.pgbench, 8
    ),
    "podman-close": podman_server(
        "nginx, no keep-alive, published", NGINX, applications.wrk(keep_alive=False)
    ),
    "podman-start-up": podman_load(
        "podman run -p of true, from start to exit", "ms", podman.start_up, 1, Podman
    ),
}

BASIC = {
    "stream": Load(
        "one TCP stream, outbound", "Gbit/s", basic.timed("streams-1"), extras=(SystemPasta,)
    ),
    "round-trip": Load("one byte there and back", "µs", basic.timed("round-trip")),
    "file": Load("open, fcntl, close of a file", "µs", basic.timed("file")),
    "connect": Load(
        "socket, connect, read, close", "µs", basic.timed("connect"), extras=(EarlyYardstick,)
    ),
    "start-up": Load(
        "running true, from start to exit", "ms", basic.start_up, lambda c: isinstance(c, Launcher)
    ),
    "memory": Load(
        "PSS of all that serves one container",
        "KiB",
        basic.memory,
        lambda c: c.publishes and not isinstance(c, RootfulVeth),
        max_rounds=3,
    ),
    "size": Load(
        "library and supervisor, stripped", "KiB", basic.size, lambda c: c.files(), max_rounds=1
    ),
}

UDP_WAYS = {udp.outbound: "outbound", udp.published: "to a published port"}

GROUPS = {
    "podman": PODMAN,
    "basic": BASIC,
    "go": {
        "connect-go": Load(
            "Go's net.Dial, read, close",
            "µs",
            basic.connect_from_go,
            max_peer_rounds=MIN_ROUNDS,
            length=2,
            extras=(EarlyYardstick,),
        )
    },
    "redis": {
        **both_ends("get", "Redis GET", REDIS, applications.redis_benchmark("get"), 3),
        **both_ends("set", "Redis SET", REDIS, applications.redis_benchmark("set"), 3),
    },
    "http": {
        **both_ends("keep-alive", "nginx, keep-alive", NGINX, applications.wrk(), 2),
        **both_ends(
            "close",
            "nginx, no keep-alive",
            NGINX,
            applications.wrk(keep_alive=False),
            2,
            client_extras=(EarlyYardstick,),
        ),
    },
    "price": {
        "tcp-socket": price_load("socket and close, TCP", basic.timed("tcp-socket")),
        "unix-socket": price_load("socket and close, Unix", basic.timed("unix-socket")),
        "inside": price_load("connect to a server inside", basic.timed("inside")),
        "alternating": price_load("connect inside and outside in turn", basic.timed("alternating")),
        "random": price_load("connect inside or outside at random", basic.timed("random")),
        "accepting": price_load("connect to a published port", basic.accepting),
    },
    "flat": {
        **in_both_crowds("plain", "connect"),
        **in_both_crowds(
            "registered",
            "connect, once added to an epoll set",
            applies_to=not_minimal,  # it does not renew epoll registrations
            extras=(Late, EarlyYardstick),
        ),
        **in_both_crowds("duplicated", "connect, once duplicated"),
        **in_both_crowds("new-set", "connect after epoll_create"),
        **in_both_crowds("forked", "connect in a new child", length=2),
        **in_both_crowds("inherited", "connect in a new child, on its parent's socket", length=2),
    },
    "proxy": {
        "proxy-outside": proxy_load("to the outside", proxy.OUTSIDE_ONLY, 4, MIN_ROUNDS),
        "proxy-alternating": proxy_load("inside and outside in turn", proxy.IN_TURN, 4),
        "proxy-random": proxy_load("inside or outside at random", proxy.AT_RANDOM, 8),
    },
    "sizes": {
        f"http-{kib}k": without_target(
            f"nginx, a file of {kib:,} KiB, server inside",
            "requests/s",
            applications.server_inside(NGINX, applications.wrk(kib, connections=4)),
            length=2,
        )
        for kib in applications.FILE_KIB
    },
    "streams": {
        f"streams-{count}": without_target(
            f"TCP streams, outbound, {count} at once",
            "Gbit/s",
            basic.timed(f"streams-{count}"),
            length=2,
        )
        for count in (1, 2, 4, 8)
    },
    "cpu": {
        "cpu": without_target(
            "all processes, at a paced 1 Gbit/s", "% of a CPU", basic.cpu_use, length=8
        )
    },
    "policy": {
        **{
            f"rules-{count}": policy_load(
                f"connect, with {count:,} egress rules", "µs", policy.connect_under(count), is_b4ns
            )
            for count in (0, 10_000)
        },
        "unix-stream": to_unix("one stream to a Unix socket", "Gbit/s", "streams-1", SINK),
        "unix-round-trips": to_unix(
            "one byte to a Unix socket and back", "round trips/s", "round-trips", ECHO
        ),
        **{
            f"udp-{way.__name__}": policy_load(
                f"with --udp, 64 bytes each, {title}",
                "packets/s",
                way("datagrams-64", ["--udp"]),
                lambda c: isinstance(c, Native | B4ns),
            )
            for way, title in UDP_WAYS.items()
        },
    },
    "names": {
        **with_and_without_names("names", "connect", "named-connect"),
        **with_and_without_names("lookup", "getaddrinfo", "lookup"),
        "download": beside_forward_proxy("a download from an allowed name", "Gbit/s", "download"),
        "requests": beside_forward_proxy("look up, connect and fetch 1 KiB", "µs", "requests"),
    },
    "udp": {
        **{
            f"{way.__name__}-{size}": relayed(
                f"UDP, {size:,} bytes each, {title}", "packets/s", way(f"datagrams-{size}")
            )
            for way, title in UDP_WAYS.items()
            for size in (64, 1400)
        },
        "udp-round-trip": relayed("UDP there and back", "µs", udp.outbound("datagram-round-trip")),
        "connect-in-flood": relayed(
            "TCP connect during a UDP flood", "µs", udp.outbound("connect-in-flood"), 8
        ),
    },
    "neighbours": {
        "one-node": paired(
            "one TCP stream, on one node", "Gbit/s", neighbours.stream, neighbours.ONE_NODE, 3
        ),
        "two-nodes": paired(
            "one TCP stream, across two nodes", "Gbit/s", neighbours.stream, neighbours.TWO_NODES, 3
        ),
        "entries-10": paired(
            "connect to another node, 10 known entries",
            "µs",
            neighbours.connect,
            neighbours.SMALL_CLUSTER,
            2,
        ),
        "entries-10000": paired(
            "connect to another node, 10,000 known entries",
            "µs",
            neighbours.connect,
            neighbours.LARGE_CLUSTER,
            2,
        ),
        "new-listener": paired(
            "from listen until another node has connected",
            "ms",
            neighbours.new_listener,
            neighbours.SMALL_CLUSTER,
        ),
    },
    "scale": {
        **{
            f"scale-{name}": scale_load(f"{title}, relative to a tenth as many", *rest)
            for name, (title, *rest) in scale.SIZED.items()
        },
        **{
            f"beside-{verb}": scale_load(
                f"connect beside {title}, relative to a busy loop", scale.beside(verb)
            )
            for verb, (title, *_) in scale.HOSTILE.items()
        },
    },
}

GROUP_TITLES = {
    "podman": "Podman's published ports",
    "basic": "Sockets, files, start-up and size",
    "go": "A Go client",
    "redis": "Redis",
    "http": "HTTP",
    "price": "The price of early sockets",
    "flat": "Connects in a small and a large process",
    "proxy": "A reverse proxy",
    "sizes": "HTTP by file size",
    "streams": "Parallel streams",
    "cpu": "CPU use",
    "policy": "Rules, Unix sockets and --udp",
    "names": "Rules by name",
    "udp": "Relayed UDP",
    "neighbours": "Between containers",
    "scale": "Scale and hostile neighbours",
}

# They are slow and have no targets, so they run only when asked for.
OPTIONAL_GROUPS = ["sizes", "streams", "scale"]

LOADS = {name: load for group in GROUPS.values() for name, load in group.items()}
DEFAULT_LOADS = [name for group in GROUPS if group not in OPTIONAL_GROUPS for name in GROUPS[group]]
