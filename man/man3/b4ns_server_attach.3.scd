b4ns_server_attach(3)

# NAME

b4ns_server_attach, b4ns_server_filter, b4ns_server_traps - install a server's
filter in your own way

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_server_attach(const struct b4ns_server *server,
    int notify_fd, unsigned traps, pid_t pid,
    struct b4ns_error *error);
const struct sock_fprog *b4ns_server_filter(const struct b4ns_server *server);
unsigned b4ns_server_traps(const struct b4ns_server *server);
```

# DESCRIPTION

These are the parts of *b4ns_server_enter*(3), for a runtime that loads filters
itself or leaves that to an OCI runtime.

*b4ns_server_filter*() returns the compiled filter, which lasts as long as
_server_. Load it with SECCOMP_FILTER_FLAG_NEW_LISTENER.

*b4ns_server_traps*() returns the bits that it was made from, for
*b4ns_filter_profile*(3). They include B4NS_TRAP_KILLABLE.

*b4ns_server_attach*() sends the notify descriptor to the server, and waits
until that has accepted or refused it. It is async-signal-safe. _traps_ are
those of the filter as it was loaded: clear B4NS_TRAP_KILLABLE unless it has
SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. Of the other bits, only B4NS_TRAP_EARLY
may be left out. An exec must have the same as the container.

_pid_ is the process that has the filter, or for an exec 0 if that is not known.

- If it is the caller's own, all is as for *b4ns_server_enter*(3).
- Otherwise it is as the server's pid namespace has it. The container's first
  process must not run the container's code until the call has returned, and
  must be dumpable if b4ns is its only network. Egress rules on a network of its
  own are installed at its first trapped call. If it is refused, then or now,
  and may have a network, it is killed. The capabilities of an exec, and
  CAP_SYS_PTRACE, are the caller's to check, as *b4ns-server*(1) lists.

# DESCRIPTORS

_notify_fd_ is borrowed. Close it afterwards: it must never reach the
container's code, which could answer its own calls.

# RETURN VALUE

*b4ns_server_attach*() returns 0 or a negative errno value.

# ERRORS

*-EPIPE*
	The server has ended.

*-ESRCH*
	The container has ended.

*-EBADF*
	_notify_fd_ is not a seccomp notify descriptor.

*-EINVAL*, *-EPERM*, *-EACCES*
	The server refuses the container or the exec. _error_ says why.

# SEE ALSO

*b4ns_server_start*(3), *b4ns_filter_install*(3), *b4ns_handover_new*(3),
*b4ns*(7)
