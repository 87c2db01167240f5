b4ns_policy_reserve(3)

# NAME

b4ns_policy_reserve, b4ns_policy_unreserve, b4ns_policy_inherit,
b4ns_policy_port - reserve and list the published ports

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_policy_reserve(struct b4ns_policy *policy,
    struct b4ns_error *error);
void b4ns_policy_unreserve(struct b4ns_policy *policy);
int b4ns_policy_inherit(struct b4ns_policy *policy,
    const struct b4ns_policy *old, struct b4ns_error *error);
int b4ns_policy_port(const struct b4ns_policy *policy,
    size_t index, struct b4ns_port *port);
```

# DESCRIPTION

*b4ns_policy_reserve*() takes each published host port that the policy does not
hold yet, and checks that the host has every *--outbound-addr*. It works in the
calling thread's network namespace. *b4ns_context_new*(3) calls it; call it
earlier to learn of a conflict before the container starts. After a failure, the
ports already taken stay reserved. Without *--udp* it leaves UDP ports alone,
for a relay to bind.

*b4ns_policy_unreserve*() closes the policy's reservations, which may be taken
again later. No context may be using the policy.

*b4ns_policy_inherit*() gives _policy_ the reservations that _old_ has for the
same host address, port and protocol, or the same path. The container's port may
differ. Without it, a policy would conflict with its predecessor. It takes no
new port, and _old_ may be freed afterwards.

*b4ns_policy_port*() describes published port number _index_, counted from 0 in
the order of the flags. A range counts once for each port. With *--ignore-bind*
there are none.

```
struct b4ns_endpoint {
    uint8_t ip[16];  /* IPv6, or IPv4-mapped */
    uint16_t port;   /* in host byte order */
};

struct b4ns_port {
    int protocol;               /* IPPROTO_TCP or IPPROTO_UDP */
    uint16_t port;              /* in the container */
    struct b4ns_endpoint host;  /* :: if no address was given */
    const char *path;           /* of a Unix socket, or NULL */
};
```

_path_ lasts as long as the policy.

# DESCRIPTORS

The policy owns one descriptor for each reserved port, until it is freed.
*b4ns_policy_inherit*() duplicates them. A forked child shares them until it
calls exec, and a port is free once the last copy is closed.

# RETURN VALUE

*b4ns_policy_port*() returns 1, or 0 past the last port, and then leaves _port_
alone. *b4ns_policy_unreserve*() cannot fail. The others return 0 or a negative
errno value.

# ERRORS

*-EADDRINUSE*
	Something else holds the port, or a live socket or another kind of file is
	at the path.

*-EACCES*
	The port is below net.ipv4.ip_unprivileged_port_start, or the path is not
	accessible.

*-EADDRNOTAVAIL*
	The host lacks a published address or an *--outbound-addr*.

*-EMFILE*
	Out of descriptors. *b4ns_policy_inherit*() keeps what it has duplicated so
	far.

*-EINVAL*
	For *b4ns_policy_inherit*(): a symbolic link, which a running container may
	have made, has led to a *unix:* path that _old_ does not have.

*b4ns_policy_reserve*() also passes on other errors of *socket*(2) and
*bind*(2).

# SEE ALSO

*b4ns_context_set_rules*(3), *b4ns_policy_new*(3), *b4ns-policy*(5), *b4ns*(7)
