b4ns_server_find(3)

# NAME

b4ns_server_find, b4ns_server_from_fd, b4ns_server_fd, b4ns_server_stop - reach,
watch and stop a server

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_server_find(struct b4ns_server **server, const char *id,
    struct b4ns_error *error);
int b4ns_server_from_fd(struct b4ns_server **server, int fd,
    struct b4ns_error *error);
int b4ns_server_fd(const struct b4ns_server *server);
int b4ns_server_stop(const struct b4ns_server *server);
```

# DESCRIPTION

*b4ns_server_find*() gives another process of the runtime the server that was
started with _id_, once that has its container. Call it in the server's network
namespace, as the same user and with the same XDG_RUNTIME_DIR. For an exec, the
child then calls *b4ns_server_enter*(3).

*b4ns_server_fd*() returns the descriptor that _server_ consists of. It becomes
readable when the server has ended, and its ports and its id are free. Poll it,
but do not read it.

*b4ns_server_from_fd*() makes an object from a copy of that descriptor. It is
for a runtime that cannot run code between fork and exec, and executes itself
again in the container's namespaces. It allocates, and compiles the filter.

*b4ns_server_stop*() ends the server, and returns when it has ended, or at once
if it had. A worker that is stuck is killed after 2 seconds. The container is
not killed: its connections stay open, and its trapped calls fail with ENOSYS. A
server ends by itself with its container, so this is needed only to wait for
that, or to cut a container off.

Free each object with *b4ns_server_free*(3).

# DESCRIPTORS

*b4ns_server_from_fd*() consumes _fd_, and makes it close-on-exec. Whoever has
this descriptor can stop the server, so the container's code must not get it.

# RETURN VALUE

*b4ns_server_fd*() returns the descriptor, and the others 0 or a negative errno
value.

# ERRORS

*-ESRCH*
	No server has this id and a container.

*-EPERM*
	Another user listens where the server should.

*-EINVAL*
	_id_ is NULL, or XDG_RUNTIME_DIR is not an absolute path of up to 77 bytes.

*-EPIPE*
	From *b4ns_server_from_fd*(): the server has ended.

*-ETOOMANYREFS*
	The user's processes have more descriptors in flight than RLIMIT_NOFILE.

*-EPROTO*
	The server is of another version than the library.

# SEE ALSO

*b4ns_server_start*(3), *b4ns-server*(1), *b4ns*(7)
