b4ns_context_set_unix_filter(3)

# NAME

b4ns_context_set_unix_filter - keep some Unix sockets from the container

# SYNOPSIS

```
#include <b4ns.h>

typedef int b4ns_unix_fn(void *data, int file_fd);

void b4ns_context_set_unix_filter(struct b4ns_context *context,
    b4ns_unix_fn *check, void *data);
```

# DESCRIPTION

This is for a container that shares the host's files, and so the Unix sockets of
its daemons. Call it before the first call is served, and again after
*b4ns_context_resume*(3). With _check_ NULL there is no filter.

_check_ is called for each *connect*(2) to the path of a Unix socket. _file_fd_
is an O_PATH descriptor of the file that the path leads to, as the caller sees
it; compare the device and inode from *statx*(2) with AT_STATX_DONT_SYNC, since
*fstat*(2) would wait for a FUSE server in the container. If _check_ returns 0,
the socket is connected to that very file. A negative errno value fails the
call. _check_ gets _data_, runs in the serving thread, and must not call the
context.

With a filter, the namespace helper makes every connect on a Unix socket, with
the caller's ids. So the server's SO_PEERCRED has the helper's process id, and
the caller's own Landlock rules for Unix sockets do not apply. The filter sees
no abstract name, and no datagram that is sent to a path without a connect.

# DESCRIPTORS

_file_fd_ is the context's, and is closed after the call.

# RETURN VALUE

None. This function cannot fail.

# SEE ALSO

*b4ns-run*(1), *b4ns_context_new*(3), *b4ns*(7)
