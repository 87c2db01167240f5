b4ns_journal_new(3)

# NAME

b4ns_journal_new, b4ns_journal_free, b4ns_context_resume - carry on after the
serving process has died

# SYNOPSIS

```
#include <b4ns.h>

int b4ns_journal_new(struct b4ns_journal **journal, pid_t pid);
void b4ns_journal_free(struct b4ns_journal *journal);
int b4ns_context_resume(struct b4ns_context **context,
    struct b4ns_policy *policy, struct b4ns_journal *journal,
    unsigned flags, struct b4ns_error *error);
```

# DESCRIPTION

A journal holds what a context knows of a container's sockets and waiting calls,
in memory that forked children share. A parent process makes the journal,
reserves the policy, keeps a copy of each notify descriptor, and forks a child
to serve. When that child has died, it forks another.

*b4ns_journal_new*() makes one for the container of _pid_, which is as for
*b4ns_context_new*(3). It holds three descriptors, and keeps the container's
network namespace alive. *b4ns_journal_free*() releases the caller's share of
it, and takes NULL.

*b4ns_context_resume*() is *b4ns_context_new*(3) on a journal. The journal must
outlive the context, and serves one context at a time, always with the same
_flags_ and the same _policy_ object. Attach every notify descriptor, and set
the callbacks and any later rules, before the first run or dispatch. That
recovers the calls which a predecessor left waiting:

- A blocking connect or accept goes on waiting, with its timeout started anew.
- A connect, bind or 32-bit send that was in progress fails with ECONNABORTED,
  as does any call that was replacing a socket.
- Any other call is made again, once.

Published ports, the names of sockets and the record of their options survive.
Routes start again at their first target. The TCP options of a Unix socket that
has replaced a TCP one read as their defaults, and a socket that had a TCP-MD5
key is no longer switched. On some kernels, an *accept*, *socket* or
*epoll_create* returns 0 if the process dies just as it answers.

The host may have changed since the predecessor started. So on a used journal,
*b4ns_context_resume*() does not check *--outbound-addr*. If a predecessor had
set rules, the first *b4ns_context_set_rules*(3) checks neither that address nor
symbolic links. The connects that they affect fail instead.

A runtime that receives notifications itself, with *b4ns_context_handle*(3),
must answer the one that it was handling when it died.

# RETURN VALUE

0, or a negative errno value.

# ERRORS

*-ESRCH*
	There is no process _pid_.

*-EINVAL*
	An earlier context of the journal had other _flags_ or another _policy_.

*-ENOMEM*, *-EMFILE*
	Out of memory or descriptors.

*b4ns_context_resume*() fails as *b4ns_context_new*(3) does.

# SEE ALSO

*b4ns_context_new*(3), *b4ns_context_set_rules*(3), *b4ns*(7)
