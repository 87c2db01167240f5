/* SPDX-License-Identifier: MIT */
/* The rules of traps.c as a BPF program, and putting it on a thread. */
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

static int add_trap(scmp_filter_ctx ctx, const struct trap *trap, unsigned traps)
{
	uint32_t action = trap->refusal ? SCMP_ACT_ERRNO(trap->refusal) : SCMP_ACT_NOTIFY;
	int nr = seccomp_syscall_resolve_name(trap->name);
	struct cubes caught, passed;
	int r = trap_divide(trap, traps, &caught, &passed);

	/* The kernel cannot cache a send's verdict, and so runs the filter up to its rule. */
	if (r == 0 && trap->refusal == EOPNOTSUPP)
		r = seccomp_syscall_priority(ctx, nr, UINT8_MAX);
	for (size_t i = 0; i < caught.count && r == 0; i++) {
		const struct cube *cube = &caught.items[i];
		struct scmp_arg_cmp conditions[CUBE_ARGS];
		unsigned count = 0;

		for (unsigned arg = 0; arg < CUBE_ARGS; arg++)
			if (cube->mask[arg])
				conditions[count++] = SCMP_CMP(arg, SCMP_CMP_MASKED_EQ,
							       cube->mask[arg], cube->value[arg]);
		r = seccomp_rule_add_array(ctx, action, nr, count, conditions);
	}
	return r;
}

int b4ns_filter_add_rules(void *seccomp_ctx, unsigned traps)
{
	int r = traps_check(traps, NULL);

	for (const struct trap *trap = trap_table; trap->name && r == 0; trap++)
		if (trap->group & traps)
			r = add_trap(seccomp_ctx, trap, traps);
	return r;
}

static int export_filter(unsigned traps, int fd)
{
	scmp_filter_ctx ctx = seccomp_init(SCMP_ACT_ALLOW);
	int r;

	if (!ctx)
		return -ENOMEM;
	r = seccomp_attr_set(ctx, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
	for (const struct trap_arch *arch = trap_arches; arch->name && r == 0; arch++)
		if (arch->compat)
			r = seccomp_arch_add(ctx, arch->token);
	if (r == 0)
		r = b4ns_filter_add_rules(ctx, traps);
	if (r == 0)
		r = seccomp_export_bpf(ctx, fd);
	seccomp_release(ctx);
	return r;
}

/* Returns the number of instructions. seccomp_load cannot ask for all the flags that we want. */
static int compile(unsigned traps, struct sock_filter code[static BPF_MAXINSNS])
{
	int pair[2];

	/* Not a memfd, to which RLIMIT_FSIZE applies. libseccomp makes one write. */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int reader = pair[0];
	cleanup_close int writer = pair[1];
	int r = export_filter(traps, writer);

	if (r == 0)
		r = or_errno(read(reader, code, BPF_MAXINSNS * sizeof(*code)));
	return r < 0 ? r : r / (int)sizeof(*code);
}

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
	*traps &= ~B4NS_TRAP_LANDLOCK;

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
