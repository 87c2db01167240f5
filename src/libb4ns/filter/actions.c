/* SPDX-License-Identifier: MIT */
/*
 * Runs a filter on a call of which only some bits are known, and takes both branches of a jump that
 * depends on the others. BPF jumps only forwards, so one pass visits all that can be reached.
 */
#include "actions.h"

#include <linux/seccomp.h>

/* What is known of the accumulator. A bit that is not known is 0 in `value`. */
struct bits {
	uint32_t known, value;
};

static struct bits load(uint32_t offset, uint32_t arch, int nr, const struct cube *args)
{
	size_t arg = (offset - offsetof(struct seccomp_data, args)) / sizeof(uint64_t);

	if (offset == offsetof(struct seccomp_data, nr))
		return (struct bits){ UINT32_MAX, nr };
	if (offset == offsetof(struct seccomp_data, arch))
		return (struct bits){ UINT32_MAX, arch };
	/* The low half comes first on each architecture that we know. */
	if (arg < CUBE_ARGS && offset % sizeof(uint64_t) == 0)
		return (struct bits){ args->mask[arg], args->value[arg] };
	return (struct bits){ 0 };
}

static unsigned action_of(uint32_t result)
{
	switch (result & SECCOMP_RET_ACTION_FULL) {
	case SECCOMP_RET_KILL_PROCESS:
	case SECCOMP_RET_KILL_THREAD:
	case SECCOMP_RET_TRAP:
	case SECCOMP_RET_ERRNO:
		return ACTION_DENY;
	case SECCOMP_RET_USER_NOTIF:
		return ACTION_NOTIFY;
	default:
		return ACTION_OTHER;
	}
}

/* The state before one instruction. */
struct step {
	bool reached;
	struct bits a;
};

/* Where two paths join, only the bits on which they agree stay known. */
static void reach(struct step *step, struct bits a)
{
	if (step->reached) {
		a.known &= step->a.known & ~(a.value ^ step->a.value);
		a.value &= a.known;
	}
	*step = (struct step){ .reached = true, .a = a };
}

unsigned possible_actions(const struct sock_fprog *program, uint32_t arch, int nr,
			  const struct cube *args)
{
	struct step steps[BPF_MAXINSNS] = { { .reached = true } };
	unsigned actions = 0;

	for (size_t pc = 0; pc < program->len; pc++) {
		if (!steps[pc].reached)
			continue;

		const struct sock_filter *op = &program->filter[pc];
		struct bits a = steps[pc].a;
		uint32_t least = a.value, most = a.value | ~a.known;
		size_t if_true = op->jt, if_false = op->jf; /* both 0 unless it is a comparison */
		bool may_be_true = true, may_be_false = true;

		switch (op->code) {
		case BPF_RET | BPF_K:
			actions |= action_of(op->k);
			continue;
		case BPF_LD | BPF_W | BPF_ABS:
			a = load(op->k, arch, nr, args);
			break;
		case BPF_ALU | BPF_AND | BPF_K:
			a = (struct bits){ .known = a.known | ~op->k, .value = a.value & op->k };
			break;
		case BPF_JMP | BPF_JA:
			if_true = if_false = op->k;
			break;
		case BPF_JMP | BPF_JEQ:
			may_be_true = (op->k & a.known) == a.value;
			may_be_false = !may_be_true || least != most;
			break;
		case BPF_JMP | BPF_JGE:
			may_be_true = most >= op->k;
			may_be_false = least < op->k;
			break;
		case BPF_JMP | BPF_JGT:
			may_be_true = most > op->k;
			may_be_false = least <= op->k;
			break;
		default: /* libseccomp makes no other */
			return ACTION_OTHER;
		}
		if (pc + 1 + if_true >= program->len || pc + 1 + if_false >= program->len)
			return ACTION_OTHER;
		if (may_be_true)
			reach(&steps[pc + 1 + if_true], a);
		if (may_be_false)
			reach(&steps[pc + 1 + if_false], a);
	}
	return actions;
}
