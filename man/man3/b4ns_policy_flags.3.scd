b4ns_policy_flags(3)

# NAME

b4ns_policy_flags - list the flags that made a policy

# SYNOPSIS

```
#include <b4ns.h>

typedef int b4ns_flag_fn(void *data, const char *name,
    const char *value);

int b4ns_policy_flags(const struct b4ns_policy *policy,
    b4ns_flag_fn *each, void *data);
```

# DESCRIPTION

Calls _each_ for every flag that the policy has accepted, in order, with its
name and value as they were given. A file is not read again: the lines that it
had stand in its place. A flag without a value has "true". _name_ is NULL, and
_value_ empty, where *b4ns_policy_end_defaults*(3) was called. Both last only
for the call.

Giving the same flags to *b4ns_policy_set*(3) makes an equal policy, also in
another process, provided that any *unix:* path leads to the same place there.

# RETURN VALUE

0, or the first negative result of _each_, which ends the listing.

# ERRORS

*-ENOMEM*
	Out of memory.

# SEE ALSO

*b4ns_policy_new*(3), *b4ns-policy*(5), *b4ns*(7)
