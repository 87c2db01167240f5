/* SPDX-License-Identifier: MIT */
/* Dividing the rules of a base profile around each trap. See merge.h. */
#include "merge.h"

#include <string.h>

#include "base/cleanup.h"

/*
 * The bits that tell the kernel's socket families apart. To test the other 26 would take a rule for
 * each, and libseccomp takes milliseconds for such a rule. So where a base denies a family, we
 * may deny larger numbers too, which name no family.
 */
#define FAMILY_BITS 63U

/* How a rule tests one argument. */
enum condition {
	ARG_ANY,
	ARG_MASKED, /* SCMP_CMP_MASKED_EQ within 32 bits */
	ARG_EQUAL,  /* SCMP_CMP_EQ with a 32-bit value, but it tests the upper bits too */
	ARG_OTHER,  /* which no cube can express */
};

/* The arguments that a rule matches. With an ARG_EQUAL or ARG_OTHER, the cube is a superset. */
struct region {
	struct cube cube;
	enum condition kinds[CUBE_ARGS];
	double excluded[CUBE_ARGS]; /* the value of an SCMP_CMP_NE; -1 for any other condition */
};

/* Which action a copy of a rule gets. */
enum action {
	KEEP_ACTION,
	TRAP_ACTION,
};

/* The calls that can be made through socketcall. */
static const char *const multiplexed[] = {
	"socket",     "bind",	 "connect", "listen",  "accept",   "getsockname", "getpeername",
	"socketpair", "send",	 "recv",    "sendto",  "recvfrom", "shutdown",	  "setsockopt",
	"getsockopt", "sendmsg", "recvmsg", "accept4", "recvmmsg", "sendmmsg",
};

static bool allows(const char *action)
{
	return !strcmp(action, ALLOW) || !strcmp(action, "SCMP_ACT_LOG");
}

/* Docker and Podman apply such a rule only with some capabilities, kernels or architectures. */
static bool is_optional(const cJSON *rule)
{
	return cJSON_GetArraySize(json_get(rule, "includes")) ||
	       cJSON_GetArraySize(json_get(rule, "excludes"));
}

static cJSON *find_name(const cJSON *rule, const char *name)
{
	cJSON *names = json_get(rule, "names");

	for (cJSON *item = names->child; item; item = item->next)
		if (!strcmp(item->valuestring, name))
			return item;
	return NULL;
}

static void remove_name(cJSON *rule, const char *name)
{
	for (cJSON *item; (item = find_name(rule, name));)
		cJSON_Delete(cJSON_DetachItemViaPointer(json_get(rule, "names"), item));
}

static int read_region(const struct merge *merge, const cJSON *rule, const char *name,
		       struct region *region)
{
	const cJSON *args = json_get(rule, "args");

	*region = (struct region){ 0 };
	for (const cJSON *arg = args ? args->child : NULL; arg; arg = arg->next) {
		double index = json_number(arg, "index", 0);
		double value = json_number(arg, "value", 0);
		double value_two = json_number(arg, "valueTwo", 0);
		const char *op = json_text(arg, "op");
		int i = index >= 0 && index < CUBE_ARGS ? (int)index : -1;

		if (i < 0 || value < 0 || value_two < 0 || region->kinds[i] != ARG_ANY)
			return merge_refuse(
				merge, name,
				"has a rule with a bad condition, or two on one argument: "
				"give each index from 0 to 5 at most once");
		region->kinds[i] = ARG_OTHER;
		region->excluded[i] = !strcmp(op, "SCMP_CMP_NE") ? value : -1;
		if (value <= UINT32_MAX && !strcmp(op, "SCMP_CMP_EQ")) {
			region->kinds[i] = ARG_EQUAL;
			region->cube.mask[i] = UINT32_MAX;
			region->cube.value[i] = (uint32_t)value;
		} else if (value <= UINT32_MAX && !strcmp(op, MASKED_EQ)) {
			/* Here `value` is the mask. */
			region->kinds[i] = ARG_MASKED;
			region->cube.mask[i] = (uint32_t)value;
			region->cube.value[i] = (uint32_t)value & (uint64_t)value_two;
		}
	}
	return 0;
}

