/* SPDX-License-Identifier: MIT */
#include "merge.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"

#define FAMILY_LIMIT 64 /* above AF_MAX */

/* The conditions of a rule. Those that a cube cannot hold only make it larger than the rule. */
struct region {
	struct cube cube;
	enum {
		ANY,
		MASKED,
		EQUAL,
		OPAQUE
	} kinds[CUBE_ARGS];
	double excluded[CUBE_ARGS]; /* for OPAQUE: the one value that fails it, or -1 */
};

static const char *const multiplexed[] = {
	"socket",     "bind",	 "connect", "listen",  "accept",   "getsockname", "getpeername",
	"socketpair", "send",	 "recv",    "sendto",  "recvfrom", "shutdown",	  "setsockopt",
	"getsockopt", "sendmsg", "recvmsg", "accept4", "recvmmsg", "sendmmsg",
};

int merge_refuse(const struct merge *merge, const char *subject, const char *problem)
{
	error_set(merge->error, -EINVAL, "cannot merge into the base profile: %s %s", subject,
		  problem);
	return -EINVAL;
}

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
		double index = json_number(arg, "index", 0), value = json_number(arg, "value", 0);
		double second = json_number(arg, "valueTwo", 0);
		const char *op = json_text(arg, "op");
		int i = index >= 0 && index < CUBE_ARGS ? (int)index : -1;

		if (i < 0 || value < 0 || second < 0 || region->kinds[i] != ANY)
			return merge_refuse(
				merge, name,
				"has a rule with a bad condition, or two on one argument: "
				"give each index from 0 to 5 at most once");
		region->kinds[i] = OPAQUE;
		region->excluded[i] = strcmp(op, "SCMP_CMP_NE") ? -1 : value;
		if (value <= UINT32_MAX && !strcmp(op, "SCMP_CMP_EQ")) {
			region->kinds[i] = EQUAL;
			region->cube.mask[i] = UINT32_MAX;
			region->cube.value[i] = (uint32_t)value;
		} else if (value <= UINT32_MAX && !strcmp(op, MASKED_EQ)) {
			region->kinds[i] = MASKED;
			region->cube.mask[i] = (uint32_t)value;
			region->cube.value[i] = (uint32_t)value & (uint64_t)second;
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

	if (!arg && !cJSON_AddItemToArray(args, arg = cJSON_CreateObject()))
		return false;
	return json_set(arg, "index", cJSON_CreateNumber(index)) &&
	       json_set(arg, "value", cJSON_CreateNumber(cube->mask[index])) &&
	       json_set(arg, "valueTwo", cJSON_CreateNumber(cube->value[index])) &&
	       json_set(arg, "op", cJSON_CreateString(MASKED_EQ));
}

/* Adds a copy of model (or NULL) for one call, with the trap's action if it is caught. */
static cJSON *add_rule(struct merge *merge, const cJSON *model, const struct trap *trap,
		       bool caught)
{
	cJSON *rule = model ? cJSON_Duplicate(model, true) : cJSON_CreateObject();

	if (!cJSON_AddItemToArray(merge->added, rule) ||
	    !json_set(rule, "names", cJSON_CreateStringArray(&trap->name, 1)))
		return NULL;
	if (caught && !json_set(rule, "action", cJSON_CreateString(trap->refusal ? ERRNO : NOTIFY)))
		return NULL;
	if (caught && trap->refusal &&
	    !json_set(rule, "errnoRet", cJSON_CreateNumber(trap->refusal)))
		return NULL;
	return rule;
}

