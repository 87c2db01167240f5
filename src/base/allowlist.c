/* SPDX-License-Identifier: MIT */
/* Loads a system call allowlist that was compiled during the build. */
#include "allowlist.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cleanup.h"

int allowlist_enter(const struct sock_fprog *program)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	if (!program->filter)
		return 0;
	/* We run no foreign code, so older kernels need not slow us down against speculation. */
	return or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				SECCOMP_FILTER_FLAG_SPEC_ALLOW, program));
}
