b4ns_fdtable_new(3)

# NAME

b4ns_fdtable_new, b4ns_fdtable_free, b4ns_fdtable_track, b4ns_fdtable_find,
b4ns_fdtable_next, b4ns_fdtable_forget, b4ns_fdtable_sweep - keep state for
sockets

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_fdtable_new(struct b4ns_fdtable **table,
    size_t state_size, size_t limit,
    void (*release)(void *state));
void b4ns_fdtable_free(struct b4ns_fdtable *table);
int b4ns_fdtable_track(struct b4ns_fdtable *table, int sock,
    void **state);
void *b4ns_fdtable_find(const struct b4ns_fdtable *table,
    int sock);
void *b4ns_fdtable_next(const struct b4ns_fdtable *table,
    const void *previous);
void b4ns_fdtable_forget(struct b4ns_fdtable *table,
    void *state);
int b4ns_fdtable_sweep(struct b4ns_fdtable *table);
```

# DESCRIPTION

The table keeps a block of memory, the caller's _state_, for each socket. The
key is the socket, not its number, so the state follows it through dup, fork,
exec and SCM_RIGHTS. The table notices by itself that a socket is gone, so
*close*(2) needs no trap.

*b4ns_fdtable_new*() makes a table for up to _limit_ states of _state_size_
bytes, aligned for any type. _release_, unless NULL, is called on each state
before it is freed, and must not call the table. *b4ns_fdtable_free*() frees the
table and all its states, and allows NULL.

*b4ns_fdtable_track*() stores the state of _sock_ in _state_, zeroed if it is
new. If the table has doubled or is full, it first _sweeps_: it frees the states
of sockets that are closed everywhere. *b4ns_fdtable_find*()
only looks. A state never moves.

*b4ns_fdtable_next*() gives the state after _previous_, or the first after NULL,
in no particular order. Do not track or sweep during a walk, and step past a
state before forgetting it.

*b4ns_fdtable_forget*() frees one state, and allows NULL. *b4ns_fdtable_sweep*()
sweeps now.

# DESCRIPTORS

_sock_ is borrowed, and the table keeps no reference to the socket. The table
owns one epoll descriptor, and uses one watch for each socket.

# RETURN VALUE

*b4ns_fdtable_new*() and *b4ns_fdtable_track*() return 0, and
*b4ns_fdtable_sweep*() the number of states that remain. These three return a
negative errno value on failure. *b4ns_fdtable_find*() returns NULL for anything
but a tracked socket, and *b4ns_fdtable_next*() after the last state.

# ERRORS

*-ENOBUFS*
	_limit_ sockets are tracked and still open.

*-EBADF*, *-ENOTSOCK*
	_sock_ is not a socket.

*-EINVAL*
	_state_size_ is too large to allocate.

*-EMFILE*, *-ENOSPC*
	Out of descriptors or epoll watches.

*-ENOMEM*
	Out of memory.

A sweep reads _/proc/thread-self/fdinfo_, and passes on the errors of that.

# SEE ALSO

*b4ns_sockopts_new*(3), *b4ns_switch_new*(3), *b4ns*(7)
