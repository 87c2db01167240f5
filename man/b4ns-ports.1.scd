b4ns-ports(1)

# NAME

b4ns-ports - pass Podman's published TCP ports from its forwarder to b4ns

# SYNOPSIS

*b4ns-ports* --help|--version

# DESCRIPTION

Podman tells its runtime nothing of *-p*. It gives the ports to a forwarder:
*pasta*(1), or rootlessport on a bridge and with slirp4netns. After
*b4nsctl enable podman*, Podman starts this program in place of either. There is
no need to run it by hand.

It starts the real forwarder with every port, and Podman sees that one's output
and exit status. If there is a TCP port, one small process stays for as long as
the forwarder does, and offers the ports to *b4ns-oci*(1):

. When *b4ns-oci* asks for them, it stops the forwarder.
. The container's *b4ns-server*(1) reserves them, as *--forward* in
  *b4ns-policy*(5) describes.
. It starts the forwarder again without them, or with all of them if the server
  could not have them.

This happens when the container is created or, with *--userns=keep-id* or
*auto*, when it is started. None of the container's code has run by then. Under
another runtime nobody asks, and the forwarder keeps its ports.

If a host port is in use, the forwarder's start is put off for up to a second,
since the server of a container that is being restarted may still be exiting.

Killing this process affects neither the forwarder nor the server. Only if it is
killed while the forwarder is stopped does the container fail to start.

# WHAT STAYS WITH THE FORWARDER

UDP ports always do. So do all of a container's ports, and *b4nsctl status*
gives the reason, if:

- They belong to a pod.
- The container has CAP_NET_ADMIN or *--ignore-bind*, runs without b4ns, or is
  served by *b4ns-supervisor*(1).
- There are more TCP ports than a twelfth of the hard *ulimit -n*.
- pasta has a *-t* in another form than Podman's, *-T auto*, or any option but
  those below.
- pasta has no option *--host-lo-to-ns-lo*. Such a release sends clients on the
  host's loopback to the container's loopback, which b4ns does not.
- rootlessport's configuration has a member that Podman 4.3 and 5.8 do not
  write.

These options of pasta are known, in full or by their letter: *--config-net*,
*--dhcp-dns*, *--dhcp-search*, *--dns*, *--dns-forward*, *--dns-host*, *--fqdn*,
*--hostname*, *--log-file*, *--log-size*, *--mac-addr*, *--map-guest-addr*,
*--map-host-loopback*, *--mtu*, *--netns*, *--no-dhcp*, *--no-dhcpv6*,
*--no-icmp*, *--no-map-gw*, *--no-ndp*, *--no-ra*, *--no-udp*, *--ns-mac-addr*,
*--quiet*, *--search*, *--tcp-ns*, *--tcp-ports*, *--udp-ns* and *--udp-ports*.

# DIFFERENCES FROM THE FORWARDER

- Connections are relayed to a server that joined with *--network=container:*,
  or whose network is not switched. It sees the container's own address, where
  pasta keeps the client's.
- A client on the host's ::1 can arrive over IPv6, where rootlessport makes it
  IPv4. On an IPv4-only bridge it shows as 3fff::1.
- *ss*(8) lists a dual-stack listener once for each family.
- The host reaches a server that is bound to the container's own IPv6 address,
  where pasta resets the connection.
- The error for a host port that is in use comes up to a second later.
- A container with CAP_NET_ADMIN cannot join one whose ports were taken from
  pasta. Give that one *--ignore-bind*.

# FLAGS

Under a forwarder's name, all arguments are the forwarder's. Under its own:

*-h*, *--help*, *--version*
	Show a summary, or the version.

*--debug*
	Has no effect.

# FILES

_~/.config/b4ns/podman/helpers/pasta_, _rootlessport_
	Links to this program, which goes by the link's name.

_~/.config/b4ns/podman/real/pasta_, _rootlessport_
	Links to the real programs.

_$XDG_RUNTIME_DIR/b4ns/ports-\*.sock_
	Where the ports are offered. The name has the inode number of the
	container's network namespace.

# EXIT STATUS

That of the forwarder, or 1 if that cannot be run. Under its own name, 2 on bad
usage.

# SEE ALSO

*b4nsctl*(1), *b4ns-oci*(1), *b4ns-policy*(5), *pasta*(1), *podman-run*(1),
*b4ns*(7)
