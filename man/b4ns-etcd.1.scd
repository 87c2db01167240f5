b4ns-etcd(1)

# NAME

b4ns-etcd - share containers' published ports with other nodes, through etcd

# SYNOPSIS

*b4ns-etcd* --endpoints _URL_[,_URL_...] --host-address _ADDR_ [_FLAGS_]

# DESCRIPTION

A _node_ is one of several machines that share an etcd 3. *b4ns-etcd* writes the
published IPv4 listeners of this user's containers to etcd, and keeps a table of
the other nodes' listeners in the runtime directory. Workers look addresses up
in that table, so no connect waits for etcd. *b4ns-supervisor*(1) starts it for
*--multinode*. It may also be run by hand.

Only one instance is active for each runtime directory, and its flags apply. Any
others wait. When the active one ends, another takes over its lease, its keys
and its table.

# FLAGS

*--endpoints* _URL_[,_URL_...]
	Up to 16 members of one cluster, each *http://*_HOST_[:_PORT_],
	*https://*_HOST_[:_PORT_], *unix://*_PATH_ or *unixs://*_PATH_. The port
	defaults to 2379. Without a scheme it is https if *--cacert* or *--cert*
	is given, and otherwise http. There is no default endpoint, and no proxy
	is ever used.

*--host-address* _ADDR_
	The IPv4 address at which other nodes reach this one.

*--cacert* _FILE_
	Trust the authorities in this PEM file, and not the system's.

*--cert* _FILE_, *--key* _FILE_
	A client certificate and its private key, in PEM. With these or with
	*--cacert*, an endpoint without TLS is refused.

*--exit-fd* _FD_
	Exit when _FD_ is readable, or its other end is closed.

*--check*
	Only check the flags, and exit.

*--debug*
	Log each request, and each table that is written.

*-h*, *--help*, *--version*
	Show the help or the version.

# KEYS

The keys are those of bypass4netns, on a lease of 15 seconds:

	bypass4netns/multinode/_CONTAINER_IPV4_:_PORT_ = _HOST_IPV4_:_HOST_PORT_

The container's address must be in 10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12,
192.168.0.0/16 or 198.18.0.0/15. The host's address is the one that the port is
published on, or _ADDR_ if that is 0.0.0.0. A port that is published only
on loopback or on an IPv6 address is not exported, nor is an address and port
that two containers of this node have.

If another node already has a key, *b4ns-etcd* logs a warning and writes the key
once it is free; a bypass4netns node would overwrite it. A key is deleted when
its listener, container or worker goes, unless another node has taken it since.

An entry in etcd is ignored, with a warning, if it has any other form, or if its
value is a loopback, unspecified, link-local or multicast address. Entries that
name _ADDR_, or a listener of this node, are left out of the table. Any other
entry wins over a local container with the same address.

# FAILURES

The keys of a node that dies or is cut off expire with its lease, and only then
can another listener take them. The node writes them again on its return.

An endpoint that fails, loses its leader or is silent for 5 seconds is logged
once, and the next is tried. While none answers, the table stays as it is. The
watch then resumes, or the keys are listed again after a compaction or data
loss.

An etcd that is out of space grants no lease, so a node without one exports
nothing. With etcd 3.4, nodes that have a lease can still write.

# LOAD ON ETCD

Each node has one lease, renewed every 3 seconds, one watch, and up to three
connections. These costs are from one etcd 3.4.23 without TLS, on a busy virtual
machine with two AMD EPYC cores, as gateway reply sizes and CPU time in
_/proc/PID/stat_:

- A key, in a listing of 10,000: 190 bytes and 17 microseconds.
- An event to one node, over 100 writes and 200 watchers: 340 bytes and 0.12 ms.
- A write, over 300: 0.9 ms. A renewal, over 1,000: 1 ms.
- An open watch, over 200: 70 kB of memory.

No large cluster has been run. By arithmetic, 1,000 nodes with 10 listeners each
cost 0.3 cores at rest, 1.2 more for ten changes a second, and 170 CPU seconds
if all start together. So start nodes in batches, give them different orders of
endpoints, and let compaction keep more history than the longest outage.
bypass4netns rewrites each key every 10 seconds, and each write is such a
change.

# LIMITS

The table takes 100,000 entries, and is written at most ten times a second.
Further entries get no shortcut until a tenth of that room is free again. With
10,000 entries, 15 MB are resident. The log takes 20 messages a minute.

etcd's users and passwords are not supported.

*b4ns-etcd* drops all capabilities and runs under a system call allowlist, so an
NSS or TLS module that runs a program does not work in it.

# SIGNALS

On SIGTERM or SIGINT it deletes the keys of listeners that have gone, and exits
within about a second. The other keys stay for a successor, or expire. The last
instance to exit leaves the table empty. One that is killed leaves it as it was.

# FILES

These are in _$XDG_RUNTIME_DIR/b4ns_:

_neighbours/_
	The containers' listeners, as *b4ns-probe*(1) announces them.

_remote_
	The table, which it replaces by renaming.

_etcd.lock_
	Decides which instance is active, and holds the id of the lease.

# EXIT STATUS

0 when told to exit, 1 on failure, and 2 on bad usage.

# SEE ALSO

*b4ns-supervisor*(1), *b4ns*(7), *etcd*(1)
