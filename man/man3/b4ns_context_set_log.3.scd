b4ns_context_set_log(3)

# NAME

b4ns_context_set_log, b4ns_context_set_counters - watch a context's decisions

# SYNOPSIS

```
#include <b4ns.h>

typedef void b4ns_log_fn(void *data, int priority,
    const char *message);

void b4ns_context_set_log(struct b4ns_context *context,
    b4ns_log_fn *log, void *data, int max_priority);
void b4ns_context_set_counters(struct b4ns_context *context,
    uint64_t *counters, size_t count);
```

# DESCRIPTION

A context is silent by default. After *b4ns_context_set_log*() it calls _log_
with _data_ for each message of _max_priority_ or a more urgent one. A NULL
_log_ restores the silence. Priorities are those of *syslog*(3). LOG_INFO has
each decision and its rule. LOG_WARNING has denials, at most 10 in 5 seconds,
and options that keep a socket from the host. _message_ is one line without its
newline, and lasts for the call. The callback runs in the serving thread, and
must not call the context.

*b4ns_context_set_counters*() makes the context count connects and binds in the
first _count_ elements of _counters_, by how they ended:

*B4NS_COUNT_SWITCHED*
	On a socket of the host, or a Unix socket, even if the peer then refused.

*B4NS_COUNT_KEPT*
	Left inside, with whatever result.

*B4NS_COUNT_DENIED*
	Denied by an egress rule.

*B4NS_COUNT_FAILED*
	Meant for the host, but b4ns could not do it.

B4NS_COUNTS elements hold them all. The array is not zeroed, and must last until
it is replaced, NULL ends the counting, or the context is freed. It may be
shared memory. The increments are not atomic, so give each context its own.

# RETURN VALUE

None. These functions cannot fail.

# SEE ALSO

*b4nsctl*(1), *b4ns_context_new*(3), *b4ns*(7)
