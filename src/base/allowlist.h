/* SPDX-License-Identifier: MIT */
/*
 * The system calls that one of our own processes may make. Any other fails with ENOSYS, which a
 * newer libc takes for an older kernel. A child inherits the list, and can only narrow it. Only
 * ALLOWLIST_IP_SOCKETS looks at an argument, so for the rest the kernel answers from its cache.
 *
 * A process's list is a file of names, NAME.syscalls, beside its code. It may have calls that only
 * some architectures know, such as open. tools/allowlist compiles it during the build to
 * `const struct sock_fprog NAME_allowlist`. At run time, libseccomp would slow every container's
 * start, and would allocate, which a fork of a multithreaded process must not.
 */
#pragma once

#include <linux/filter.h>

/* On every list: memory, time, open descriptors, log messages and their timer, and exiting. */
#define ALLOWLIST_COMMON                                                                           \
	"brk mmap mremap munmap mprotect madvise getrandom "                                       \
	"clock_gettime time poll ppoll restart_syscall "                                           \
	"read pread64 lseek fcntl close stat fstat newfstatat "                                    \
	"write writev sendmsg recvmsg setitimer rt_sigaction rt_sigreturn rt_sigprocmask "         \
	"getpid exit exit_group"

/* In place of a name: socket, but only for AF_INET and AF_INET6. */
#define ALLOWLIST_IP_SOCKETS "socket(ip)"

/*
 * Sets no_new_privs, and loads the program unless lists are off in this build. Async-signal-safe.
 */
int allowlist_enter(const struct sock_fprog *program);
