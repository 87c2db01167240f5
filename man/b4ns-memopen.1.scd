b4ns-memopen(1)

# NAME

b4ns-memopen - open a thread's memory from its user namespace

# SYNOPSIS

*b4ns-memopen* _TID_

*b4ns-memopen* --help|--version

# DESCRIPTION

A b4ns worker copies the arguments of a call from the caller's memory. Where it
may not read that memory directly, it starts this helper. There is no need to
run it by hand.

*b4ns-memopen* enters the user namespace of thread _TID_, opens
_/proc/TID/mem_ from there, and sends the descriptor with SCM_RIGHTS over its
standard output, which must be a Unix socket.

It gives no access that its user lacks, since the owner of a user namespace has
every capability in it. Of those, the helper keeps CAP_SYS_PTRACE and
CAP_DAC_OVERRIDE.

# LIMITS

The memory file of a non-dumpable process belongs to uid 0 of its namespace.
Where that uid is not mapped, as under *b4ns-run*(1), the file cannot be opened,
and such a process is served only if *process_vm_readv*(2) is available.

# EXIT STATUS

0 if the descriptor was sent, 1 on failure, and 2 on bad usage.

# SEE ALSO

*b4ns*(7), *user_namespaces*(7)