static cJSON *find_condition(const cJSON *args, int index)
{
	cJSON *arg = args ? args->child : NULL;

	while (arg && json_number(arg, "index", 0) != index)
		arg = arg->next;
	return arg;
}

static bool set_condition(cJSON *args, int index, const struct cube *cube)
{
	cJSON *arg = find_condition(args, index);

	if (!arg) {
		arg = cJSON_CreateObject();
		if (!cJSON_AddItemToArray(args, arg))
			return false;
	}
	return json_set(arg, "index", cJSON_CreateNumber(index)) &&
	       json_set(arg, "value", cJSON_CreateNumber(cube->mask[index])) &&
	       json_set(arg, "valueTwo", cJSON_CreateNumber(cube->value[index])) &&
	       json_set(arg, "op", cJSON_CreateString(MASKED_EQ));
}

/* Adds a copy of `model` (or a new rule if that is NULL) that names only the trap's call. */
static cJSON *add_rule(struct merge *merge, const cJSON *model, const struct trap *trap,
		       enum action action)
{
	cJSON *rule = model ? cJSON_Duplicate(model, true) : cJSON_CreateObject();

	if (!cJSON_AddItemToArray(merge->added, rule) ||
	    !json_set(rule, "names", cJSON_CreateStringArray(&trap->name, 1)))
		return NULL;
	if (action == KEEP_ACTION)
		return rule;
	if (!json_set(rule, "action", cJSON_CreateString(trap->fail_with ? ERRNO : NOTIFY)))
		return NULL;
	if (trap->fail_with && !json_set(rule, "errnoRet", cJSON_CreateNumber(trap->fail_with)))
		return NULL;
	return rule;
}

/* Adds a copy of `model` for each cube that overlaps its region, narrowed to that cube. */
static int add_rules(struct merge *merge, const cJSON *model, const struct region *region,
		     const struct trap *trap, const struct cubes *cubes, enum action action)
{
	for (size_t i = 0; i < cubes->count; i++) {
		struct cube cube = cubes->items[i];
		cJSON *rule;

		if (!cube_intersect(&cube, &region->cube))
			continue;
		rule = add_rule(merge, model, trap, action);
		if (!rule)
			return -ENOMEM;
		for (int arg = 0; arg < CUBE_ARGS; arg++) {
			if (!cube.mask[arg] || region->kinds[arg] == ARG_EQUAL)
				continue;
			if (region->kinds[arg] == ARG_OTHER)
				return merge_refuse(
					merge, trap->name,
					"has a condition on an argument that b4ns tests too: "
					"write it as " MASKED_EQ " of 32 bits");
			if (!json_array(rule, "args") ||
			    !set_condition(json_get(rule, "args"), arg, &cube))
				return -ENOMEM;
		}
	}
	return 0;
}

/*
 * If the default action allows, the trap needs rules of its own for the arguments that no rule of
 * the base matches. This removes one rule's region from those.
 */
static int subtract(const struct merge *merge, const cJSON *rule, const struct region *region,
		    const char *name, struct cubes *unmatched)
{
	bool exact = !is_optional(rule);

	for (int arg = 0; arg < CUBE_ARGS; arg++)
		exact &= region->kinds[arg] == ARG_ANY || region->kinds[arg] == ARG_MASKED;
	if (cubes_overlap(unmatched, &region->cube) &&
	    (!exact || cubes_move(unmatched, NULL, &region->cube) < 0))
		return merge_refuse(
			merge, name,
			"has a rule that b4ns cannot trap around: give it no includes or "
			"excludes, and only short " MASKED_EQ " conditions");
	return 0;
}

/* Whether the rule names the call and counts: runtimes drop one that has the default action. */
static bool is_in_effect(const struct merge *merge, const cJSON *rule, const char *name)
{
	const char *action = json_text(rule, "action");

	if (!find_name(rule, name))
		return false;
	if (strcmp(action, merge->default_action) != 0)
		return true;
	return !strcmp(action, ERRNO) &&
	       json_number(rule, "errnoRet", EPERM) != merge->default_errno;
}

