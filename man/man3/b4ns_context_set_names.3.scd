b4ns_context_set_names(3)

# NAME

b4ns_context_set_names, b4ns_policy_has_names,
b4ns_policy_allows_lookup - enforce egress rules by name with a resolver of your
own

# SYNOPSIS

```
#include <b4ns.h>

typedef int b4ns_names_fn(void *data, const struct b4ns_endpoint *to,
    size_t *cursor, char name[B4NS_NAME_SIZE]);

void b4ns_context_set_names(struct b4ns_context *context,
    b4ns_names_fn *next, void *data);
int b4ns_policy_has_names(const struct b4ns_policy *policy);
int b4ns_policy_allows_lookup(const struct b4ns_policy *policy,
    const char *name);
```

# DESCRIPTION

With *b4ns_server_start*(3), rules by name need none of these. The library
itself parses no DNS, so a runtime that makes its own context must see every
lookup of the container, and promise that with B4NS_SEES_LOOKUPS.

A name is in lower case, with no final dot, and fits in B4NS_NAME_SIZE bytes
with its NUL. A dot within a label must be replaced by another character.

*b4ns_policy_has_names*() tells whether an egress rule is by name. If so, ask
*b4ns_policy_allows_lookup*() about each question, and answer one that it
refuses with NXDOMAIN. Record the addresses of each answer before the container
gets it.

*b4ns_context_set_names*() sets the function that gives those records. At each
connect to the outside, _next_ is called until it returns 0. Each call that
returns 1 has written one name that was resolved to _to_. _cursor_ points to a
variable for its own use, which is 0 at the first call. A negative errno value
fails the connect. _next_ may not call the context. While it is NULL, rules by
name deny every such connect.

# RETURN VALUE

*b4ns_policy_has_names*() and *b4ns_policy_allows_lookup*() return 1 or 0.

# ERRORS

None.

# SEE ALSO

*b4ns_context_new*(3), NAMES in *b4ns-policy*(5), *b4ns*(7)
