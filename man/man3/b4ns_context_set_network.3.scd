b4ns_context_set_network(3)

# NAME

b4ns_context_set_network, b4ns_context_set_service - serve something inside the
container's network

# SYNOPSIS

```
#include <b4ns.h>

typedef void b4ns_network_fn(void *data, int netns_fd,
    pid_t caller);

typedef int b4ns_clash_fn(void *data,
    const struct b4ns_endpoint *local, int type, int release);

void b4ns_context_set_network(struct b4ns_context *context,
    b4ns_network_fn *found, b4ns_clash_fn *clash, void *data);

typedef int b4ns_service_fn(void *data,
    const struct b4ns_endpoint *to, int type);

void b4ns_context_set_service(struct b4ns_context *context,
    b4ns_service_fn *takes, void *data);
```

# DESCRIPTION

This is for a runtime that has sockets of its own in the container's network
namespace, such as a DNS forwarder's. Call it before the first call is served.
Either callback may be NULL. Both get _data_, run in the serving thread, and
must not call the context.

_found_ is called once, before the first call from that namespace is answered.
_netns_fd_ refers to the namespace, and _caller_ is the thread that waits.

_clash_ asks whether a socket of the runtime's holds _local_. _type_ is
SOCK_STREAM or SOCK_DGRAM. If one does, the callback closes it if _release_ is
set, and returns 1; otherwise it returns 0. It is called when a bind inside the
container finds _local_ in use, so that the container's own server can take the
address over. It is also called before a connect to the container's own
published port, so that the runtime's socket keeps its clients.

*b4ns_context_set_service*() is for a socket of the runtime's at an address that
the container does not have. _takes_ runs as the other callbacks do, before each
connect of a TCP or datagram IP socket. If it returns 1, the connect is made
inside, whatever the egress rules say, unless a route or a published port has
the address. A link-local IPv6 address is then reached on loopback. The runtime
must route the packets to its socket. _takes_ is also called before the bind of
a datagram socket, with _to_ NULL, and that result is ignored.

# DESCRIPTORS

_netns_fd_ is the context's. Duplicate it to keep it.

# RETURN VALUE

None. These functions cannot fail.

# SEE ALSO

*b4ns-dns*(1), *b4ns_context_new*(3), *b4ns*(7)
