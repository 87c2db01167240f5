b4ns-policy(5)

# NAME

b4ns-policy - the flags and files that say where a container may connect and
listen

# DESCRIPTION

The policy flags mean the same for *b4ns-run*(1), *b4ns-supervisor*(1) and
*b4ns-oci*(1), in a configuration file, and for *b4ns_policy_set*(3).

With no flags, a TCP connect to an outside address gets a socket of the host,
and where b4ns is the only network, UDP and ping are relayed: see INTERFACE.
Everything else _stays inside_: it runs in the container's own network
namespace. Under a container engine, a connect is switched only where the
engine's network would take it to the same place: see *b4ns-network*(1).

In every b4ns program, a value may be written *--flag=v*, *--flag v*, *-pv*, *-p
v* or *-p=v*, and a flag without a value also takes *=true* and *=false*. A
policy flag takes a list with commas, and may be repeated. Only egress rules
take names; other addresses are numeric. An IPv6 address with a port goes in
brackets, and an IPv4-mapped address means that IPv4 address.

# ORDER

A TCP connect is decided by the first of these that applies:

. There is a *--route* for its address and port: it goes to one of the targets.
. It is for a port that the container itself has published and bound: it goes to
  that listener.
. It is for loopback or one of the container's own addresses: it stays inside.
  An address that is a copy of the host's counts only if a socket inside listens
  on that port.
. The first egress rule that matches it, in the order given, is a *--deny*: it
  is denied.
. No rule matches it, and there is an *--allow*: it is denied, unless it is for
  a private network of containers.
. The supervisor knows a shortcut to another container at that address, and the
  rules allow that address: it takes the shortcut. One to another node is taken
  only if that node's address and port pass the rules too.
. It is for an IPv6 link-local address or multicast, matches *--ignore*, or
  belongs on the container's own network: it stays inside.
. It gets a socket of the host.

# CONNECTING

*--allow* _DEST_[/tcp|/udp], *--deny* _DEST_[/tcp|/udp]
	These are the _egress rules_. _DEST_ is a subnet, an address, *host*, *any*
	or a name (see NAMES), and may end in :_PORT_ or :_FIRST_-_LAST_. Further
	ports may follow after commas: example.org:80,443. An IPv6 address or subnet
	with a port is written [2001:db8::/32]:443, [2001:db8::]/32:443 or
	2001:db8::/32:443. A subnet covers one family, and *any* is every address of
	both.

	The protocol comes last, in any letter case: 10.0.0.0/8:53/udp. Without one,
	a rule is for every protocol, but one with a port does not match ping.
	An *--allow* for one protocol implies the denial of all that no rule
	matches, in the other protocols too.

	*host* is any address that the host delivers to itself. The host's routing
	table is asked at each connect, so later addresses and local routes count.
	So do the addresses that an engine maps to the host. No rule opens the
	host's loopback; only a route does.

	A denied connect fails at once with *EACCES*. A warning names the address
	and the rule, at most 10 times in 5 seconds. *--verbose* logs every denial.

	If the container has a network of its own, a firewall enforces the rules
	there: see *b4ns-network*(1). Creating an AF_VSOCK socket fails with EPERM.
	Of the rules, only those by name apply to the DNS relay.

*--route* _ADDR_:_PORT_=_TARGET_[,_TARGET_...]
	A TCP connect to _ADDR_:_PORT_, which may be a loopback address, goes to a
	_TARGET_. A target is *unix:*_PATH_, or an address and port of either family
	as the host sees it, the host's loopback included. Egress rules do not apply
	to a route. *getpeername*(2) gives the address that the program asked for.
	An IPv4 socket that is routed to an IPv6 target becomes an IPv6 socket, but
	its addresses are still reported as IPv4.

	Each container takes the targets in turn. It skips one that refuses or is
	unreachable, and tries that one again at its next turn. If all fail, the
	program gets the last error. A blocking connect skips a silent target only
	when TCP gives up on it. A non-blocking connect waits for answers for up to
	50 ms in all and then returns *EINPROGRESS*, so a later refusal reaches the
	program.

	An item of the list that has an *=* starts another route. Repeating
	an _ADDR_:_PORT_ adds targets to it.

*--ignore* _CIDR_|*auto*
	These destinations stay inside. The default is *auto*, which means the
	container's own subnets, followed as they change. Giving a _CIDR_ replaces
	the default, so add *auto* to keep both. The subnets of a bridge always stay
	inside, and one that b4ns or pasta has copied from the host is not the
	container's.

