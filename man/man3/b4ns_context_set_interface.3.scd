b4ns_context_set_interface(3)

# NAME

b4ns_context_set_interface, b4ns_policy_interface - serve a container whose link
has the host's addresses

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_policy_interface(const struct b4ns_policy *policy);
void b4ns_context_set_interface(struct b4ns_context *context,
    unsigned ifindex);
```

# DESCRIPTION

The library makes no interface and relays no packet. *b4ns_server_start*(3) does
both. These functions are for a runtime that does so itself.

*b4ns_policy_interface*() tells what the last *--interface* in _policy_ said:

*B4NS_INTERFACE_UNSET*
	There was none.

*B4NS_INTERFACE_OFF*
	It was false.

*B4NS_INTERFACE_ON*
	It was true, in the container's own settings.

*B4NS_INTERFACE_ON_BY_DEFAULTS*
	It was true, and came before *b4ns_policy_end_defaults*(3).

*b4ns_context_set_interface*() tells the context that the addresses of link
_ifindex_, in the container's network namespace, are copies of the host's, and
that the caller relays the UDP that is sent there. Connects are then decided as
INTERFACE in *b4ns-policy*(5) says. An _ifindex_ of 0 ends that. It may be
called between any two calls of the container, and must be repeated after
*b4ns_context_resume*(3). To publish UDP ports, give B4NS_RELAYED to
*b4ns_context_new*(3) too.

# RETURN VALUE

*b4ns_policy_interface*() returns one of the values above.

# ERRORS

None.

# SEE ALSO

*b4ns_context_new*(3), *b4ns_context_set_paths*(3), *b4ns-policy*(5), *b4ns*(7)
