b4ns_handover_new(3)

# NAME

b4ns_handover_new, b4ns_handover_free, b4ns_handover_read, b4ns_handover_id,
b4ns_handover_pid, b4ns_handover_traps, b4ns_handover_bundle,
b4ns_handover_metadata, b4ns_handover_take_fd - receive a container from an OCI
runtime

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_handover_new(struct b4ns_handover **handover);
void b4ns_handover_free(struct b4ns_handover *handover);
int b4ns_handover_read(struct b4ns_handover *handover,
    int connection, struct b4ns_error *error);
const char *b4ns_handover_id(const struct b4ns_handover *handover);
pid_t b4ns_handover_pid(const struct b4ns_handover *handover);
unsigned b4ns_handover_traps(const struct b4ns_handover *handover);
const char *b4ns_handover_bundle(const struct b4ns_handover *handover);
const char *b4ns_handover_metadata(const struct b4ns_handover *handover);
int b4ns_handover_take_fd(struct b4ns_handover *handover);
```

# DESCRIPTION

An OCI runtime connects to the profile's listenerPath, and sends the notify
descriptor with the container's state in JSON. That message is the _hand-over_.
The runtime sends another, with the same id, for each exec. Make one object with
*b4ns_handover_new*() for each accepted connection.

*b4ns_handover_read*() takes what has arrived on _connection_, and never waits.
Once it has returned 1 or an error, it returns the same again without reading.
Set a time limit of your own, since a peer may stay silent.

For a complete hand-over:

- *b4ns_handover_id*() gives the container's id, which is not empty.
- *b4ns_handover_pid*() gives its first process, or 0 if the runtime does not
  say, as crun does not for an exec.
- *b4ns_handover_traps*() gives the traps that *b4ns_filter_profile*(3)
  recorded, or 0 for a profile that b4ns did not write.
- *b4ns_handover_bundle*() gives the path of its bundle, as the runtime sees it,
  and never NULL.
- *b4ns_handover_metadata*() gives listenerMetadata without that record, and
  never NULL.
- *b4ns_handover_take_fd*() gives up the notify descriptor.

Until then, and after an error, the id is NULL and the descriptor cannot be
taken. After -EPROTO, the pid and the bundle are given if the message had them,
so that the container can be stopped.

The strings are untrusted text, and last until *b4ns_handover_free*(), which
allows NULL.

# DESCRIPTORS

_connection_ is borrowed. The object owns the notify descriptor, and closes it
when freed, unless *b4ns_handover_take_fd*() has made it the caller's. Any other
descriptor that the peer sends is closed.

# RETURN VALUE

*b4ns_handover_new*() returns 0. *b4ns_handover_read*() returns 1 when the
hand-over is complete, and 0 if it must be called again once _connection_ is
readable. *b4ns_handover_take_fd*() returns the descriptor. These three return a
negative errno value on failure.

# ERRORS

*-EPERM*
	The peer's uid is not the caller's effective one.

*-ENODATA*
	The peer left without sending a byte.

*-EMSGSIZE*
	The JSON is over 1 MiB.

*-EPROTO*
	The JSON is malformed, cut short, or nested over 32 deep; it lacks the id
	or the notify descriptor; too many descriptors came; the record of the
	traps is unknown; or the container has the annotation
	run.oci.seccomp_bpf_data, with which crun loads another filter.

*-EBADF*
	From *b4ns_handover_take_fd*(): the hand-over is not complete, or the
	descriptor has been taken.

*-ENOMEM*
	Out of memory.

*b4ns_handover_read*() also passes on the errors of *getsockopt*(2) and
*recvmsg*(2).

# SEE ALSO

*b4ns_context_attach*(3), *b4ns_context_new*(3), *b4ns_filter_profile*(3),
*b4ns*(7)
