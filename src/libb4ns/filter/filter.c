/* SPDX-License-Identifier: MIT */
/* Having libseccomp compile the trap table to BPF. */
#include "filter.h"

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "traps.h"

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

int filter_add_traps(scmp_filter_ctx ctx, unsigned traps)
{
	for (const struct trap *trap = trap_table; trap->name; trap++) {
		int r = trap->group & traps ? add_trap(ctx, trap, traps) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

int filter_export(scmp_filter_ctx ctx, struct sock_fprog *program)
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
	cleanup_free struct sock_filter *code = calloc(BPF_MAXINSNS, sizeof(*code));
	if (!code)
		return -ENOMEM;

	int r = seccomp_export_bpf(ctx, writer);
	if (r < 0)
		return r;

	ssize_t size = read(reader, code, BPF_MAXINSNS * sizeof(*code));
	if (size < 0)
		return -errno;
	program->len = size / sizeof(*code);
	program->filter = take_pointer(code);
	return 0;
}

static int compile(scmp_filter_ctx ctx, unsigned traps, struct sock_fprog *program)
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
	r = filter_add_traps(ctx, traps);
	if (r < 0)
		return r;
	return filter_export(ctx, program);
}

int filter_compile(unsigned traps, struct sock_fprog *program, struct b4ns_error *error)
{
	int r = traps_check(traps, error);

	if (r < 0)
		return r;

	scmp_filter_ctx ctx = seccomp_init(SCMP_ACT_ALLOW);

	r = ctx ? compile(ctx, traps, program) : -ENOMEM;
	seccomp_release(ctx);
	if (r < 0)
		return error_set(error, r, "cannot compile the seccomp filter: %s", strerror(-r));
	return 0;
}
