b4ns_switch_new(3)

# NAME

b4ns_switch_new, b4ns_switch_free, b4ns_switch_read, b4ns_switch_take,
b4ns_switch_replace, b4ns_switch_epoll_create - replace a socket in the caller
of a notification

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_switch_new(struct b4ns_switch **sw, unsigned flags);
void b4ns_switch_free(struct b4ns_switch *sw);
int b4ns_switch_read(struct b4ns_switch *sw,
    const struct seccomp_notif *request, uint64_t address,
    void *buffer, size_t length);
int b4ns_switch_take(struct b4ns_switch *sw, int notify_fd,
    const struct seccomp_notif *request, int number);
int b4ns_switch_replace(struct b4ns_switch *sw, int notify_fd,
    const struct seccomp_notif *request, int number, int taken,
    int replacement);
int b4ns_switch_epoll_create(struct b4ns_switch *sw,
    int notify_fd, const struct seccomp_notif *request,
    int epoll_flags);
```

# DESCRIPTION

These move sockets and decide nothing. Whoever uses them without a context must
keep the isolation rule of *b4ns*(7). _request_ is a notification that was
received from _notify_fd_ and is not yet answered. They need ptrace access to
its caller.

*b4ns_switch_new*() makes a switch, which caches what it learns of callers.
_flags_ may have B4NS_SINGLE_THREADED, as for *b4ns_context_new*(3), and
B4NS_TRAP_CORE, a promise to pass every *epoll_create*(2) and *epoll_create1*(2)
to *b4ns_switch_epoll_create*(). That spares each replacement a scan of the
caller's descriptors. *b4ns_switch_free*() frees it, and allows NULL.

*b4ns_switch_read*() copies _length_ bytes at _address_ in the caller to
_buffer_. A thread id can be reused, so trust the bytes only after a later
*b4ns_switch_take*() has succeeded.

*b4ns_switch_take*() copies the caller's descriptor _number_, and confirms that
the notification is still valid. It also finishes a replacement that a signal
cut short.

*b4ns_switch_replace*() puts _replacement_ behind _number_ and its duplicates in
the caller's descriptor table. _taken_ is what *b4ns_switch_take*() returned for
that number. Close-on-exec, status flags, the signal owner and epoll
registrations are kept; socket options are for *b4ns_sockopts_replay*(3). It
sends no reply. Replace first and connect afterwards, so that a restarted call
finds the same connection. After a failure the caller may have either socket.

*b4ns_switch_epoll_create*() answers _request_ with a new epoll set, or with the
error that prevented it. Send no other reply. _epoll_flags_ is the argument of
epoll_create1, or 0.

# DESCRIPTORS

_notify_fd_ is borrowed. The result of *b4ns_switch_take*() is the runtime's to
close, before it replies: a copy keeps the socket alive.

*b4ns_switch_replace*() consumes _taken_, on failure too, and borrows
_replacement_. That then shares its status flags with the caller's descriptor,
O_NONBLOCK included.

# RETURN VALUE

*b4ns_switch_take*() returns a descriptor, and the others 0.
*b4ns_switch_epoll_create*() returns 0 whenever it has sent a reply, even an
error. All return a negative errno value on failure.

# ERRORS

*-ENOENT*
	The notification is no longer valid: the caller has died, or a signal has
	interrupted the call, which may come again.

*-ESRCH*
	From *b4ns_switch_read*(): the caller has gone.

*-EFAULT*
	Not all of the bytes can be read.

*-EBADF*
	The caller has no descriptor _number_, or another thread has put another
	socket there since it was taken. Before Linux 6.9 also: the first thread of
	the caller's process does not have that file under that number.

*-ENOTSOCK*
	Another thread has put a file that is not a socket behind _number_ since it
	was taken.

*-EPERM*, *-EACCES*
	There is no access to the caller. From *b4ns_switch_replace*(), EPERM also
	means that the socket's signal owner is neither the calling thread nor its
	process.

*-EMFILE*
	Out of descriptors.

*-ENOMEM*
	Out of memory.

# SEE ALSO

*seccomp_unotify*(2), *b4ns_fdtable_new*(3), *b4ns_filter_add_rules*(3),
*b4ns_sockopts_new*(3), *b4ns*(7)
