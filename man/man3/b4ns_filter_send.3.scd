b4ns_filter_send(3)

# NAME

b4ns_filter_send, b4ns_context_receive - start a container and its context

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_filter_send(int channel, unsigned traps,
    struct b4ns_error *error);
int b4ns_context_receive(struct b4ns_context **context,
    struct b4ns_policy *policy, int channel, pid_t pid,
    unsigned flags, struct b4ns_error *error);
```

# DESCRIPTION

These are the two ends of a start without an OCI runtime. Each gets one end of a
blocking Unix socket pair as _channel_. Each process must close the other's end,
or it will not notice that the other has failed.

The container's first process calls *b4ns_filter_send*() once it is in its
network namespace. That confines the calling thread as *b4ns_filter_install*(3)
does with _traps_, sends the notify descriptor, and waits until a context has
it. The same thread then execs the container's code. After a failure it may be
partly confined, and should exit.

On the host's network, *b4ns_context_receive*() waits for the descriptor, makes
a context as *b4ns_context_new*(3) does with _policy_ and _pid_, attaches the
descriptor, and lets the sender go on. _flags_ may have the promises listed
there. The traps come from the sender, which must not have run the container's
code. After a failure, close _channel_ to release the sender.

# DESCRIPTORS

_channel_ is borrowed, and is free for other uses afterwards. The sender keeps
no copy of the notify descriptor. The context owns the one that it receives, and
a failure after its receipt closes it.

# RETURN VALUE

0 or a negative errno value.

# ERRORS

*-EPIPE*
	From *b4ns_filter_send*(): the other end was closed, so the filter will not
	be served.

*-EPROTO*
	From *b4ns_context_receive*(): the sender left, or sent something else.

*-EINVAL*
	_flags_ has another bit. From *b4ns_filter_send*(): _channel_ is
	non-blocking, or not a Unix socket. The thread has not been confined.

*-EBADF*, *-ENOTSOCK*
	_channel_ is not a socket. The thread has not been confined.

*b4ns_filter_send*() also fails as *b4ns_filter_install*(3) and *sendmsg*(2) do,
and *b4ns_context_receive*() as *recvmsg*(2), *b4ns_context_new*(3) and
*b4ns_context_attach*(3) do.

# SEE ALSO

*b4ns_context_run*(3), *b4ns_policy_traps*(3), *b4ns*(7)
