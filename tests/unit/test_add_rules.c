/* SPDX-License-Identifier: MIT */
/* b4ns_filter_add_rules on a filter that its caller has begun. */
#include <sched.h>

#include "bpf.h"
#include "filter/actions.h"
#include "filter/filter.h"
#include "filter/syscalls.h"
#include "filter/traps.h"

#define DENY SCMP_ACT_ERRNO(EACCES)
#define HAS_BITS(arg, bits)                                                                        \
	{                                                                                          \
		(arg), SCMP_CMP_MASKED_EQ, (bits), (bits)                                          \
	}

struct rule {
	const char *name;
	uint32_t action;
	struct scmp_arg_cmp condition; /* or none, if its op is 0 */
};

static struct program program;

static scmp_filter_ctx filter_with(uint32_t default_action, const struct rule *rule)
{
	scmp_filter_ctx ctx = bpf_context(default_action);
	int nr = seccomp_syscall_resolve_name(rule->name);
	unsigned count = rule->condition.op != 0;

	assert_int_equal(seccomp_rule_add_array(ctx, rule->action, nr, count, &rule->condition), 0);
	return ctx;
}

static uint32_t action_for(const struct trap_arch *arch, const char *name, uint64_t first_argument)
{
	const struct call call = { .data = { .nr = syscall_resolve(arch->token, name),
					     .arch = arch->audit,
					     .args = { first_argument } } };

	return bpf_run(&program, &call, NULL);
}

/* The control: libseccomp by itself reports success. Compiles the result into `program`. */
static void add_unchecked(scmp_filter_ctx ctx)
{
	assert_int_equal(filter_add_traps(ctx, B4NS_TRAP_CORE), 0);
	bpf_compile(&program, ctx);
}

static int add_checked(scmp_filter_ctx ctx)
{
	int r = b4ns_filter_add_rules(ctx, B4NS_TRAP_CORE);

	bpf_compile(&program, ctx);
	return r;
}

TEST(filter_that_would_not_hold_is_refused)
{
	/* clang-format off */
	static const struct {
		uint32_t default_action;
		struct rule rule;
		uint64_t argument; /* with which the rule's call, unchecked, gets the action `wrong` */
		uint32_t wrong;
		int result;
	} cases[] = {
		{ DENY, { "connect", SCMP_ACT_ALLOW }, 0, SCMP_ACT_ALLOW, -EINVAL },
		{ DENY, { "io_uring_setup", SCMP_ACT_ALLOW }, 0, SCMP_ACT_ALLOW, -EINVAL },
		{ SCMP_ACT_KILL, { "bind", SCMP_ACT_ALLOW }, 0, SCMP_ACT_ALLOW, -EINVAL },
		{ SCMP_ACT_LOG, { "connect", SCMP_ACT_ALLOW }, 0, SCMP_ACT_ALLOW, -EEXIST },
		{ SCMP_ACT_ALLOW, { "connect", SCMP_ACT_LOG }, 0, SCMP_ACT_LOG, -EEXIST },
		{ SCMP_ACT_ALLOW, { "sendmsg", SCMP_ACT_LOG }, 0, SCMP_ACT_LOG, -EEXIST },
		{ SCMP_ACT_ALLOW, { "bind", SCMP_ACT_TRACE(0) }, 0, SCMP_ACT_TRACE(0), -EEXIST },
		{ SCMP_ACT_ALLOW, { "io_uring_setup", SCMP_ACT_NOTIFY }, 0, SCMP_ACT_NOTIFY, -EEXIST },
		/* It shadows ours for one value. */
		{ SCMP_ACT_ALLOW, { "unshare", SCMP_ACT_LOG, { 0, SCMP_CMP_EQ, CLONE_NEWNET | CLONE_NEWNS } },
		  CLONE_NEWNET | CLONE_NEWNS, SCMP_ACT_LOG, -EEXIST },
		/* Ours erases it. */
		{ SCMP_ACT_ALLOW, { "listen", DENY, { 0, SCMP_CMP_EQ, 3 } }, 3, SCMP_ACT_NOTIFY, -EEXIST },
	};
	/* clang-format on */

	foreach (c, cases) {
		add_unchecked(filter_with(c->default_action, &c->rule));

		uint32_t action = action_for(trap_arches, c->rule.name, c->argument);
		int r = add_checked(filter_with(c->default_action, &c->rule));

		expect(action == c->wrong, "case %td: the control gives %#x", c - cases, action);
		expect(r == c->result, "case %td gives %d", c - cases, r);
	}
}