*--outbound-addr* _ADDR_
	The source address of connections through the host, except those to its
	loopback. Give at most one for each family. It must be an address of the
	host at start; if it goes away, connects fail with *EADDRNOTAVAIL*.

*--interface*[=false]
	Give the container an interface that carries UDP and ping: see INTERFACE. It
	is the default where b4ns is the only network.

*--udp*
	Outbound UDP, and each */udp* port, uses sockets of the host in place of the
	relay. Read UDP below first.

*--early-sockets*[=false]
	Give a process that keeps connecting out a host socket from *socket*(2) on,
	so that its *connect*(2) has nothing to replace. See EARLY SOCKETS in
	*b4ns*(7). This changes no verdict. It is the default in every program, and
	has no effect under a profile that lacks the trap.

# LISTENING

*-p*, *--publish* [[_HOST_IP_:]_HOST_PORT_:]_PORT_[/tcp|/udp]
	A program that binds _PORT_ gets a host socket on _HOST_PORT_, which is
	_PORT_ if it is left out. Both may be ranges of the same length, such as
	8000-8009. Without _HOST_IP_, the port is published on every IPv4 and IPv6
	address of the host. A TCP _PORT_ may be published on several host ports and
	addresses, with the accept trap below. A bind to a loopback address is
	published only with *--publish-loopback*.

	A */udp* port is relayed through the interface, with or without egress
	rules, also from several host ports, and a range of them counts as one
	towards the limit of 4096 published ports. With *--udp* each gets a host
	socket instead. With neither an interface nor *--udp*, the container does
	not start.

	A host port that is in use is an error at start. A TCP port is reserved from
	then on, and so is a relayed one. Under *--udp*, a UDP port is reserved
	against other b4ns containers, but against other programs only while the
	container has it bound.

	A TCP socket that binds _PORT_ and connects out comes from _HOST_PORT_,
	under the egress rules. It comes from another port if _HOST_PORT_ is below
	1024 or is not published on its source address, and where it goes by
	a *--route* or over the host's loopback.

	If the program binds _PORT_ on several of its addresses of one family, the
	first socket gets the host's clients and the others stay inside. A server
	that has bound only loopback a second later gets one warning.

*-p*, *--publish* *unix:*_PATH_:_PORT_
	A program that binds TCP port _PORT_ listens on a Unix socket at _PATH_.

*--publish-loopback*
	A bind to a loopback address on a published port is published too. It is for
	servers that listen only on localhost. Whoever can reach the host's port
	then reaches a server that may expect only local clients, so consider giving
	127.0.0.1 as _HOST_IP_. A relayed UDP server must be on 127.0.0.1, not ::1.

	Clients show with their real addresses, and *getsockname*(2) still gives
	loopback. IPv4 clients also reach a TCP server that has only ::1, for which
	this flag implies *--trap-accept*. A relayed UDP socket is bound to every
	address of its family. The flag does not apply to a *--forward*.

*--forward* [_HOST_IP_:]_HOST_PORT_:_PORT_[/any]
	Publish a TCP port with the meaning that an engine's port forwarder gives
	it, which connects to the container's own address. *b4ns-oci*(1) gives this
	flag for Podman's *-p*. It implies *--trap-accept*.

	Clients show with their real addresses, but one from the host's loopback
	shows with the container's own, so it gets none of the trust that servers
	give to 127.0.0.1. With */any*, an IPv6 client reaches a server that has
	only IPv4, and shows in the same way.

	A listener gets a host socket if it is bound to the container's first
	address or to all. Otherwise the worker listens on the host, and
	*b4ns-probe*(1) relays each connection to that address. So the port also
	leads to another container in the same network namespace, and to a listener
	that cannot be switched. Where b4ns is the only network there is no such
	relay.

*--trap-accept*
	A socket listens in one place. With this flag the worker listens in the
	others, inside the container and on further host ports, and gives each
	connection to the program's *accept*(2) as it is. A neighbour on a bridge
	then arrives from its own address, and no process copies its data. It slows
	every *accept*(2) of a container that has a published listener.

	It is implied where a _PORT_ is published twice or for IPv6 alone, and
	*b4ns-oci*(1) says when that program gives it.

*--ignore-bind*
	Publish nothing: every bind stays inside.

# UNIX SOCKETS

