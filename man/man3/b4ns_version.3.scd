b4ns_version(3)

# NAME

b4ns_version, b4ns_check_kernel - the library's version, and whether the kernel
will do

# SYNOPSIS

```
#include <b4ns.h>

const char *b4ns_version(void);
int b4ns_check_kernel(struct b4ns_error *error);

#define B4NS_VERSION_MAJOR ...
#define B4NS_VERSION_MINOR ...
#define B4NS_VERSION_PATCH ...
#define B4NS_VERSION_AT_LEAST(major, minor, patch) ...
```

# DESCRIPTION

*b4ns_version*() gives the version of the library that is loaded, as
"MAJOR.MINOR.PATCH".

B4NS_VERSION_MAJOR, B4NS_VERSION_MINOR and B4NS_VERSION_PATCH are the version of
the header, as integers. *B4NS_VERSION_AT_LEAST*() is true if that is the given
version or a later one. All work in *#if*. Older headers lack them, so test with
*#ifdef* first if you build against those.

*b4ns_check_kernel*() tries seccomp user notification, *pidfd_getfd*(2) and
SO_NETNS_COOKIE, so it also notices a sandbox that forbids them. It checks that
/proc is that of the caller's pid namespace, and that Yama's ptrace_scope is not
3. It does not try user namespaces, or the right to trace the container. It
leaves no descriptor open.

# RETURN VALUE

*b4ns_version*() returns a static string. *b4ns_check_kernel*() returns 0 or a
negative errno value.

# ERRORS

*-ENOSYS*
	A feature did not work. _error_ names it, and the cause.

# SEE ALSO

*b4nsctl*(1), *b4ns*(7)