/* Whether `a` has an SCMP_CMP_NE for the very value that `b` requires. */
static bool is_disjoint_by_ne(const struct region *a, const struct region *b)
{
	for (int arg = 0; arg < CUBE_ARGS; arg++)
		if (a->kinds[arg] == ARG_OTHER && b->kinds[arg] == ARG_EQUAL &&
		    a->excluded[arg] == b->cube.value[arg])
			return true;
	return false;
}

/* Whether `a` applies only with a capability that turns `b` off, so that both never apply. */
static bool has_opposite_caps(const cJSON *a, const cJSON *b)
{
	const cJSON *included, *excluded;

	cJSON_ArrayForEach (included, json_get(json_get(a, "includes"), "caps"))
		cJSON_ArrayForEach (excluded, json_get(json_get(b, "excludes"), "caps"))
			if (cJSON_Compare(included, excluded, true))
				return true;
	return false;
}

/* Whether an engine that applies the first rule applies the second. */
static bool implies(const cJSON *a, const cJSON *b)
{
	static const char *const filters[] = { "includes", "excludes" };

	for (size_t i = 0; i < ARRAY_SIZE(filters); i++)
		if (cJSON_GetArraySize(json_get(b, filters[i])) &&
		    !cJSON_Compare(json_get(a, filters[i]), json_get(b, filters[i]), true))
			return false;
	return true;
}

enum side {
	BELOW,
	ABOVE,
};

/*
 * Adds the values of argument 0 whose low `bits` are on one side of the bound. Each cube has those
 * that agree with the bound down to one bit, and differ in that bit.
 */
static void add_range(struct cubes *pieces, struct cube cube, uint32_t bits, uint32_t bound,
		      enum side side)
{
	for (uint32_t bit = bits / 2 + 1; bit; bit >>= 1) {
		enum side flipped = bound & bit ? BELOW : ABOVE;

		cube.mask[0] |= bit;
		cube.value[0] = (bound ^ bit) & cube.mask[0];
		if (flipped == side)
			pieces->items[pieces->count++] = cube;
	}
}

static void drop_pieces_without_family(struct cubes *pieces)
{
	for (size_t i = pieces->count; i-- > 0;)
		if (pieces->items[i].value[0] > FAMILY_BITS)
			pieces->items[i] = pieces->items[--pieces->count];
}

/*
 * Engines' profiles test socket's family with inequalities. The trap tests the family too, and a
 * rule can have only one condition for each argument. So an inequality is rewritten as at most 33
 * masked comparisons, which never match more than it does of the 32 bits that the kernel reads.
 */
static void expand_family(const cJSON *rule, struct region *region, struct cubes *pieces)
{
	static const struct {
		const char *op;
		bool below, equal, above;
	} inequalities[] = {
		{ "SCMP_CMP_NE", .below = true, .above = true },
		{ "SCMP_CMP_LT", .below = true },
		{ "SCMP_CMP_LE", .below = true, .equal = true },
		{ "SCMP_CMP_GE", .equal = true, .above = true },
		{ "SCMP_CMP_GT", .above = true },
	};
	const cJSON *condition = find_condition(json_get(rule, "args"), 0);
	double bound = json_number(condition, "value", 0);
	struct cube cube = region->cube;

	for (size_t i = 0; i < ARRAY_SIZE(inequalities) && bound <= UINT32_MAX; i++) {
		if (strcmp(json_text(condition, "op"), inequalities[i].op) != 0)
			continue;

		/* If it holds above the bound, it holds whatever the higher bits are. */
		const uint32_t bits =
			inequalities[i].above && bound <= FAMILY_BITS ? FAMILY_BITS : UINT32_MAX;

		region->kinds[0] = ARG_MASKED;
		pieces->count = 0;
		if (inequalities[i].below)
			add_range(pieces, cube, bits, (uint32_t)bound, BELOW);
		if (inequalities[i].above)
			add_range(pieces, cube, bits, (uint32_t)bound, ABOVE);
		cube.mask[0] = UINT32_MAX;
		cube.value[0] = (uint32_t)bound;
		if (inequalities[i].equal)
			pieces->items[pieces->count++] = cube;
	}
	drop_pieces_without_family(pieces);
}