With *unix:*_PATH_, b4ns puts a Unix socket in place of the program's TCP
socket. No port is open on the host, and no process copies the data. The program
still sees IP addresses, and a server sees every client as 127.0.0.1 or ::1,
with a made-up port. The socket cannot be used to reach another Unix socket of
the host.

TCP and IP options are checked, remembered and inherited by *accept*(2), but
have no effect. Calls that move data are not trapped, so *recvfrom*(2) gives a
Unix address, and *sendto*(2) with an address fails with EISCONN. A close with
SO_LINGER at zero sends no reset. SO_PEERCRED and SCM_RIGHTS work.

_PATH_ is the host's, and the container need not see it. It has at most 107
bytes, and cannot contain a comma or be an abstract name. A relative path starts
from the working directory. Symbolic links in its directory are resolved at
start, and none is followed afterwards. A reload is refused if a link now leads
to a path that the policy did not have at start.

## Published paths

The directory must exist at start. Whoever may search it and write to the socket
file can connect. The file belongs to the user who runs b4ns. Its mode follows
the umask that *b4ns-run*(1) was started with; under *b4ns-supervisor*(1) and
*b4ns-oci*(1) it is always 0700.

A bind replaces a socket file that is no longer in use. If anything else is at
_PATH_, the bind fails with *EADDRINUSE*. The file is removed when the container
ends, unless another has taken its place. *ss -x* shows it as
_/proc/self/fd/N/NAME_.

A path has one listener. If the program binds _PORT_ several times, for IPv4 and
IPv6 or with SO_REUSEPORT, the first bind gets _PATH_. The others become TCP
listeners inside the container, reachable from any network that it has.

## Routes to a path

Every process of the container connects with the rights of the user who runs
b4ns, and the server's SO_PEERCRED shows that user.

The connect fails with *ECONNREFUSED* if nothing listens at _PATH_, and with
*EACCES* without permission. It waits while the server's backlog is full; a
non-blocking connect waits up to 1 second and then fails with *ETIMEDOUT*.

# NAMES

_DEST_ may be a DNS name, or \*._NAME_ for every name below _NAME_ but not
_NAME_ itself. Letter case and a final dot do not matter. Give the whole name,
with its search domain, and an international one in its xn-- form. A name of
one part needs the final dot, as in db.:5432, so that a mistyped keyword is an
error.

Such a rule matches the addresses that the container has got for the name from
the host's resolvers, through any chain of up to 15 CNAMEs, or that the host's
_/etc/hosts_ had for it at the start or the last reload. It takes its turn among
the other rules, for TCP, relayed UDP and ping. An *--allow* by name never opens
loopback, link-local or the host's own addresses.

An address is remembered for 24 hours after its last lookup or connect, whatever
its TTL, through crashes and reloads. There is room for 16,384. Past that, those
unused for an hour are forgotten, and then a lookup of a new one gets SERVFAIL.

Once there is an *--allow* by name, a question about any name that no such rule
matches gets NXDOMAIN at once, whatever its type and whichever server it is sent
to. TCP port 53 is then open only to the resolvers. An *--allow* of *any*
address lifts both limits, unless it is for port 53 alone. A *--deny* of a name,
with no port or protocol, refuses its questions too. With any rule by name:

- A DNS message over UDP, or over TCP to the resolvers, gets REFUSED unless it
  is a plain query, and loses its EDNS options.
- The container cannot connect to the sockets of nscd, systemd-resolved and the
  other daemons that look up names, nor to the system's D-Bus.
- Answers from a server that the host's _/etc/resolv.conf_ does not name open
  nothing.

Every lookup must pass b4ns. So rules by name are an error with *--dns=false*,
in a container that has a network of its own, and in one that shares its network
namespace with another. Under Podman, use *--network=none*.

A name is not an identity. Every site on an allowed address can be reached, and
whoever controls an allowed name can point it at any other address, on the LAN
too: put a *--deny* for such subnets first. Data can leave in the questions
under an allowed wildcard, and through an allowed server that resolves names
over TLS or HTTPS. The resolvers also see an allowed question's letter case and
fixed fields, such as its id, type and class, as the container has set them. A
*--deny* by name does not stop a program that knows the address.

# INTERFACE

The interface has copies of the host's addresses and default routes. TCP does
not pass through it, and is switched as without it. Its subnets are the host's
LAN, so *--ignore auto* does not keep them inside.

A connect to one of its addresses goes to a socket inside that listens there,
and the egress rules do not apply. If there is none, it goes to that address on
the host, under the rules, where it matches *host*. To find the socket, b4ns
needs the kernel's tcp_diag, and for UDP its udp_diag; without them the connect
or the datagram goes to the host.

