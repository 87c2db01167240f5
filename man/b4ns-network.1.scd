b4ns-network(1)

# NAME

b4ns-network - follow a container's own network, and enforce its egress rules
there

# SYNOPSIS

*b4ns-network* [--debug] [_CONTAINER_]

*b4ns-network* --help|--version

# DESCRIPTION

Under a container engine, b4ns changes how fast a connection is, but never
whether it is made or where it ends. Only the container's own flags may open
more. An egress rule applies to everything that the container sends, or the
container does not run.

A worker of *b4ns-supervisor*(1) or *b4ns-oci*(1) starts this helper at the
container's first call on an IP socket, and again when its network has changed.
The helper examines the network, installs the firewall, and exits. There is no
need to run it by hand. _CONTAINER_ is a name for the log.

A container is _under an engine_ if *b4ns-oci*(1) runs it, or if its bundle has
a path that Podman, Buildah or containerd makes. Any other that has no network
gets the host's, as under *b4ns-run*(1), but an interface only
with *--interface*.

The interface of *b4ns*(7) does not count as a network for a container that has
it to itself, since its relay enforces the rules. Once the namespace is shared
it does, for THE FIREWALL and REFUSALS.

# WHAT IS SWITCHED

A TCP connect gets a host socket if all of these hold:

. The container's own route to the address, routing rules included, leaves by a
  link that the engine gave it. A route into a tunnel stays there.
. That link leads to pasta or slirp4netns, directly or over a bridge, and this
  _forwarder_ carries TCP for that address family. Without an engine, any
  Ethernet link will do.
. The address is not one that the forwarder maps, such as 169.254.1.2 or
  10.0.2.0/24, and is on none of the engine's networks. A subnet that pasta has
  copied from the host is the LAN, and is switched.
. On a bridge, the engine's firewall lets the connection out, masqueraded and
  not redirected. To learn that, the worker sends a TCP SYN from the container.
  The nftables table _b4ns-probes_ in the engine's namespace reports it after
  the engine's last rule, and drops it, so it never leaves the machine.

Everything else stays on the container's network, as it would without b4ns. A
change of links, addresses, routes or nftables applies from the next connect. A
change of legacy iptables, or a new container in the network, applies within 0.1
seconds. Open connections stay open.

## Containers that are left alone

Nothing is switched, and *b4nsctl status* says why, if:

- the forwarder has an option that b4ns does not know, or that picks its
  outbound address or interface, or is neither pasta nor slirp4netns;
- the container's namespace has a firewall that is not b4ns's, or a routing rule
  that selects by source, user or mark;
- it is on a bridge, and the kernel lacks nf_tables;
- the container has CAP_NET_ADMIN, or shares its network with a container under
  b4ns that has it. An *--allow* among its own flags lifts this last reason.

## Closed networks

A destination is _closed_ if the container has no link, or no route to it, or if
the forwarder or the engine's firewall would drop the connection. That is so
with *--network=none*, on an internal network, and with pasta's *--no-tcp*.

An *--allow* among the container's own flags opens what it names, with host
sockets, and its own *--publish* and *--route* apply. Settings for all
containers only restrict: their *--deny* applies, while their *--allow*,
*--publish*, *--route* and *--udp* do nothing. A container with no link gets the
relay of *b4ns-dns*(1) if its own flags have an *--allow*; one on an internal
network does not. An *--allow* also opens an address family that the network
lacks.

# THE FIREWALL

With rules that deny something, the container's namespace gets an nftables table
whose name starts with _b4ns-_. It enforces the rules for UDP, ping, raw IP, and
TCP that stays inside. A denied send fails with EPERM. The container's first
datagram or raw socket waits until the table is in force. Packet and XDP
sockets, which send below it, fail with EPERM.

Loopback, the container's own addresses, IPv6 neighbour discovery, open TCP
connections and answers to incoming traffic always pass. The denial that an
*--allow* implies also exempts the subnets of the container's bridges, and port
53 of the forwarder's name server; with *--dns=false*, it exempts port 53
nowhere. A *--deny* that matches has no such exemptions.

An address that the forwarder maps to the host, such as that of
_host.containers.internal_, matches *host*, and also a rule for the address that
it stands for. A new address of the host reaches the table within milliseconds.

The table outlives a worker and its keeper, is installed again if someone
flushes it, and is removed when the container ends. The kernel needs nf_tables
and nft_ct.

# REFUSALS

A container whose rules deny something does not run if:

- it has a network, and CAP_NET_ADMIN, which could remove the table. Of the
  engines, only Podman shows beforehand that a container will have no network.
  Without *b4ns-oci*(1), a first process that has entered a user namespace of
  its own counts as having that capability;
- it shares a network with a container that has CAP_NET_ADMIN. Whichever of the
  two comes later is refused;
- it shares a network with a container whose own flags have other rules, since
  one firewall serves both. A pod's infra container does not count;
- it has a network or an engine, and its profile does not trap *socket*(2);
- it has no network namespace, or its profile is not b4ns's;
- it has a network, and the table cannot be installed.

Under *b4ns-oci*(1), *create* fails with the cause. If the cause shows only
later, or under *b4ns-supervisor*(1), the container is killed and the log has
the cause. A reload that would lead to one of these keeps the old rules, except
that the containers of a network may have different rules after it. Traffic that
stays inside must then pass all of them.

# EXIT STATUS

0 if the worker has its answer, 1 on failure, and 2 on bad usage.

# SEE ALSO

*b4ns-oci*(1), *b4ns-policy*(5), *b4ns*(7), *nft*(8), *pasta*(1),
*slirp4netns*(1)
