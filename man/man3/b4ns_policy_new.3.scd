b4ns_policy_new(3)

# NAME

b4ns_policy_new, b4ns_policy_free, b4ns_policy_set, b4ns_policy_parse,
b4ns_policy_traps - say which calls get a host socket

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_policy_new(struct b4ns_policy **policy);
void b4ns_policy_free(struct b4ns_policy *policy);
int b4ns_policy_set(struct b4ns_policy *policy, const char *name,
    const char *value, struct b4ns_error *error);
int b4ns_policy_parse(struct b4ns_policy *policy, const char *name,
    const char *text, size_t length, struct b4ns_error *error);
unsigned b4ns_policy_traps(const struct b4ns_policy *policy);
```

# DESCRIPTION

*b4ns_policy_new*() makes a policy with no flags: a TCP connect to an outside
address gets a host socket, and no port is published.

*b4ns_policy_set*() applies one flag of *b4ns-policy*(5). _name_ is its long
name without dashes, in either letter case. _value_ is what would follow it on a
command line; NULL means "true" for a flag that takes none. The name *config*
applies the file at _value_. Both strings are copied. A failure changes nothing.
A policy cannot be changed while a context uses it.

*b4ns_policy_parse*() is like *config*, for a file whose _length_ bytes are at
_text_. They need no final NUL. _name_ stands for the file in messages.

*b4ns_policy_traps*() tells what the policy needs of a filter. Call it after the
last *b4ns_policy_set*(). It includes B4NS_TRAP_EARLY only if *early-sockets*
has been set to true, as b4ns's own programs do first, since a runtime's filter
may have rules of its own for *socket*(2).

*b4ns_policy_free*() frees the policy and closes the descriptors that reserve
its ports. If a context still uses it, that happens when the use ends. NULL is
allowed.

# RETURN VALUE

*b4ns_policy_traps*() returns the bits described in *b4ns_filter_install*(3),
always with B4NS_TRAP_CORE. The other functions return 0
or a negative errno value.

# ERRORS

*-ENOENT*
	There is no flag _name_.

*-EINVAL*
	The value is missing, malformed, over 256 KiB, or past a limit; or the
	policy would have UDP and rules that deny something; or the file cannot be
	read, is over 4 MiB, or has a bad line, an unknown flag included. _error_
	gives the line's number.

*-EBUSY*
	A context uses the policy. Make a new one for *b4ns_context_set_rules*(3).

*-ENOMEM*
	Out of memory. This is the only error of *b4ns_policy_new*().

# SEE ALSO

*b4ns_context_new*(3), *b4ns_policy_reserve*(3), *b4ns_policy_would_connect*(3),
*b4ns-policy*(5), *b4ns*(7)