/* Adds a copy of model for each cube that meets its region, narrowed to that cube. */
static int add_rules(struct merge *merge, const cJSON *model, const struct region *region,
		     const struct trap *trap, const struct cubes *cubes, bool caught)
{
	for (size_t i = 0; i < cubes->count; i++) {
		struct cube cube = cubes->items[i];
		cJSON *rule;

		if (!cube_intersect(&cube, &region->cube))
			continue;
		rule = add_rule(merge, model, trap, caught);
		if (!rule)
			return -ENOMEM;
		for (int arg = 0; arg < CUBE_ARGS; arg++) {
			if (!cube.mask[arg] || region->kinds[arg] == EQUAL)
				continue;
			if (region->kinds[arg] == OPAQUE)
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

static bool meets(const struct cubes *cubes, const struct cube *region)
{
	for (size_t i = 0; i < cubes->count; i++) {
		struct cube cube = cubes->items[i];

		if (cube_intersect(&cube, region))
			return true;
	}
	return false;
}

/* Takes a rule's region out of what the trap would catch from a default that allows. */
static int subtract(const struct merge *merge, const cJSON *rule, const struct region *region,
		    const char *name, struct cubes *rest)
{
	bool exact = !is_optional(rule);

	for (int arg = 0; arg < CUBE_ARGS; arg++)
		exact &= region->kinds[arg] == ANY || region->kinds[arg] == MASKED;
	if (meets(rest, &region->cube) && (!exact || cubes_move(rest, NULL, &region->cube) < 0))
		return merge_refuse(
			merge, name,
			"has a rule that b4ns cannot trap around: give it no includes or "
			"excludes, and only short " MASKED_EQ " conditions");
	return 0;
}

/* Runtimes drop a rule that has the default action. */
static bool applies(const struct merge *merge, const cJSON *rule, const char *name)
{
	const char *action = json_text(rule, "action");

	return find_name(rule, name) &&
	       (strcmp(action, merge->default_action) != 0 ||
		(!strcmp(action, ERRNO) &&
		 json_number(rule, "errnoRet", EPERM) != merge->default_errno));
}

static bool excludes(const struct region *a, const struct region *b)
{
	for (int arg = 0; arg < CUBE_ARGS; arg++)
		if (a->kinds[arg] == OPAQUE && b->kinds[arg] == EQUAL &&
		    a->excluded[arg] == b->cube.value[arg])
			return true;
	return false;
}

static bool needs_what_bars(const cJSON *a, const cJSON *b)
{
	const cJSON *needed, *barring;

	cJSON_ArrayForEach (needed, json_get(json_get(a, "includes"), "caps"))
		cJSON_ArrayForEach (barring, json_get(json_get(b, "excludes"), "caps"))
			if (cJSON_Compare(needed, barring, true))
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

/* Adds the values below the bound, or above it: a cube for each bit that differs first. */
static void add_side(struct cubes *pieces, struct cube cube, int arg, uint32_t bound, bool above)
{
	for (uint32_t bit = 1U << 31; bit; bit >>= 1) {
		cube.mask[arg] |= bit;
		cube.value[arg] = (bound ^ bit) & cube.mask[arg];
		if (above == !(bound & bit))
			pieces->items[pieces->count++] = cube;
	}
}

/*
 * Engines test socket's family with inequalities, and a rule has one condition for each
 * argument. So they become masks of the 32 bits that the kernel reads, in at most 33 pieces.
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
		region->kinds[0] = MASKED;
		pieces->count = 0;
		if (inequalities[i].below)
			add_side(pieces, cube, 0, (uint32_t)bound, false);
		if (inequalities[i].above)
			add_side(pieces, cube, 0, (uint32_t)bound, true);
		cube.mask[0] = UINT32_MAX;
		cube.value[0] = (uint32_t)bound;
		if (inequalities[i].equal)
			pieces->items[pieces->count++] = cube;
	}
}

/* Takes denied out of the pieces of allowed. An inequality that is in the way becomes masks. */
static bool cut_out(struct region *allowed, struct cubes *pieces, const struct region *denied)
{
	bool conditional = false;

	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		double excluded = allowed->excluded[arg];
		struct cube value = { 0 };

		if (denied->kinds[arg] == OPAQUE)
			return false;
		conditional |= denied->kinds[arg] != ANY;
		if (denied->kinds[arg] == ANY || allowed->kinds[arg] != OPAQUE)
			continue;
		if (excluded < 0 || excluded > UINT32_MAX)
			return false;
		allowed->kinds[arg] = MASKED;
		value.mask[arg] = UINT32_MAX;
		value.value[arg] = (uint32_t)excluded;
		if (cubes_move(pieces, NULL, &value) < 0)
			return false;
	}
	return conditional && cubes_move(pieces, NULL, &denied->cube) == 0;
}

/*
 * In libseccomp, which of two overlapping rules wins depends on their shape, and dividing
 * one changes that. So the denial is made to win: the pieces are what it leaves of the region.
 */
static int yield_to_denials(const struct merge *merge, const cJSON *allowing, const char *name,
			    struct region *region, struct cubes *pieces)
{
	for (const cJSON *rule = merge->rules->child; rule; rule = rule->next) {
		struct region denied;

		if (!applies(merge, rule, name) || allows(json_text(rule, "action")) ||
		    needs_what_bars(rule, allowing) || needs_what_bars(allowing, rule))
			continue;
		if (read_region(merge, rule, name, &denied) < 0)
			return -EINVAL;
		if (excludes(region, &denied) || excludes(&denied, region) ||
		    !meets(pieces, &denied.cube))
			continue;
		if (!implies(allowing, rule) || !cut_out(region, pieces, &denied))
			return merge_refuse(
				merge, name,
				"is allowed and denied by rules that overlap: remove one");
	}
	return 0;
}

/* Adds disjoint copies of a rule that allows: for what the trap catches, and for the rest. */
static int divide_rule(struct merge *merge, const cJSON *rule, struct region *region,
		       const struct trap *trap, const struct cubes *caught,
		       const struct cubes *passed)
{
	const struct cubes everything = { .count = 1 };
	struct cubes pieces = { .count = 1, .items[0] = region->cube };
	int r = 0;

	if (trap->kind == SYSCALL_SOCKET)
		expand_family(rule, region, &pieces);
	/* A call that we always refuse stays denied, whichever rule wins. */
	if (!trap->refusal || passed->count)
		r = yield_to_denials(merge, rule, trap->name, region, &pieces);
	for (size_t i = 0; i < pieces.count && r == 0; i++) {
		region->cube = pieces.items[i];
		/* Most pieces hold no family. Left whole, they keep the filter short. */
		if (trap->kind == SYSCALL_SOCKET && region->cube.value[0] >= FAMILY_LIMIT) {
			r = add_rules(merge, rule, region, trap, &everything, false);
			continue;
		}
		r = add_rules(merge, rule, region, trap, caught, true);
		if (r == 0)
			r = add_rules(merge, rule, region, trap, passed, false);
	}
	return r;
}

/*
 * SCMP_CMP_EQ compares 64 bits, of which the kernel reads 32 in each argument of socket. Where
 * the default allows, a caller could fill the rest to miss both the rule and the trap around it.
 */
static int widen_equalities(struct merge *merge, cJSON *rule, const struct trap *trap,
			    struct region *region)
{
	cJSON *copy = NULL;

	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		if (region->kinds[arg] != EQUAL)
			continue;
		region->kinds[arg] = MASKED;
		copy = copy ? copy : add_rule(merge, rule, trap, false);
		if (!copy || !set_condition(json_get(copy, "args"), arg, &region->cube))
			return -ENOMEM;
	}
	return 0;
}

int merge_trap(struct merge *merge, const struct trap *trap, unsigned traps)
{
	struct cubes caught, passed, rest = { 0 };
	struct region region;
	int r = trap_divide(trap, traps, &caught, &passed);

	if (allows(merge->default_action))
		rest = caught;
	for (cJSON *rule = merge->rules->child; rule && r == 0; rule = rule->next) {
		const char *action = json_text(rule, "action");

		if (!applies(merge, rule, trap->name))
			continue;
		if (!strcmp(action, "SCMP_ACT_TRACE"))
			return merge_refuse(
				merge, trap->name,
				"is left to a tracer, which could let it past b4ns: allow or "
				"deny it");
		r = read_region(merge, rule, trap->name, &region);
		if (r == 0 && trap->kind == SYSCALL_SOCKET && rest.count && !allows(action))
			r = widen_equalities(merge, rule, trap, &region);
		if (r == 0)
			r = subtract(merge, rule, &region, trap->name, &rest);
		if (r < 0 || !allows(action))
			continue;
		r = divide_rule(merge, rule, &region, trap, &caught, &passed);
		remove_name(rule, trap->name);
	}
	return r < 0 ? r : add_rules(merge, NULL, &(struct region){ 0 }, trap, &rest, true);
}

/*
 * Without one unconditional rule, socketcall would get libseccomp's copies of
 * the socket rules, which test the wrong registers. The listener cannot apply
 * the base's denials, so with any of those socketcall is refused, unless the
 * base names it: that rule has already erased the copies, as in Podman's profile.
 */
int merge_socketcall(struct merge *merge, const struct trap *trap)
{
	bool named = false, barred = false, denied = false;
	struct trap whole = *trap;

	for (cJSON *rule = merge->rules->child; rule; rule = rule->next) {
		if (!allows(json_text(rule, "action"))) {
			barred |= applies(merge, rule, trap->name);
			for (size_t i = 0; i < ARRAY_SIZE(multiplexed); i++)
				denied |= applies(merge, rule, multiplexed[i]);
		} else if (!is_optional(rule) && !cJSON_GetArraySize(json_get(rule, "args"))) {
			named |= applies(merge, rule, trap->name);
		}
		remove_name(rule, trap->name);
	}
	/* With any errno but the default's, or the rule is dropped. */
	if (barred || (allows(merge->default_action) ? denied : !named))
		whole.refusal = merge->default_errno == EOPNOTSUPP ? ENOSYS : EOPNOTSUPP;
	return add_rule(merge, NULL, &whole, true) ? 0 : -ENOMEM;
}
