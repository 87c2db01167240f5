b4ns_server_start(3)

# NAME

b4ns_server_start, b4ns_server_enter, b4ns_server_free - have a container served

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_server_start(struct b4ns_server **server,
    struct b4ns_policy *policy, const char *id,
    const char *const *options, struct b4ns_error *error);
int b4ns_server_enter(const struct b4ns_server *server,
    unsigned flags, struct b4ns_error *error);
void b4ns_server_free(struct b4ns_server *server);
```

# DESCRIPTION

A runtime calls *b4ns_server_start*() on the host, before the container exists,
and *b4ns_server_enter*() in the container's first process. *b4ns-server*(1)
then serves the container for as long as it has a process, whether or not the
runtime is still there.

## On the host

*b4ns_server_start*() starts the server in the caller's namespaces, gives it the
policy, and returns once it has checked the kernel and reserved the published
ports. The caller is not forked, so it may have threads, and needs none to
spare. The server is not its child and causes no SIGCHLD, unless the caller is
process 1 or a child subreaper. It inherits standard error, and no other
descriptor. It also inherits the environment, and without XDG_RUNTIME_DIR there
the container is missing from *b4nsctl status*.

The server has its own copy of _policy_, which may be changed or freed
afterwards. Ports that _policy_ has reserved are released first. The copy has
each file's text as it was read, and the server reads the files again at a
reload. Early sockets are on unless the policy sets *early-sockets* to false.

_id_ names the container in *b4nsctl*(1), in the log, and for
*b4ns_server_find*(3). It may be any text that no other server of this user has,
and needs XDG_RUNTIME_DIR. _options_ is an array of the flags of
*b4ns-server*(1), and ends with NULL. Either may be NULL.

The server is looked for relative to the shared library, so that an installed
tree may be moved, and then where the library was built to be installed.

## In the child

*b4ns_server_enter*() installs the seccomp filter on the calling thread and its
future children, sends the notify descriptor to the server, and waits until the
server has accepted or refused the container. The first process to call it is
the container's first. Any later one is an exec, and must be in the same network
namespace. An exec must also not be dumpable, or the container could take its
descriptors: clear PR_SET_DUMPABLE before it joins the namespaces, and again if
it executes the runtime there.

Call it as the last step before *execve*(2), and from the thread that makes that
call. The process must be in the container's network namespace and root, and the
runtime must have set up any network that it gives the container. After a
failure the thread may be confined, and must not run the container's code. A
process that stays in the container without an exec, such as an init, must free
_server_.

The function is async-signal-safe. The filter was compiled in the parent,
nothing is allocated, and the parent need not be running.

With B4NS_NO_NEW_PRIVS in _flags_, it sets no_new_privs. With 0 it does not, and
the thread must have that already, or CAP_SYS_ADMIN in its user namespace.

The filter is a separate one, so the runtime may install its own before or
after. Whatever either denies stays denied. A filter that comes before must
allow *seccomp*(2), *prctl*(2), *getpid*(2), *openat*(2), *socketpair*(2),
*sendmsg*(2), *recvmsg*(2) and *close*(2). No other filter can have a listener.

*b4ns_server_free*() frees the object, and does not stop a server that has a
container. One that has none ends once no process has its object any more; a
child has a copy until it exits or executes.

# RETURN VALUE

0 or a negative errno value.

# ERRORS

From *b4ns_server_start*():

*-ENOENT*
	*b4ns-server* is not installed.

*-EBUSY*
	A context uses _policy_.

*-EEXIST*
	Another server has this id.

*-EINVAL*
	An option is bad, or there is an id and no usable XDG_RUNTIME_DIR.

*-ETOOMANYREFS*
	The user's processes have more descriptors in flight than RLIMIT_NOFILE.

*-EPROTO*
	The server is of another version than the library.

It also fails as *b4ns_check_kernel*(3) and *b4ns_policy_reserve*(3) do.

From *b4ns_server_enter*():

*-EACCES*
	_flags_ is 0, and the thread may not install a filter.

*-EBUSY*
	The thread already has a seccomp listener.

*-EPIPE*
	The server has ended.

*-EINVAL*, *-EPERM*
	_flags_ has another bit, or the server refuses the container, as
	*b4ns-server*(1) lists. _error_ says why.

# EXAMPLES

_examples/minimal.c_ in the source, and the same in Go and Rust beside it.

# SEE ALSO

*b4ns-server*(1), *b4ns_policy_new*(3), *b4ns_server_find*(3),
*b4ns_server_attach*(3), *b4ns*(7)
