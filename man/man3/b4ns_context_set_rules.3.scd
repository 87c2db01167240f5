b4ns_context_set_rules(3)

# NAME

b4ns_context_set_rules - change where a running container may connect

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_context_set_rules(struct b4ns_context *context,
    const struct b4ns_policy *rules, struct b4ns_error *error);
```

# DESCRIPTION

From now on, connects follow the routes, egress rules, ignored subnets, source
addresses and *--early-sockets* of _rules_. Published ports and *--udp* stay
those of the context's first policy, which must still outlive it; the ports of
_rules_ are not reserved. Open connections stay open, and each route starts
again at its first target.

_rules_ is not copied. It must last unchanged until it is replaced or the
context is freed. Call this while no call is being served, for example when
*b4ns_context_run*(3) has returned 1.

# RETURN VALUE

0, or a negative errno value, and then the old rules still apply.

# ERRORS

*-EINVAL*
	A route leads to a Unix socket and the filter lacks B4NS_TRAP_UNIX, or a
	symbolic link has led to a *unix:* path that the first policy does not have.
	Or the egress rules deny something, and could not be enforced: as for
	*b4ns_context_new*(3), or because the first policy has UDP, or the container
	may have a packet socket.

*-EADDRNOTAVAIL*
	The host lacks an *--outbound-addr*. Other errors of *socket*(2) and
	*bind*(2) from that check are passed on.

# SEE ALSO

*b4ns_context_new*(3), *b4ns_policy_inherit*(3), *b4ns_policy_new*(3),
*b4ns-policy*(5), *b4ns*(7)
