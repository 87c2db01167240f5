/* SPDX-License-Identifier: MIT */
/* Installing a compiled filter on the calling thread. */
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "filter.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

#define CANNOT_INSTALL "cannot install the seccomp filter"

/* Not seccomp_load, which cannot ask for WAIT_KILLABLE_RECV before libseccomp 2.6. */
static int load(const struct sock_fprog *program, unsigned long flags)
{
	/* Without SPEC_ALLOW, a kernel before 5.16 slows every filtered process with SSBD. */
	flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
	return or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program));
}

int filter_load(const struct sock_fprog *program, unsigned *traps, unsigned flags,
		struct b4ns_error *error)
{
	if ((flags & B4NS_NO_NEW_PRIVS) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_copy_errno(error, -errno, "cannot set no_new_privs");
	*traps &= ~B4NS_TRAP_LANDLOCK; /* accepted, but it has no effect */

	int r = load(program, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);

	if (r == -EINVAL) { /* before Linux 5.19 */
		*traps &= ~B4NS_TRAP_KILLABLE;
		r = load(program, 0);
	}
	if (r == -EBUSY)
		return error_copy(
			error, r,
			CANNOT_INSTALL
			": this process already has a seccomp listener, "
			"and Linux allows only one (start outside b4ns or the other sandbox)");
	if (r == -EACCES)
		return error_copy(error, r,
				  CANNOT_INSTALL ": this process has neither no_new_privs nor "
						 "CAP_SYS_ADMIN");
	return r < 0 ? error_copy_errno(error, r, CANNOT_INSTALL) : r;
}

int b4ns_filter_install(unsigned *traps, struct b4ns_error *error)
{
	struct sock_fprog program = { 0 };
	int r = filter_compile(*traps, &program, error);

	if (r < 0)
		return r;
	r = filter_load(&program, traps, B4NS_NO_NEW_PRIVS, error);
	free(program.filter);
	return r;
}