static scmp_filter_ctx filter_without(const struct trap_arch *arch, uint32_t bad_arch_action)
{
	scmp_filter_ctx ctx = bpf_context(SCMP_ACT_ALLOW);

	assert_int_equal(seccomp_arch_remove(ctx, arch->token), 0);
	assert_int_equal(seccomp_attr_set(ctx, SCMP_FLTATR_ACT_BADARCH, bad_arch_action), 0);
	return ctx;
}

TEST(architecture_that_is_left_out_must_be_denied)
{
	static const uint32_t open[] = { SCMP_ACT_ALLOW, SCMP_ACT_LOG, SCMP_ACT_NOTIFY };

	for (const struct trap_arch *arch = trap_arches; arch->name; arch++) {
		foreach (action, open) {
			add_unchecked(filter_without(arch, *action));
			assert_int_equal(action_for(arch, "io_uring_setup", 0), *action);
			assert_int_equal(add_checked(filter_without(arch, *action)), -EINVAL);
		}
		assert_int_equal(add_checked(filter_without(arch, DENY)), 0);
		assert_int_equal(action_for(arch, "connect", 0), DENY);
	}
}

TEST(bad_architecture_action_does_not_matter_if_none_is_left_out)
{
	scmp_filter_ctx ctx = bpf_context(SCMP_ACT_ALLOW);

	assert_int_equal(seccomp_attr_set(ctx, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW), 0);
	assert_int_equal(add_checked(ctx), 0);
}

static const struct rule *own_rule;

static void check_action(const struct call *call)
{
	uint32_t action = bpf_run(&program, call, NULL);

	if (strcmp(call->name, own_rule->name) != 0 || action != own_rule->action)
		expect_action(call, action, expected_action(call, B4NS_TRAP_CORE));
}

TEST(rule_that_does_no_harm_stays)
{
	static const struct rule rules[] = {
		{ "connect", DENY },
		{ "connect", SCMP_ACT_NOTIFY },
		{ "setsockopt", SCMP_ACT_KILL_PROCESS },
		{ "unshare", SCMP_ACT_TRAP },
		{ "io_uring_setup", DENY },
		{ "sendto", DENY, HAS_BITS(0, 1) },
		{ "socket", DENY, HAS_BITS(0, 1) },
		{ "mount", SCMP_ACT_LOG },
	};

	foreach (rule, rules) {
		int r = add_checked(filter_with(SCMP_ACT_ALLOW, rule));

		expect(r == 0, "a rule for %s gives %d", rule->name, r);
		assert_int_equal(action_for(trap_arches, rule->name, 1), rule->action);
		own_rule = rule;
		for_each_call(check_action);
	}
}

TEST(filter_may_log_by_default_and_be_a_binary_tree)
{
	scmp_filter_ctx ctx = bpf_context(SCMP_ACT_LOG);

	assert_int_equal(seccomp_attr_set(ctx, SCMP_FLTATR_CTL_OPTIMIZE, 2), 0);
	assert_int_equal(add_checked(ctx), 0);
	assert_int_equal(action_for(trap_arches, "connect", 0), SCMP_ACT_NOTIFY);
}

static void check_predicted(const struct call *call)
{
	const struct sock_fprog whole = { program.length, program.code };
	uint32_t action = bpf_run(&program, call, NULL);
	unsigned kind = action == SCMP_ACT_ALLOW ? ACTION_OTHER : ACTION_DENY;
	struct cube some_bits;

	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		some_bits.mask[arg] = random_bits() % 2 ? UINT32_MAX : random_bits();
		some_bits.value[arg] = some_bits.mask[arg] & call->data.args[arg];
	}
	expect(possible_actions(&whole, call->data.arch, call->data.nr, &some_bits) & kind,
	       "%s on %#x gives %#x, which was ruled out", call->name, call->arch, action);
}

TEST(no_action_that_a_call_gets_is_ruled_out)
{
	for (enum scmp_compare op = SCMP_CMP_NE; op <= SCMP_CMP_MASKED_EQ; op++) {
		const struct rule rule = { "personality", DENY, { 0, op, 10, 2 } };

		bpf_compile(&program, filter_with(SCMP_ACT_ALLOW, &rule));
		for_each_call(check_predicted);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(filter_that_would_not_hold_is_refused),
		cmocka_unit_test(architecture_that_is_left_out_must_be_denied),
		cmocka_unit_test(bad_architecture_action_does_not_matter_if_none_is_left_out),
		cmocka_unit_test(rule_that_does_no_harm_stays),
		cmocka_unit_test(filter_may_log_by_default_and_be_a_binary_tree),
		cmocka_unit_test(no_action_that_a_call_gets_is_ruled_out),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
