/* SPDX-License-Identifier: MIT */
/*
 * Adding the trap table to a caller's filter. Where two rules overlap, libseccomp lets either erase
 * or shadow the other, reports success, and cannot list what is left. So the filter is compiled
 * before and after, and the two programs are compared on every call that a trap catches.
 */
#include "actions.h"
#include "base/cleanup.h"
#include "filter.h"
#include "traps.h"

static void program_clear(struct sock_fprog *program)
{
	free(program->filter);
}

#define cleanup_program __attribute__((cleanup(program_clear)))

static bool trap_holds(const struct trap *trap, unsigned before, unsigned after)
{
	/*
	 * b4ns makes or continues a call that is reported, which would undo the caller's denial.
	 * socketcall is exempt, since libseccomp copies the rules for every socket call onto it.
	 */
	bool caller_denies = (before & ACTION_DENY) && trap->kind != SYSCALL_SOCKETCALL;

	if (trap->fail_with || caller_denies)
		return after == ACTION_DENY;
	return !(after & ACTION_OTHER);
}

static int check_arch(const struct trap_arch *arch, unsigned traps, const struct sock_fprog *before,
		      const struct sock_fprog *after)
{
	for (const struct trap *trap = trap_table; trap->name; trap++) {
		int nr = syscall_resolve(arch->token, trap->name);
		struct cubes caught, passed;

		if (!(trap->group & traps) || nr < 0)
			continue;

		int r = trap_divide(trap, traps, &caught, &passed);
		if (r < 0)
			return r;
		for (size_t i = 0; i < caught.count; i++) {
			const struct cube *args = &caught.items[i];

			if (!trap_holds(trap, possible_actions(before, arch->audit, nr, args),
					possible_actions(after, arch->audit, nr, args)))
				return -EEXIST;
		}
	}
	return 0;
}

/* Otherwise a call that is denied by having no rule would be reported, and so allowed. */
static bool allows_by_default(scmp_filter_ctx ctx)
{
	uint32_t action;

	return seccomp_attr_get(ctx, SCMP_FLTATR_ACT_DEFAULT, &action) == 0 &&
	       (action == SCMP_ACT_ALLOW || action == SCMP_ACT_LOG);
}

int b4ns_filter_add_rules(void *seccomp_ctx, unsigned traps)
{
	if (traps_check(traps, NULL) < 0 || !allows_by_default(seccomp_ctx))
		return -EINVAL;

	cleanup_program struct sock_fprog before = { 0 };
	cleanup_program struct sock_fprog after = { 0 };
	int r = filter_export(seccomp_ctx, &before);

	if (r < 0)
		return r;
	r = filter_add_traps(seccomp_ctx, traps);
	if (r < 0)
		return r;
	r = filter_export(seccomp_ctx, &after);
	if (r < 0)
		return r;
	for (const struct trap_arch *arch = trap_arches; arch->name; arch++) {
		r = check_arch(arch, traps, &before, &after);
		/* Without the architecture, it is the bad-architecture action that is at fault. */
		if (r < 0)
			return seccomp_arch_exist(seccomp_ctx, arch->token) == 0 ? r : -EINVAL;
	}
	return 0;
}
