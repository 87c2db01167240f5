b4ns_context_set_log(3)

# NAME

b4ns_context_set_log, b4ns_context_set_counters,
b4ns_context_set_decisions - watch a context's decisions

# SYNOPSIS

```
#include <b4ns.h>

typedef void b4ns_log_fn(void *data, int priority,
    const char *message);
typedef void b4ns_decision_fn(void *data,
    const struct b4ns_decision *decision);

void b4ns_context_set_log(struct b4ns_context *context,
    b4ns_log_fn *log, void *data, int max_priority);
void b4ns_context_set_counters(struct b4ns_context *context,
    uint64_t *counters, size_t count);
void b4ns_context_set_decisions(struct b4ns_context *context,
    b4ns_decision_fn *report, void *data, unsigned verdicts);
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

After *b4ns_context_set_decisions*() the context calls _report_ for each connect
and bind whose verdict is among the bits of _verdicts_, before it acts, and with
no limit on the rate. Other verdicts cost nothing. _report_ may be NULL, and
must not call the context.

*B4NS_VERDICT_HOST*, *B4NS_VERDICT_KEPT*, *B4NS_VERDICT_DENIED*
	The call is to use a socket of the host or a Unix socket, stay inside, or
	fail.

*B4NS_VERDICT_SENDER*
	No verdict: a datagram socket inside has been connected or bound, and
	_address_ is its own. A runtime that relays its packets can thus name the
	program.

_decision_ lasts for the call. It has the _verdict_, _is_bind_, the _protocol_,
the caller's _pid_, its _program_ name, which may hold any bytes, the _address_
that it gave, and the _reason_. _is_egress_ is set for a connect that the egress
rules cover. _name_ is NULL or one from *b4ns_context_set_names*(3). A route or
a published port leads to _path_ if that is not NULL, and otherwise to _target_,
whose port is 0 for other calls.

# RETURN VALUE

None. These functions cannot fail.

# SEE ALSO

*b4nsctl*(1), *b4ns_context_new*(3), *b4ns*(7)