A socket that SO_BINDTODEVICE or SO_BINDTOIFINDEX ties to the interface is
switched like any other. After a connect, the option names the host's interface
that leads to the peer, which for the default route has the same name and index
as the container's. It names none on a published port, with
*--outbound-addr*, or if the connection goes over the host's loopback interface.

A UDP datagram or a ping that is sent through the interface is relayed if the
egress rules allow it, from *--outbound-addr* if there is one. Routes are for
TCP alone. Nothing is relayed to an *--ignore* subnet, or to a loopback, IPv6
link-local, multicast or broadcast address, whatever the rules say.

On a network that the engine has closed, such as *--network=none*, *--interface*
in the container's own flags adds the interface, but opens nothing. As for TCP,
only its own *--allow* and *-p* do: give *--interface --allow any* for a whole
network. Settings for all containers add no interface there.

# UDP

This section applies only with *--udp*. *UDP is then confined less than TCP*: a
hostile program can use a UDP socket of the host to reach the host's loopback.
_docs/security.md_ in the source lists the risks. Egress rules that deny
something, in any protocol, are refused together with *--udp*.

A published UDP socket sees each sender's real address. *getsockname*(2) gives
what the program bound, and a connect on the socket is made on the host as
given.

*socket*(2) itself returns a host socket, since no other call need
come before the first send. It stays a host socket if the program sends, binds
port 0, or connects to an outside address. It is replaced by a socket inside if
the program first does one of these:

- connects to loopback, to its own address or to an ignored subnet;
- binds to loopback, or to a fixed port that is not published;
- joins a multicast group or names an interface before the socket has a port.

An unconnected send therefore reaches the container's own loopback or network
only from a socket that is bound inside. musl's resolver does not bind in that
way, so under *--udp* it needs a name server outside loopback.

Each outbound socket is tied to one interface of the host: that of the route to
its peer. An unconnected one uses the interface of *--outbound-addr*, or else of
the default route, so a destination behind another interface needs a connect.
A port that is published on one address outside loopback is tied to that
address's interface. If the host keeps the address on its loopback interface,
the default route's is used, and a connect to that address stays inside.

# CONFIGURATION FILES

*--config* _FILE_
	Applies the settings in _FILE_, as if they stood in place of this flag.

A file has one setting a line: _NAME_ _VALUE_ or _NAME_ = _VALUE_. _NAME_ is a
flag of this page, in any letter case, with or without its dashes. A *#* at the
start of a line or after a space begins a comment. Blank lines, CRLF and a UTF-8
byte order mark are accepted. There is no quoting.

A file cannot name another, and its Unix paths must be absolute. An error is
reported as _FILE_:_LINE_: _cause_, and then none of the file applies.

## Reloading

A container's worker reads its files again on SIGHUP, and logs the outcome.
*b4nsctl status* shows the worker's process id. New connections follow the new
rules, and open ones stay open. Published ports and *--udp* stay as they were
when the container started.

The old rules stay in force if a file is bad, is not a regular file or is named
through a descriptor (such as _/dev/stdin_), if the new rules need a trap that
the container's filter lacks, or if they could not be enforced, as for a
container that has *--udp*. They also stay if a file that had text is now empty
or gone, as while an editor saves it. To drop a file's rules, leave a comment in
it.

# TRAPS

A container's seccomp filter is fixed when it starts, and traps the calls below
only if a flag needs them. *b4ns-run*(1) and *b4ns-oci*(1) arrange this
themselves. For *b4ns-supervisor*(1), print the profile with the same kinds of
flags as its containers will use. The profile records its traps in a
*--traps=* word.

[[ *Flags*
:[ *Word in --traps=*
:[ *Extra calls*
|  *--route*, *-p* for TCP, *--udp*, shortcuts
:  names
:  getsockname, getpeername
|  *unix:*_PATH_
:  unix
:  accept, accept4, IP and TCP options
|  *--udp*
:  udp
:  socket
|  *--allow*, *--deny*
:  socket
:  socket
|  *--early-sockets*
:  early
:  socket, for TCP
|  *--trap-accept*, and what implies it
:  accept
:  accept, accept4
|  Any, or none
:  dup
:  dup2, dup3

# SEE ALSO

*b4ns-run*(1), *b4ns-oci*(1), *b4ns-supervisor*(1), *b4nsctl*(1), *b4ns*(7)
