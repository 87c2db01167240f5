b4ns_context_new(3)

# NAME

b4ns_context_new, b4ns_context_free, b4ns_context_set_memopen - serve one
container

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_context_new(struct b4ns_context **context,
    struct b4ns_policy *policy, pid_t pid, unsigned flags,
    struct b4ns_error *error);
void b4ns_context_free(struct b4ns_context *context);
int b4ns_context_set_memopen(struct b4ns_context *context,
    const char *path);
```

# DESCRIPTION

*b4ns_context_new*() makes the state for one container. _pid_ is a process in
the container's network namespace that has not yet run the container's code. The
host is the calling thread's network namespace; use the context only from
threads in it. If _pid_ is there too, every call continues untouched.

_policy_ is reserved as by *b4ns_policy_reserve*(3), and must outlive the
context unchanged. _flags_ are the filter's trap bits, as in
*b4ns_filter_install*(3), or 0 for a filter that b4ns did not write. Such a
filter must report connect, bind and setsockopt, and does not enforce the
isolation rule of *b4ns*(7). Two more flags may be added:

*B4NS_SINGLE_THREADED*
	A promise that no other thread or signal handler uses the process's
	descriptors during a call, and that it holds no POSIX record locks. An
	epoll registration is then renewed without a short-lived child.

*B4NS_RELAYED*
	A promise that the caller relays the policy's UDP ports, which
	*b4ns_policy_port*(3) lists. Without *--udp*, the library neither reserves
	nor switches them.

*B4NS_SEES_LOOKUPS*
	A promise that every lookup of the container passes the caller: see
	*b4ns_context_set_names*(3).

Egress rules cover only connects. If the container has a network of its own, see
*b4ns_context_set_paths*(3).

The caller needs ptrace access to the container, which the owner of its user
namespace has. A container can stall whoever serves it, so give each a thread or
process, with a policy of its own.

The context forks helper processes that raise no SIGCHLD. One of them uses
*ptrace*(2), to make a waiting thread take a signal. Where *process_vm_readv*(2)
is forbidden the context may also run *b4ns-memopen*(1), which does raise one,
and waits for it. *b4ns_context_set_memopen*() gives that program's _path_, if
it is not where it was installed. The string is copied, and not checked.

*b4ns_context_free*() ends the helpers and frees the context. Sockets that the
container already has keep working. NULL is allowed.

# DESCRIPTORS

*b4ns_context_free*() closes the attached notify descriptors and that of
*b4ns_context_fd*(3). If no other copy is open, the container's reported calls
then fail with ENOSYS.

# RETURN VALUE

0 or a negative errno value.

# ERRORS

*-EINVAL*
	_flags_ has an unknown bit, or the policy needs B4NS_TRAP_UNIX or
	B4NS_TRAP_UDP and the filter lacks it. Or its egress rules deny something,
	and could not be enforced: the filter is not b4ns's, or _pid_ is in the
	host's network namespace. Or it publishes a UDP port, with neither *--udp*
	nor B4NS_RELAYED. Or it has a rule by name, without B4NS_SEES_LOOKUPS.

*-ESRCH*
	There is no process _pid_.

*-EMFILE*
	Out of descriptors.

*-ENOMEM*
	Out of memory. This is the only error of *b4ns_context_set_memopen*().

*b4ns_context_new*() also fails as *b4ns_policy_reserve*(3) does.

# SEE ALSO

*b4ns_context_attach*(3), *b4ns_filter_install*(3), *b4ns_policy_new*(3),
*b4ns*(7)
