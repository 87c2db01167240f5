b4ns_policy_would_connect(3)

# NAME

b4ns_policy_would_connect, b4ns_policy_would_bind - ask what a policy would
decide

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_policy_would_connect(const struct b4ns_policy *policy,
    const struct sockaddr *address, size_t length,
    const char **why);
int b4ns_policy_would_bind(const struct b4ns_policy *policy,
    const struct sockaddr *address, size_t length, int v6only,
    const char **why);
```

# DESCRIPTION

These tell what would become of a *connect*(2) or *bind*(2) of a TCP socket to
_address_, of _length_ bytes, in a container that has only loopback. They know
nothing of a running container's subnets, listeners or shortcuts, and reserve
nothing. _v6only_ is the socket's IPV6_V6ONLY.

Unless _why_ is NULL, a verdict sets it to a static phrase for people, such as
"not published".

# RETURN VALUE

1 if the call would get a host socket or a Unix socket, 0 if it would stay
inside, or a negative errno value.

# ERRORS

*-EACCES*
	An egress rule would deny the connect. This is a verdict, and _why_ is set.

*-EAFNOSUPPORT*
	_address_ is not an IPv4 or IPv6 address, or _length_ is too short for it.

If a rule names *host*, *b4ns_policy_would_connect*() asks the kernel for a
route, and passes on the errors of that netlink socket.

# SEE ALSO

*b4ns_policy_new*(3), *b4ns-policy*(5), *b4ns*(7)