/*
 * Removes `denied` from `pieces`, which make up `allowed`. An SCMP_CMP_NE on an argument that the
 * denial tests too is rewritten as masked comparisons. False if this cannot be done exactly, or if
 * the denial is unconditional.
 */
static bool cut_out(struct region *allowed, struct cubes *pieces, const struct region *denied)
{
	bool conditional = false;

	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		double excluded = allowed->excluded[arg];
		struct cube value = { 0 };

		if (denied->kinds[arg] == ARG_OTHER)
			return false;
		conditional |= denied->kinds[arg] != ARG_ANY;
		if (denied->kinds[arg] == ARG_ANY || allowed->kinds[arg] != ARG_OTHER)
			continue;
		if (excluded < 0 || excluded > UINT32_MAX)
			return false;
		allowed->kinds[arg] = ARG_MASKED;
		value.mask[arg] = UINT32_MAX;
		value.value[arg] = (uint32_t)excluded;
		if (cubes_move(pieces, NULL, &value) < 0)
			return false;
	}
	return conditional && cubes_move(pieces, NULL, &denied->cube) == 0;
}

/*
 * In libseccomp, which of two overlapping rules wins depends on their shape, which dividing one
 * changes. So we remove the overlap in favour of the denial: `pieces` is cut down to what the
 * denying rules leave of the region.
 */
static int yield_to_denials(const struct merge *merge, const cJSON *allowing,
			    const struct trap *trap, struct region *region, struct cubes *pieces)
{
	const char *name = trap->name;

	for (const cJSON *rule = merge->rules->child; rule; rule = rule->next) {
		struct region denied;

		if (!is_in_effect(merge, rule, name) || allows(json_text(rule, "action")) ||
		    has_opposite_caps(rule, allowing) || has_opposite_caps(allowing, rule))
			continue;
		if (read_region(merge, rule, name, &denied) < 0)
			return -EINVAL;
		if (is_disjoint_by_ne(region, &denied) || is_disjoint_by_ne(&denied, region) ||
		    !cubes_overlap(pieces, &denied.cube))
			continue;
		if (trap->kind == SYSCALL_SOCKET && denied.cube.value[0] <= FAMILY_BITS)
			denied.cube.mask[0] &= FAMILY_BITS;
		if (!implies(allowing, rule) || !cut_out(region, pieces, &denied))
			return merge_refuse(
				merge, name,
				"is allowed and denied by rules that overlap: remove one");
		if (trap->kind == SYSCALL_SOCKET)
			drop_pieces_without_family(pieces);
	}
	return 0;
}

/* Adds disjoint copies of a rule that allows: for what the trap catches, and for the rest. */
static int divide_rule(struct merge *merge, const cJSON *rule, struct region *region,
		       const struct trap *trap, const struct cubes *caught,
		       const struct cubes *passed)
{
	struct cubes pieces = { .count = 1, .items[0] = region->cube };
	int r;

	if (trap->kind == SYSCALL_SOCKET)
		expand_family(rule, region, &pieces);

	/* A call that the trap always fails is denied whichever rule wins. */
	bool always_fails = trap->fail_with && passed->count == 0;
	if (!always_fails) {
		r = yield_to_denials(merge, rule, trap, region, &pieces);
		if (r < 0)
			return r;
	}

	for (size_t i = 0; i < pieces.count; i++) {
		region->cube = pieces.items[i];
		r = add_rules(merge, rule, region, trap, caught, TRAP_ACTION);
		if (r < 0)
			return r;
		r = add_rules(merge, rule, region, trap, passed, KEEP_ACTION);
		if (r < 0)
			return r;
	}
	return 0;
}

/*
 * SCMP_CMP_EQ compares 64 bits, but the kernel reads only 32 of each argument of socket. If the
 * default action allows, a caller could set the upper bits to miss both a denying rule and the trap
 * around it. So this adds a copy of the rule that compares 32 bits.
 */
