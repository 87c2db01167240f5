/* SPDX-License-Identifier: MIT */
/* The program is written out here, as libseccomp takes milliseconds over one. */
#include "allowlist.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "cleanup.h"

#ifdef ALLOWLIST_ARCH
/* Memory, time, files that are read, messages, and the end. */
/* clang-format off */
static const uint16_t basic[] = {
	SYS(brk), SYS(mmap), SYS(mremap), SYS(munmap), SYS(mprotect), SYS(madvise), SYS(getrandom),
	SYS(clock_gettime), OLD(time), OLD(poll), SYS(ppoll), SYS(restart_syscall),
	OLD(open), SYS(openat), SYS(read), SYS(pread64), SYS(lseek), SYS(fcntl), SYS(close),
	OLD(stat), SYS(fstat), SYS(newfstatat), SYS(write), SYS(writev), SYS(sendmsg), SYS(recvmsg),
	SYS(getpid), SYS(rt_sigprocmask), SYS(exit), SYS(exit_group),
};
/* clang-format on */

static int install(const uint16_t *calls, size_t count)
{
	/* A jump reaches 255 instructions. */
	struct sock_filter program[UINT8_MAX] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ALLOWLIST_ARCH, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	size_t length = 4, left = ARRAY_SIZE(basic) + count;

	if (length + left + 2 > ARRAY_SIZE(program))
		return -E2BIG;
	for (; left; left--)
		program[length++] = (struct sock_filter)BPF_JUMP(
			BPF_JMP | BPF_JEQ | BPF_K,
			left > count ? basic[left - count - 1] : calls[left - 1], left, 0);
	program[length++] = program[2];
	program[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	/* We run no foreign code, so older kernels need not slow us down against speculation. */
	return or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				SECCOMP_FILTER_FLAG_SPEC_ALLOW,
				&(struct sock_fprog){ length, program }));
}
#else
#define install(calls, count) ((void)(calls), (void)(count), 0)
#endif

int allowlist_enter(const uint16_t *calls, size_t count)
{
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : install(calls, count);
}
