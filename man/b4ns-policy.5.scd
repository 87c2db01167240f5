b4ns-policy(5)

# NAME

b4ns-policy - the flags and files that say where a container may connect and listen

# DESCRIPTION

The policy flags mean the same for *b4ns-run*(1), for *b4ns-supervisor*(1), in a
container's *listenerMetadata*, in a configuration file, and for
*b4ns_policy_set* in the C API.

With no flags, a TCP connect to an outside address gets a socket of the host,
and all else stays inside the container's network namespace.

Lists take commas, and repeats accumulate. A value may be written *--flag=v*,
*--flag v*, *-pv*, *-p v* or *-p=v*. A flag without a value also takes *=true*
and *=false*. Addresses are numeric. An IPv6 address with a port goes in
brackets, and an IPv4-mapped address is that IPv4 address.

# ORDER

A TCP connect is decided by the first of these that applies:

. A *--route* for its address and port: it goes to one of the targets.
. A port that the container has published and bound: it goes to that listener.
. Loopback, the container's own addresses, IPv6 link-local addresses and
  multicast: it stays inside.
. A shortcut to a neighbour or another node, if those are turned on: the egress
  rules decide. For another node, that node's address and port must pass them
  too, or there is no shortcut.
. *--ignore*: it stays inside.
. The first *--allow* or *--deny* that matches, in the order given.
. Nothing matches: it is denied if there is any *--allow*, and otherwise gets a
  socket of the host.

# CONNECTING

*--allow* _DEST_, *--deny* _DEST_
	Egress rules. _DEST_ is a subnet, an address or *host*, and may end
	in :_PORT_ or :_FIRST_-_LAST_. An IPv6 subnet with a port is
	written [2001:db8::/32]:443, [2001:db8::]/32:443 or 2001:db8::/32:443. A
	subnet holds one family, so everything is 0.0.0.0/0,::/0.

	*host* is any address that the host delivers to itself. Its routing table
	is asked at each connect, so later addresses and local routes count. No rule
	opens the host's loopback.

	A denied connect fails with *EACCES*. A warning names the address and the
	rule, at most 10 times in 5 seconds for each container; *--verbose* logs
	every one.

*--route* _ADDR_:_PORT_=_TARGET_[,_TARGET_...]
	A TCP connect to _ADDR_:_PORT_, which may be a loopback address, goes to a
	_TARGET_. That is _ADDR_:_PORT_ as the host sees it, its loopback included,
	or *unix:*_PATH_. Targets need no *--allow*, and may be of either family.
	*getpeername*(2) gives the address that was dialled. A target on the host's
	loopback sees the connection come from there.

	Each container takes the targets in turn, and skips one that refuses or is
	unreachable. A non-blocking connect waits up to 50 ms in all to learn that;
	a later refusal reaches the program. A blocking one skips a silent target
	only when TCP gives up on it.

	An item of the list with *=* starts another route. Repeating _ADDR_:_PORT_
	adds targets to it.

*--ignore* _CIDR_|*auto*
	These destinations stay inside. The default, *auto*, is the container's own
	subnets, followed as they change; name it too to keep it beside a _CIDR_.

*--outbound-addr* _ADDR_
	The source address of connections through the host, except those to its
	loopback. Give at most one for each family. It must be an address of the
	host at start; if it goes away, connects fail with *EADDRNOTAVAIL*.

*--udp*
	Outbound UDP sockets are the host's too. The kernel cannot confine them as
	it does TCP, so read _docs/udp.md_ first. UDP in any form is refused together
	with *--allow* or *--deny*.

# LISTENING

*-p*, *--publish* [_HOST_IP_:]_HOST_PORT_:_PORT_[/tcp|/udp]
	A bind to _PORT_ listens on the host's _HOST_PORT_. Both may be ranges of
	one length, such as 8000-8009. A bind to a loopback address is never
	published.

	A clash on the host is reported at start. A TCP port is reserved from then
	on; a UDP port is held only while the program has it bound.

*-p*, *--publish* *unix:*_PATH_:_PORT_
	A TCP bind to _PORT_ listens on a Unix socket at _PATH_. The file gets the
	worker's umask, replaces only a stale socket, and is removed when the
	container ends. Clients appear to come from loopback.

*--ignore-bind*
	Switch no binds.

# UNIX PATHS

A _PATH_ is the host's, and is used with the permissions of the user who runs
b4ns. A relative one starts from the working directory. As much of its
directory as exists is resolved when the flag is read; after that no symbolic
link is followed. It has at most 107 bytes, and cannot hold a comma or be an
abstract name.

# CONFIGURATION FILES

*--config* _FILE_
	Applies the settings in _FILE_, as if they stood in place of this flag.

A file has one setting a line: _NAME_ _VALUE_ or _NAME_ = _VALUE_. _NAME_ is a
flag of this page, in any letter case, with or without its dashes. A *#* at the
start of a line or after a space begins a comment. Blank lines, CRLF and a UTF-8
byte order mark are accepted. There is no quoting.

A file cannot name another, and its Unix paths must be absolute. An error is
reported as _FILE_:_LINE_: _cause_, and then none of the file applies.

```
# The database on the host's loopback, and HTTPS to one subnet.
route    127.0.0.1:5432=127.0.0.1:5432
deny     host
allow    198.51.100.0/24:443
publish  127.0.0.1:8080:80
```

# TRAPS

A container's seccomp filter is fixed when it starts, and traps extra calls only
for the flags that need them. Make a profile with flags of the kinds that its
containers will use.

[[ *Flags*
:[ *Word in --traps=*
:[ *Extra calls*
|  *--route*, *-p*, *--udp*
:  names
:  getsockname, getpeername
|  *unix:*_PATH_
:  unix
:  accept, accept4, IP and TCP options
|  *--udp*
:  udp
:  socket

# LIMITS

[[ Egress rules
:] 65,536
|  Targets of all routes
:  4,096
|  Published ports
:  4,096
|  Ignored subnets
:  4,096
|  One value
:  256 KiB
|  One file
:  4 MiB

Egress rules cover only TCP connects that leave through b4ns. If the container
also has another network, they do not limit what it sends there. A container
that may use the DNS relay can carry data out in the names that it looks up.

# SEE ALSO

*b4ns-run*(1), *b4ns-supervisor*(1), *b4nsctl*(1), *b4ns*(7)

_docs/policy.md_, _docs/unix.md_, _docs/udp.md_ and _docs/dns.md_ in the source
