/* SPDX-License-Identifier: MIT */
/* Finding which call a notification is for, from its ABI and its system call number. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum syscall_kind {
	SYSCALL_UNKNOWN,
	SYSCALL_CONNECT,
	SYSCALL_BIND,
	SYSCALL_LISTEN,
	SYSCALL_SETSOCKOPT,
	SYSCALL_GETSOCKNAME,
	SYSCALL_GETPEERNAME,
	SYSCALL_EPOLL_CREATE,
	SYSCALL_EPOLL_CREATE1,
	SYSCALL_CLONE_FILES, /* clone with CLONE_FILES and without CLONE_THREAD */
	SYSCALL_ACCEPT,
	SYSCALL_ACCEPT4,
	SYSCALL_GETSOCKOPT,
	SYSCALL_SOCKET,
	SYSCALL_DUP2,
	SYSCALL_DUP3,
	SYSCALL_LANDLOCK_CREATE_RULESET,
	SYSCALL_SOCKETCALL,
	SYSCALL_SEND, /* only through socketcall */
	/*
	 * A call that we just continue: one with CLONE_NEWNET, or close, fcntl, exit or exit_group,
	 * which the profile of bypass4netns reports.
	 */
	SYSCALL_PASS_THROUGH,
};

struct syscall_number {
	__u32 arch; /* an AUDIT_ARCH_ value */
	int nr;
	enum syscall_kind kind;
	__u32 mask, value; /* the entry applies if (args[0] & mask) == value */
	bool compat;	   /* a 32-bit caller on a 64-bit kernel: pointers are 4 bytes */
};

struct syscall_map {
	size_t count;
	struct syscall_number numbers[96];
};

/* A call's number, or a negative one if it has none there. arch is libseccomp's token. */
int syscall_resolve(uint32_t arch, const char *name);

/* A call outside B4NS_TRAP_CORE and B4NS_TRAP_NAMES is ours only if traps has its bit. */
void syscall_map_init(struct syscall_map *map, unsigned traps);

/* NULL for a call that is not ours. */
const struct syscall_number *syscall_map_find(const struct syscall_map *map,
					      const struct seccomp_data *data);
