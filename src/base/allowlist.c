/* SPDX-License-Identifier: MIT */
/* The program is written out here, as libseccomp takes milliseconds over one. */
#include "allowlist.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/prctl.h>

#include "cleanup.h"

#ifdef ALLOWLIST_ARCH
/* Memory, time, files that are read, messages and their timer, and the end. */
/* clang-format off */
static const uint16_t basic[] = {
	SYS(brk), SYS(mmap), SYS(mremap), SYS(munmap), SYS(mprotect), SYS(madvise), SYS(getrandom),
	SYS(clock_gettime), OLD(time), OLD(poll), SYS(ppoll), SYS(restart_syscall),
	OLD(open), SYS(openat), SYS(read), SYS(pread64), SYS(lseek), SYS(fcntl), SYS(close),
	OLD(stat), SYS(fstat), SYS(newfstatat), SYS(write), SYS(writev), SYS(sendmsg), SYS(recvmsg),
	SYS(setitimer), SYS(rt_sigaction), SYS(rt_sigreturn), SYS(rt_sigprocmask),
	SYS(getpid), SYS(exit), SYS(exit_group),
};
/* clang-format on */

#define NUMBERS 512
#define EDGES_MAX 250 /* a jump reaches 255 instructions */

/*
 * The kernel fills its cache by running the program for every number, so this is a
 * binary search: one instruction for each edge, a number whose verdict differs from
 * the one below. A number at or above an odd count of edges is allowed.
 */
/* NOLINTNEXTLINE(misc-no-recursion): eight deep at most */
static void search(struct sock_filter *at, const struct sock_filter *deny, const uint16_t *edges,
		   size_t first, size_t end)
{
	if (first == end)
		return;

	size_t middle = (first + end) / 2, below = middle - first, to_deny = deny - at - 1;

	*at = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, edges[middle],
					   middle + 1 < end ? below : to_deny + (middle + 1) % 2,
					   below ? 0 : to_deny + middle % 2);
	search(at + 1, deny, edges, first, middle);
	search(at + 1 + below, deny, edges, middle + 1, end);
}

static int install(const uint16_t *calls, size_t count)
{
	struct sock_filter program[4 + EDGES_MAX + 2] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ALLOWLIST_ARCH, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	bool allowed[NUMBERS + 1] = { 0 };
	uint16_t edges[NUMBERS + 1];
	size_t edge_count = 0;

	for (size_t i = 0; i < count + ARRAY_SIZE(basic); i++) {
		uint16_t number = i < count ? calls[i] : basic[i - count];

		if (number < NUMBERS)
			allowed[number] = true;
	}
	for (uint16_t number = 0; number <= NUMBERS; number++)
		if (allowed[number] != edge_count % 2)
			edges[edge_count++] = number;
	if (edge_count > EDGES_MAX)
		return -E2BIG;

	struct sock_filter *deny = program + 4 + edge_count;

	search(program + 4, deny, edges, 0, edge_count);
	deny[0] = program[2];
	deny[1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	/* We run no foreign code, so older kernels need not slow us down against speculation. */
	return or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				SECCOMP_FILTER_FLAG_SPEC_ALLOW,
				&(struct sock_fprog){ deny + 2 - program, program }));
}
#else
#define install(calls, count) ((void)(calls), (void)(count), 0)
#endif

int allowlist_enter(const uint16_t *calls, size_t count)
{
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : install(calls, count);
}
