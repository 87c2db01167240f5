b4ns_context_set_paths(3)

# NAME

b4ns_context_set_paths, b4ns_policy_end_defaults, b4ns_policy_rule,
b4ns_policy_restricts - serve a container that has a network of its own

# SYNOPSIS

```
#include <b4ns.h>

typedef int b4ns_path_fn(void *data, const struct b4ns_endpoint *to,
    int type, struct b4ns_path *path);

void b4ns_context_set_paths(struct b4ns_context *context,
    b4ns_path_fn *find, void *data);
void b4ns_policy_end_defaults(struct b4ns_policy *policy);
int b4ns_policy_rule(const struct b4ns_policy *policy, size_t index,
    struct b4ns_rule *rule);
int b4ns_policy_restricts(const struct b4ns_policy *policy);
```

# DESCRIPTION

By itself, a context assumes that b4ns is the container's only network. A
runtime that gives the container a network has two duties: to say where a host
socket means the same as that network, and to enforce the egress rules there
with a packet filter. *b4ns-network*(1) describes how b4ns's own programs do
both.

## Paths

_find_ is asked at each connect to an address that is not the container's. It
gets _data_, runs in the serving thread, and must not call the context. It
fills _path_, which is zeroed, and returns 0, or a negative errno value with
which the call fails. If _to_ is NULL, the question is about the outside as a
whole. _type_ is SOCK_STREAM or SOCK_DGRAM.

```
struct b4ns_path {
    int kind;
    int is_host;            /* the address is translated to the host's */
    uint8_t translated[16]; /* then that address */
    const char *why;        /* a static phrase for the log, or NULL */
};
```

*B4NS_PATH_NONE*
	The container has no network of its own, as without this callback.

*B4NS_PATH_OUTSIDE*
	The network would take the connection where a host socket does. It is
	switched.

*B4NS_PATH_INSIDE*
	It stays inside, if the rules allow it.

*B4NS_PATH_PRIVATE*
	It stays inside, unless a deny rule matches it.

*B4NS_PATH_CLOSED*
	The network would refuse it. It stays inside, unless an allow rule that is
	not a default matches it.

Under a filter with B4NS_TRAP_SOCKET, _find_ is also asked before a datagram or
raw socket is made, with _to_ NULL and _type_ SOCK_RAW. The packet filter must
be in force when it returns. Any kind but B4NS_PATH_NONE then makes the context
refuse packet and XDP sockets, for as long as the rules deny something.

## Defaults

*b4ns_policy_end_defaults*() marks all that has been set so far as _defaults_,
which many containers share. Where the outside is closed, their allow rules,
routes and published ports do nothing. Elsewhere, what a default allows is still
denied if the first of the other rules to match it is a deny rule.

## Rules

*b4ns_policy_rule*() describes egress rule number _index_, counted from 0. The
first rule that matches decides, except as Defaults says. If none matches, the
presence of an allow rule implies a denial. *any* counts as two rules.

```
struct b4ns_rule {
    uint8_t ip[16];     /* IPv6, or IPv4-mapped */
    uint8_t bits;       /* of 128; an IPv6 subnet holds no IPv4 */
    uint8_t host;       /* the host's addresses, and no subnet */
    uint8_t allow, is_default;
    uint16_t first_port, last_port; /* 0 and 65535 for none */
    int protocol;       /* IPPROTO_TCP, IPPROTO_UDP, or 0 for all */
    const char *name;   /* NAME or *.NAME, and no subnet; or NULL */
};
```

*b4ns_policy_restricts*() tells whether the rules deny something. If they do
not, no packet filter is needed.

# RETURN VALUE

*b4ns_policy_rule*() returns 1, or 0 past the last rule.
*b4ns_policy_restricts*() returns 1 or 0.

# ERRORS

None.

# SEE ALSO

*b4ns-network*(1), *b4ns_context_new*(3), *b4ns_context_set_network*(3),
*b4ns_policy_new*(3), *b4ns*(7)
