b4ns_sockopts_new(3)

# NAME

b4ns_sockopts_new, b4ns_sockopts_free, b4ns_sockopts_record,
b4ns_sockopts_replay, b4ns_sockopts_classify, b4ns_sockopts_name - carry a TCP
socket's options to another

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_sockopts_new(struct b4ns_sockopts **options);
void b4ns_sockopts_free(struct b4ns_sockopts *options);
int b4ns_sockopts_record(struct b4ns_sockopts *options,
    int level, int name, const void *value, size_t length);
int b4ns_sockopts_replay(const struct b4ns_sockopts *options,
    int from, int to, struct b4ns_error *error);
unsigned b4ns_sockopts_classify(int level, int name,
    const char **why);
const char *b4ns_sockopts_name(int level, int name);
```

# DESCRIPTION

*b4ns_sockopts_new*() makes an empty record for one socket.
*b4ns_sockopts_free*() frees it, and allows NULL.

*b4ns_sockopts_record*() notes that the program sets an option. Replay asks the
kernel for the value that it accepted, so the program's call may yet fail, and
_value_ may be NULL. The exception is B4NS_SOCKOPT_NEEDS_VALUE.

*b4ns_sockopts_replay*() gives the new socket _to_ the options of _from_: those
in _options_, which may be NULL, and those that are always read back. It never
drops one silently. After a failure _to_ may have some of them, so discard it.

*b4ns_sockopts_classify*() describes an option with these bits:

*B4NS_SOCKOPT_READ_BACK*
	It is replayed without a record, and b4ns's filter need not report it.

*B4NS_SOCKOPT_CARRIED*
	Replay can carry it. Without this bit, _why_ (unless NULL) is set to a
	static phrase that says why not.

*B4NS_SOCKOPT_NEEDS_VALUE*
	The kernel cannot report it. Record it with its _value_, which is copied,
	once the kernel has accepted that.

*B4NS_SOCKOPT_REDIRECTS*
	It can steer packets. Never allow it on a host socket.

# DESCRIPTORS

_from_ and _to_ are borrowed. A record holds no descriptor.

# RETURN VALUE

*b4ns_sockopts_classify*() returns the bits, and 0 for an unknown option.
*b4ns_sockopts_name*() returns a static string such as "SO_MARK", or NULL if the
option is unknown or leaves a TCP socket nothing to carry. The others return 0
or a negative errno value.

# ERRORS

*-EINVAL*
	The option needs its value, and _value_ is NULL.

*-ENOBUFS*
	The record already has 256 values.

*-EOPNOTSUPP*
	_from_ has an option that cannot be carried, or that _to_ refuses; _error_
	names it. Also if more than 8 unknown options were recorded.

*-EBADF*, *-ENOTSOCK*
	_from_ is not a socket.

*-ENOMEM*
	Out of memory.

# SEE ALSO

*b4ns_fdtable_new*(3), *b4ns_switch_new*(3), *b4ns-sockopts*(7), *b4ns*(7)
