/* SPDX-License-Identifier: MIT */
/* Having libseccomp compile the trap table to BPF, and installing that on the calling thread. */
#include <linux/filter.h>
#include <seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "traps.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

static int add_rule(scmp_filter_ctx ctx, uint32_t action, int nr, const struct cube *cube)
{
	struct scmp_arg_cmp conditions[CUBE_ARGS];
	unsigned count = 0;

	for (unsigned arg = 0; arg < CUBE_ARGS; arg++)
		if (cube->mask[arg])
			conditions[count++] = SCMP_CMP(arg, SCMP_CMP_MASKED_EQ, cube->mask[arg],
						       cube->value[arg]);
	return seccomp_rule_add_array(ctx, action, nr, count, conditions);
}

static int add_trap(scmp_filter_ctx ctx, const struct trap *trap, unsigned traps)
{
	uint32_t action = trap->fail_with ? SCMP_ACT_ERRNO(trap->fail_with) : SCMP_ACT_NOTIFY;
	int nr = seccomp_syscall_resolve_name(trap->name);
	struct cubes caught, passed;
	int r = trap_divide(trap, traps, &caught, &passed);

	if (r < 0)
		return r;

	/*
	 * The rules against MSG_FASTOPEN test an argument, so the kernel cannot cache their verdict
	 * and runs the filter for every send. Put them first.
	 */
	if (trap->fail_with == EOPNOTSUPP) {
		r = seccomp_syscall_priority(ctx, nr, UINT8_MAX);
		if (r < 0)
			return r;
	}

	for (size_t i = 0; i < caught.count; i++) {
		r = add_rule(ctx, action, nr, &caught.items[i]);
		if (r < 0)
			return r;
	}
	return 0;
}

int b4ns_filter_add_rules(void *seccomp_ctx, unsigned traps)
{
	int r = traps_check(traps, NULL);

	if (r < 0)
		return r;
	for (const struct trap *trap = trap_table; trap->name; trap++) {
		if (!(trap->group & traps))
			continue;
		r = add_trap(seccomp_ctx, trap, traps);
		if (r < 0)
			return r;
	}
	return 0;
}

static int export_filter(scmp_filter_ctx ctx, unsigned traps, int fd)
{
	int r = seccomp_attr_set(ctx, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));

	if (r < 0)
		return r;
	for (const struct trap_arch *arch = trap_arches; arch->name; arch++) {
		/* seccomp_init has added the native one. */
		if (!arch->compat)
			continue;
		r = seccomp_arch_add(ctx, arch->token);
		if (r < 0)
			return r;
	}
	r = b4ns_filter_add_rules(ctx, traps);
	if (r < 0)
		return r;
	return seccomp_export_bpf(ctx, fd);
}

/* Returns the number of instructions. */
static int compile(unsigned traps, struct sock_filter code[static BPF_MAXINSNS])
{
	int pair[2];

	/*
	 * Before 2.6, libseccomp exports only to a descriptor, with one write. RLIMIT_FSIZE would
	 * apply to a memfd.
	 */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int reader = pair[0];
	cleanup_close int writer = pair[1];
	scmp_filter_ctx ctx = seccomp_init(SCMP_ACT_ALLOW);
	if (!ctx)
		return -ENOMEM;

	int r = export_filter(ctx, traps, writer);
	seccomp_release(ctx);
	if (r < 0)
		return r;

	ssize_t size = read(reader, code, BPF_MAXINSNS * sizeof(*code));
	if (size < 0)
		return -errno;
	return (int)(size / sizeof(*code));
}

/* Not seccomp_load, which cannot ask for WAIT_KILLABLE_RECV before libseccomp 2.6. */
static int load(const struct sock_fprog *program, unsigned long flags)
{
	/* Without SPEC_ALLOW, a kernel before 5.16 slows every filtered process with SSBD. */
	flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
	return or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program));
}

int b4ns_filter_install(unsigned *traps, struct b4ns_error *error)
{
	cleanup_free struct sock_filter *code = calloc(BPF_MAXINSNS, sizeof(*code));
	struct sock_fprog program = { .filter = code };
	int r = traps_check(*traps, error);

	if (r < 0)
		return r;
	r = code ? compile(*traps, code) : -ENOMEM;
	if (r < 0)
		return error_set(error, r, "cannot compile the seccomp filter: %s", strerror(-r));
	program.len = r;

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_set(error, -errno, "cannot set no_new_privs: %s", strerror(errno));
	*traps &= ~B4NS_TRAP_LANDLOCK; /* accepted, but it has no effect */

	r = load(&program, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
	if (r == -EINVAL) { /* before Linux 5.19 */
		*traps &= ~B4NS_TRAP_KILLABLE;
		r = load(&program, 0);
	}
	if (r == -EBUSY)
		return error_set(error, r,
				 "cannot install the seccomp filter: this process already has a "
				 "seccomp listener, and Linux allows only one (start outside b4ns "
				 "or the other sandbox)");
	if (r < 0)
		return error_set(error, r, "cannot install the seccomp filter: %s", strerror(-r));
	return r;
}
