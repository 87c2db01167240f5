b4ns_context_set_shortcuts(3)

# NAME

b4ns_context_set_shortcuts, b4ns_context_set_relay - connect containers through
the host

# SYNOPSIS

```
#include <b4ns.h>

typedef int b4ns_shortcut_fn(void *data,
    const struct b4ns_endpoint *dialled,
    struct b4ns_endpoint *host);

typedef void b4ns_listener_fn(void *data,
    const struct b4ns_endpoint *local,
    const struct b4ns_endpoint *host);

typedef void b4ns_relay_fn(void *data, int inside, int host);

void b4ns_context_set_shortcuts(struct b4ns_context *context,
    b4ns_shortcut_fn *find, void *data);
void b4ns_context_set_relay(struct b4ns_context *context,
    b4ns_listener_fn *announce, b4ns_relay_fn *relay,
    void *data);
```

# DESCRIPTION

All callbacks get _data_, run in the serving thread, and must not call the
context. Their endpoints, described in *b4ns_policy_port*(3), last for the call.

A shortcut sends a connect for another container straight to that container's
host socket. After *b4ns_context_set_shortcuts*(), the context calls _find_ at
each TCP connect to an address that is not the container's, before it applies
*--ignore*. A NULL _find_ ends that. The callback must not wait, and returns one
of these:

*B4NS_SHORTCUT_NONE*
	The policy alone decides.

*B4NS_SHORTCUT_REMOTE*
	Connect to _host_ instead. The shortcut is skipped if _host_ is loopback,
	link-local, ignored or denied.

*B4NS_SHORTCUT_LOCAL*
	The same, but _host_ may be on the host's loopback. The runtime guarantees
	that it is a live container's own port, so the isolation rule rests on this
	answer.

_host_ must be of the family of _dialled_. Egress rules still apply to
_dialled_. The connection never arrives from loopback, and with B4NS_TRAP_NAMES
*getpeername*(2) gives _dialled_.

A context keeps published ports open inside the container's network too. With
B4NS_TRAP_ACCEPT it gives the connections that arrive there to the program.
Without, it resets them, unless *b4ns_context_set_relay*() has been called. Call
it before the first call is served; a NULL _relay_ closes the ports again. For
each connection that arrives there, _relay_ gets that connection as _inside_,
and a new connection to the real listener as _host_. It must arrange for bytes
to be copied between the two without blocking the context. It also gets those of
a *forward* setting that the program has no listener for, with the client as
_inside_.

_announce_, unless NULL, is told when a published listener begins to serve
_local_ on _host_. Either may be a wildcard. With _host_ NULL, the listener has
been found closed. The host port stays this container's until the context is
freed.

# DESCRIPTORS

_relay_ consumes both of its descriptors. They are non-blocking, and _host_ may
still be connecting.

# RETURN VALUE

None. These functions cannot fail.

# SEE ALSO

*b4ns-supervisor*(1), *b4ns_context_new*(3), *b4ns*(7)