static int widen_equalities(struct merge *merge, cJSON *rule, const struct trap *trap,
			    struct region *region)
{
	cJSON *copy = NULL;

	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		if (region->kinds[arg] != ARG_EQUAL)
			continue;
		region->kinds[arg] = ARG_MASKED;
		if (!copy)
			copy = add_rule(merge, rule, trap, KEEP_ACTION);
		if (!copy || !set_condition(json_get(copy, "args"), arg, &region->cube))
			return -ENOMEM;
	}
	return 0;
}

/* A trap's division of the arguments, while the base's rules for its call are merged. */
struct division {
	struct cubes caught, passed;
	struct cubes unmatched; /* caught, and so far left to a default action that allows */
};

static int merge_rule(struct merge *merge, cJSON *rule, const struct trap *trap,
		      struct division *division)
{
	const char *action = json_text(rule, "action");
	struct region region;

	if (!strcmp(action, "SCMP_ACT_TRACE"))
		return merge_refuse(
			merge, trap->name,
			"is left to a tracer, which could let it past b4ns: allow or deny it");

	int r = read_region(merge, rule, trap->name, &region);
	if (r < 0)
		return r;
	if (trap->kind == SYSCALL_SOCKET && division->unmatched.count && !allows(action)) {
		r = widen_equalities(merge, rule, trap, &region);
		if (r < 0)
			return r;
	}
	r = subtract(merge, rule, &region, trap->name, &division->unmatched);
	if (r < 0 || !allows(action))
		return r;

	r = divide_rule(merge, rule, &region, trap, &division->caught, &division->passed);
	remove_name(rule, trap->name);
	return r;
}

int merge_trap(struct merge *merge, const struct trap *trap, unsigned traps)
{
	const struct region everything = { 0 };
	struct division division = { 0 };
	int r = trap_divide(trap, traps, &division.caught, &division.passed);

	if (r < 0)
		return r;
	if (allows(merge->default_action))
		division.unmatched = division.caught;

	for (cJSON *rule = merge->rules->child; rule; rule = rule->next) {
		if (!is_in_effect(merge, rule, trap->name))
			continue;
		r = merge_rule(merge, rule, trap, &division);
		if (r < 0)
			return r;
	}
	return add_rules(merge, NULL, &everything, trap, &division.unmatched, TRAP_ACTION);
}

/*
 * socketcall gets one unconditional rule. Otherwise libseccomp would copy the rules of the socket
 * calls onto it, with conditions on the wrong registers.
 *
 * The listener cannot apply the base's denials of socket calls, so if there are any, socketcall
 * fails. The exception is a base that denies by default and allows socketcall unconditionally, as
 * Podman's does: its denials never applied to socketcall.
 */
int merge_socketcall(struct merge *merge, const struct trap *trap)
{
	bool allows_socketcall = false, denies_socketcall = false, denies_socket_calls = false;
	struct trap whole = *trap;

	for (cJSON *rule = merge->rules->child; rule; rule = rule->next) {
		if (!allows(json_text(rule, "action"))) {
			denies_socketcall |= is_in_effect(merge, rule, trap->name);
			for (size_t i = 0; i < ARRAY_SIZE(multiplexed); i++)
				denies_socket_calls |= is_in_effect(merge, rule, multiplexed[i]);
		} else if (!is_optional(rule) && !cJSON_GetArraySize(json_get(rule, "args"))) {
			allows_socketcall |= is_in_effect(merge, rule, trap->name);
		}
		remove_name(rule, trap->name);
	}

	bool restricted = allows(merge->default_action) ? denies_socket_calls : !allows_socketcall;
	/* The errno must differ from the default's, or a runtime would drop the rule. */
	if (denies_socketcall || restricted)
		whole.fail_with = merge->default_errno == EOPNOTSUPP ? ENOSYS : EOPNOTSUPP;
	return add_rule(merge, NULL, &whole, TRAP_ACTION) ? 0 : -ENOMEM;
}
