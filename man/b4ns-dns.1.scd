b4ns-dns(1)

# NAME

b4ns-dns - open the DNS relay's sockets in a container that has no network

# SYNOPSIS

*b4ns-dns* [--debug] [_CONTAINER_]

*b4ns-dns* --help|--version

# DESCRIPTION

A worker of *b4ns-supervisor*(1) starts this helper at its container's first
network call, with a socket as standard input. There is no need to run it by
hand. A worker of *b4ns-run*(1) does so only if it replaces one that has died.
_CONTAINER_ is a name for the log.

It enters the container's network namespace, and does nothing more if a link
other than loopback is up. Otherwise it opens sockets on port 53 of the
addresses in the container's _/etc/resolv.conf_, or of 127.0.0.1 if that names
none, hands them to the worker, and ends. The worker forwards what arrives there
to the host's resolvers, and to nothing else.

It leaves these in the namespace:

- the addresses 192.0.0.8 and 100::8 on loopback, each only if the host has an
  address of that family, so that AI_ADDRCONFIG finds one;
- for a name server outside loopback, a rule that sends UDP to its port 53
  through routing table 53;
- the abstract Unix name _@b4ns-dns_, through which the containers of a pod share
  one relay.

It is not set-user-ID, and gives no access that its user lacks.

# FILES

It is installed in the _b4ns_ directory under _libexecdir_.

# EXIT STATUS

0 if the sockets were sent or none are needed, 1 on failure, and 2 on bad usage.

# SEE ALSO

*b4ns-supervisor*(1), *b4ns-run*(1), *resolv.conf*(5)
