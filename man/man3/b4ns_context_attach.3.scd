b4ns_context_attach(3)

# NAME

b4ns_context_attach, b4ns_context_run, b4ns_context_fd, b4ns_context_dispatch,
b4ns_context_handle - answer a container's calls

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_context_attach(struct b4ns_context *context,
    int notify_fd);
int b4ns_context_run(struct b4ns_context *context, int wake_fd);
int b4ns_context_fd(struct b4ns_context *context);
int b4ns_context_dispatch(struct b4ns_context *context);
int b4ns_context_handle(struct b4ns_context *context,
    int notify_fd, const struct seccomp_notif *request);
```

# DESCRIPTION

*b4ns_context_attach*() adds a notify descriptor: the container's first, and one
for each exec. A call that arrives on an attached descriptor, and that b4ns does
not handle, fails with ENOSYS. There are three ways to answer the calls.

*b4ns_context_run*() serves until _wake_fd_ is readable or hung up, or no
attached descriptor has a process left. _wake_fd_ may be -1, and is not read. A
signal does not end the function. Before Linux 6.11 a process counts until it is
reaped, so a parent should pass its child's pidfd, or reap in another thread.
This is the fastest way, since the kernel hands over the caller's CPU directly.

For another event loop, call *b4ns_context_dispatch*() whenever the descriptor
of *b4ns_context_fd*() is readable. It does one round of the work that is due,
so the watch must be level-triggered. It does not wait for the network: the
reply to a blocking connect comes from a later round.

A runtime that receives notifications itself attaches nothing, and offers each
_request_ to *b4ns_context_handle*(). It must still watch *b4ns_context_fd*()
and dispatch, for the replies that come later.

# DESCRIPTORS

*b4ns_context_attach*() consumes _notify_fd_: it is closed on failure, when its
last process has gone, or with the context.

*b4ns_context_handle*() borrows _notify_fd_, which must stay open as long as the
context. _wake_fd_ is borrowed for the call. The descriptor of
*b4ns_context_fd*() is the context's, and the same each time; do not close it.

# RETURN VALUE

*b4ns_context_attach*() returns 0, and *b4ns_context_fd*() a descriptor.
*b4ns_context_run*() returns 1 for _wake_fd_, and 0 when nothing is left to
serve. *b4ns_context_dispatch*() returns how many attached descriptors still
have a process. These four return a negative errno value on failure.

*b4ns_context_handle*() returns 1 if the call is b4ns's and is answered now or
later, 0 if it is not and is left unanswered, or -EBADF.

A failure in serving one call goes to the program that made it, and is not
returned.

# ERRORS

*-EBADF*
	_notify_fd_ is not a seccomp notify descriptor.

*-EMFILE*, *-ENOSPC*
	Out of descriptors or epoll watches, in *b4ns_context_fd*() or a later
	*b4ns_context_attach*().

*-ENOMEM*
	Out of memory.

*b4ns_context_run*() and *b4ns_context_dispatch*() pass on the errors of
*poll*(2), except EINTR.

# SEE ALSO

*seccomp_unotify*(2), *b4ns_context_new*(3), *b4ns_filter_install*(3),
*b4ns_handover_new*(3), *b4ns*(7)
