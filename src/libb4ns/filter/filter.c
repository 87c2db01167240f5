/* SPDX-License-Identifier: MIT */
/* Having libseccomp compile the trap table to BPF. */
#include "filter.h"

#include <seccomp.h>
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

int filter_compile(unsigned traps, struct sock_fprog *program, struct b4ns_error *error)
{
	int r = traps_check(traps, error);

	if (r < 0)
		return r;

	cleanup_free struct sock_filter *code = calloc(BPF_MAXINSNS, sizeof(*code));

	r = code ? compile(traps, code) : -ENOMEM;
	if (r < 0)
		return error_set(error, r, "cannot compile the seccomp filter: %s", strerror(-r));
	*program = (struct sock_fprog){ .len = r, .filter = take_pointer(code) };
	return 0;
}
