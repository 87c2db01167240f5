/* SPDX-License-Identifier: MIT */
/*
 * The rules of traps.c as an OCI linux.seccomp object, merged into a base.
 *
 * Rules cannot simply be appended: in libseccomp an unconditional rule erases
 * the others for its call, and overlapping rules have no order. So each rule
 * that allows a trapped call is replaced by disjoint copies, some for what the
 * trap catches and some for what it passes. What the base denies stays as it
 * is written, and what cannot be divided exactly is refused.
 */
#include <cJSON.h>
#include <stdio.h>
#include <string.h>

#include "cleanup.h"
#include "error.h"
#include "traps.h"

#define ALLOW "SCMP_ACT_ALLOW"
#define ERRNO "SCMP_ACT_ERRNO"
#define NOTIFY "SCMP_ACT_NOTIFY"
#define MASKED_EQ "SCMP_CMP_MASKED_EQ"

/* cJSON keeps numbers as doubles, and prints 15 digits of them. */
#define EXACT_LIMIT 1e15

struct merge {
	cJSON *rules; /* the base's, from which trapped names are taken out */
	cJSON *added; /* ours, which go before them */
	const char *default_action;
	int default_errno;
	struct b4ns_error *error;
};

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

static void delete_json(cJSON **json)
{
	cJSON_Delete(*json);
}

#define cleanup_json __attribute__((cleanup(delete_json)))

static cJSON *get(const cJSON *object, const char *name)
{
	return cJSON_GetObjectItemCaseSensitive(object, name);
}

static const char *get_text(const cJSON *object, const char *name)
{
	return cJSON_GetStringValue(get(object, name)) ?: "";
}

static double get_number(const cJSON *object, const char *name, double absent)
{
	return cJSON_IsNumber(get(object, name)) ? get(object, name)->valuedouble : absent;
}

/* Sets a member to item (consumed), and returns that. NULL if either was not allocated. */
static cJSON *set(cJSON *object, const char *name, cJSON *item)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, name);
	if (cJSON_AddItemToObject(object, name, item))
		return item;
	cJSON_Delete(item);
	return NULL;
}

static cJSON *ensure_array(cJSON *object, const char *name)
{
	return cJSON_IsArray(get(object, name)) ? get(object, name)
						: set(object, name, cJSON_CreateArray());
}

static int refuse(const struct merge *merge, const char *subject, const char *problem)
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
	return cJSON_GetArraySize(get(rule, "includes")) ||
	       cJSON_GetArraySize(get(rule, "excludes"));
}

static cJSON *find_name(const cJSON *rule, const char *name)
{
	cJSON *names = get(rule, "names");

	for (cJSON *item = names->child; item; item = item->next)
		if (!strcmp(item->valuestring, name))
			return item;
	return NULL;
}

static void remove_name(cJSON *rule, const char *name)
{
	for (cJSON *item; (item = find_name(rule, name));)
		cJSON_Delete(cJSON_DetachItemViaPointer(get(rule, "names"), item));
}

static int read_region(const struct merge *merge, const cJSON *rule, const char *name,
		       struct region *region)
{
	const cJSON *args = get(rule, "args");

	*region = (struct region){ 0 };
	for (const cJSON *arg = args ? args->child : NULL; arg; arg = arg->next) {
		double index = get_number(arg, "index", 0), value = get_number(arg, "value", 0);
		double second = get_number(arg, "valueTwo", 0);
		const char *op = get_text(arg, "op");
		int i = index >= 0 && index < CUBE_ARGS ? (int)index : -1;

		if (i < 0 || value < 0 || second < 0 || region->kinds[i] != ANY)
			return refuse(merge, name,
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

static bool set_condition(cJSON *args, int index, const struct cube *cube)
{
	cJSON *arg = args->child;

	while (arg && get_number(arg, "index", 0) != index)
		arg = arg->next;
	if (!arg && !cJSON_AddItemToArray(args, arg = cJSON_CreateObject()))
		return false;
	return set(arg, "index", cJSON_CreateNumber(index)) &&
	       set(arg, "value", cJSON_CreateNumber(cube->mask[index])) &&
	       set(arg, "valueTwo", cJSON_CreateNumber(cube->value[index])) &&
	       set(arg, "op", cJSON_CreateString(MASKED_EQ));
}

/* Adds a copy of model (or NULL) for one call, with the trap's action if it is caught. */
static cJSON *add_rule(struct merge *merge, const cJSON *model, const struct trap *trap,
		       bool caught)
{
	cJSON *rule = model ? cJSON_Duplicate(model, true) : cJSON_CreateObject();

	if (!cJSON_AddItemToArray(merge->added, rule) ||
	    !set(rule, "names", cJSON_CreateStringArray(&trap->name, 1)))
		return NULL;
	if (caught && !set(rule, "action", cJSON_CreateString(trap->refusal ? ERRNO : NOTIFY)))
		return NULL;
	if (caught && trap->refusal && !set(rule, "errnoRet", cJSON_CreateNumber(trap->refusal)))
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
			if (!cubes->items[i].mask[arg] || region->kinds[arg] == EQUAL)
				continue;
			if (region->kinds[arg] == OPAQUE)
				return refuse(merge, trap->name,
					      "has a condition on an argument that b4ns tests too: "
					      "write it as " MASKED_EQ " of 32 bits");
			if (!ensure_array(rule, "args") ||
			    !set_condition(get(rule, "args"), arg, &cube))
				return -ENOMEM;
		}
	}
	return 0;
}

/* Takes a rule's region out of what the trap would catch from a default that allows. */
static int subtract(const struct merge *merge, const cJSON *rule, const struct region *region,
		    const char *name, struct cubes *rest)
{
	bool exact = !is_optional(rule), meets = false;

	for (int arg = 0; arg < CUBE_ARGS; arg++)
		exact &= region->kinds[arg] == ANY || region->kinds[arg] == MASKED;
	for (size_t i = 0; i < rest->count; i++) {
		struct cube cube = rest->items[i];

		meets |= cube_intersect(&cube, &region->cube);
	}
	if (meets && (!exact || cubes_move(rest, NULL, &region->cube) < 0))
		return refuse(merge, name,
			      "has a rule that b4ns cannot trap around: give it no includes or "
			      "excludes, and only short " MASKED_EQ " conditions");
	return 0;
}

/* Runtimes drop a rule that has the default action. */
static bool applies(const struct merge *merge, const cJSON *rule, const char *name)
{
	const char *action = get_text(rule, "action");

	return find_name(rule, name) &&
	       (strcmp(action, merge->default_action) != 0 ||
		(!strcmp(action, ERRNO) &&
		 get_number(rule, "errnoRet", EPERM) != merge->default_errno));
}

static bool excludes(const struct region *a, const struct region *b)
{
	for (int arg = 0; arg < CUBE_ARGS; arg++)
		if (a->kinds[arg] == OPAQUE && b->kinds[arg] == EQUAL &&
		    a->excluded[arg] == b->cube.value[arg])
			return true;
	return false;
}

/* Which of two overlapping rules wins depends on their shape, and dividing one changes that. */
static int check_unopposed(const struct merge *merge, const struct region *allowed,
			   const char *name)
{
	for (const cJSON *rule = merge->rules->child; rule; rule = rule->next) {
		struct region denied;

		if (!applies(merge, rule, name) || allows(get_text(rule, "action")))
			continue;
		if (read_region(merge, rule, name, &denied) < 0)
			return -EINVAL;
		if (!excludes(allowed, &denied) && !excludes(&denied, allowed) &&
		    cube_intersect(&denied.cube, &allowed->cube))
			return refuse(merge, name,
				      "is allowed and denied by rules that overlap: remove one");
	}
	return 0;
}

static int merge_trap(struct merge *merge, const struct trap *trap, unsigned traps)
{
	struct cubes caught, passed, rest = { 0 };
	struct region region;
	int r = trap_divide(trap, traps, &caught, &passed);

	if (allows(merge->default_action))
		rest = caught;
	for (cJSON *rule = merge->rules->child; rule && r == 0; rule = rule->next) {
		const char *action = get_text(rule, "action");

		if (!applies(merge, rule, trap->name))
			continue;
		if (!strcmp(action, "SCMP_ACT_TRACE"))
			return refuse(merge, trap->name,
				      "is left to a tracer, which could let it past b4ns: allow or "
				      "deny it");
		r = read_region(merge, rule, trap->name, &region);
		if (r == 0)
			r = subtract(merge, rule, &region, trap->name, &rest);
		if (r < 0 || !allows(action))
			continue;
		/* A call that we always refuse stays denied, whichever rule wins. */
		if (!trap->refusal || passed.count)
			r = check_unopposed(merge, &region, trap->name);
		if (r == 0)
			r = add_rules(merge, rule, &region, trap, &caught, true);
		if (r == 0)
			r = add_rules(merge, rule, &region, trap, &passed, false);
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
static int merge_socketcall(struct merge *merge, const struct trap *trap)
{
	bool named = false, barred = false, denied = false;
	struct trap whole = *trap;

	for (cJSON *rule = merge->rules->child; rule; rule = rule->next) {
		if (!allows(get_text(rule, "action"))) {
			barred |= applies(merge, rule, trap->name);
			for (size_t i = 0; i < ARRAY_SIZE(multiplexed); i++)
				denied |= applies(merge, rule, multiplexed[i]);
		} else if (!is_optional(rule) && !cJSON_GetArraySize(get(rule, "args"))) {
			named |= applies(merge, rule, trap->name);
		}
		remove_name(rule, trap->name);
	}
	/* With any errno but the default's, or the rule is dropped. */
	if (barred || (allows(merge->default_action) ? denied : !named))
		whole.refusal = merge->default_errno == EOPNOTSUPP ? ENOSYS : EOPNOTSUPP;
	return add_rule(merge, NULL, &whole, true) ? 0 : -ENOMEM;
}

/* NOLINTNEXTLINE(misc-no-recursion): cJSON bounds the depth. */
static bool prints_exactly(const cJSON *json)
{
	for (const cJSON *child = json->child; child; child = child->next)
		if (!prints_exactly(child))
			return false;
	return json->valuedouble > -EXACT_LIMIT && json->valuedouble < EXACT_LIMIT;
}

/* Of two members with one name, crun takes the first, and Go, which ignores case, the last. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static const char *repeated_name(const cJSON *json)
{
	const char *name = NULL;

	for (const cJSON *child = json->child; child && !name; child = child->next)
		name = child->string && cJSON_GetObjectItem(json, child->string) != child
			       ? child->string
			       : repeated_name(child);
	return name;
}

static bool is_list(const cJSON *list, cJSON_bool (*is_item)(const cJSON *))
{
	if (!cJSON_IsArray(list))
		return !list || cJSON_IsNull(list);
	for (const cJSON *item = list->child; item; item = item->next)
		if (!is_item(item))
			return false;
	return true;
}

/* Leaves the rule with an array of names, into which Docker's older "name" goes. */
static int prepare_rule(const struct merge *merge, cJSON *rule)
{
	if (!*get_text(rule, "action") || !is_list(get(rule, "names"), cJSON_IsString) ||
	    !is_list(get(rule, "args"), cJSON_IsObject))
		return refuse(merge, "a rule",
			      "is malformed: it needs an action, and names and args as arrays");
	if (!strcmp(get_text(rule, "action"), NOTIFY))
		return refuse(merge, "it",
			      "already uses " NOTIFY ", and a filter has one listener: start from "
			      "the profile as it was before");
	if (!ensure_array(rule, "names"))
		return -ENOMEM;
	if (*get_text(rule, "name"))
		cJSON_AddItemToArray(get(rule, "names"),
				     cJSON_DetachItemFromObjectCaseSensitive(rule, "name"));
	return 0;
}

static int prepare(struct merge *merge, cJSON *profile, const char *listener_path)
{
	const char *path = get_text(profile, "listenerPath");
	int r = 0;

	merge->default_action = get_text(profile, "defaultAction");
	if (!*merge->default_action || !is_list(get(profile, "syscalls"), cJSON_IsObject))
		return refuse(merge, "it",
			      "is no seccomp profile: give a JSON object with a defaultAction and "
			      "an array of syscalls");
	if (!strcmp(merge->default_action, NOTIFY) ||
	    !strcmp(merge->default_action, "SCMP_ACT_TRACE"))
		return refuse(merge, "its defaultAction",
			      "leaves calls to another process: make it allow or deny");
	if (repeated_name(profile))
		return refuse(merge, repeated_name(profile), "is given twice: remove one");
	if (!prints_exactly(profile))
		return refuse(merge, "it",
			      "has a number of more than 15 digits, which would be rounded: use "
			      "masks and values of 32 bits");
	if (*path && strcmp(path, listener_path) != 0)
		return refuse(merge, "it",
			      "has another listenerPath, and a filter has one listener: remove it");
	merge->default_errno =
		get(profile, "defaultErrnoRet") ? get(profile, "defaultErrnoRet")->valueint : EPERM;
	merge->rules = ensure_array(profile, "syscalls");
	if (!merge->rules)
		return -ENOMEM;
	for (cJSON *rule = merge->rules->child; rule && r == 0; rule = rule->next)
		r = prepare_rule(merge, rule);
	return r;
}

static int set_listener(const struct merge *merge, cJSON *profile, const char *path, unsigned traps)
{
	cleanup_free char *flags = strdup(get_text(profile, "listenerMetadata"));
	cleanup_free char *metadata = NULL;
	int r = flags ? traps_cut_word(flags, merge->error) : -ENOMEM;

	if (r < 0)
		return r;
	if (asprintf(&metadata, "%s%s%s", traps_word(traps).text, *flags ? " " : "", flags) < 0) {
		metadata = NULL;
		return -ENOMEM;
	}
	if (!set(profile, "listenerPath", cJSON_CreateString(path)) ||
	    !set(profile, "listenerMetadata", cJSON_CreateString(metadata)))
		return -ENOMEM;
	return 0;
}

static int merge_all(cJSON *profile, const char *path, unsigned traps, struct b4ns_error *error)
{
	cleanup_json cJSON *added = cJSON_CreateArray();
	struct merge merge = { .added = added, .error = error };
	int r = added ? prepare(&merge, profile, path) : -ENOMEM;

	if (r == 0)
		r = set_listener(&merge, profile, path, traps);
	for (const struct trap *trap = trap_table; trap->name && r == 0; trap++) {
		if (trap->kind == SYSCALL_SOCKETCALL)
			r = merge_socketcall(&merge, trap);
		else if (trap->group & traps)
			r = merge_trap(&merge, trap, traps);
	}
	if (r < 0)
		return r;
	for (cJSON *rule; (rule = cJSON_DetachItemFromArray(merge.rules, 0));) {
		if (get(rule, "names")->child)
			cJSON_AddItemToArray(added, rule);
		else
			cJSON_Delete(rule);
	}
	return set(profile, "syscalls", take_pointer(added)) ? 0 : -ENOMEM;
}

static cJSON *allow_everything(void)
{
	cleanup_json cJSON *profile = cJSON_Parse("{\"defaultAction\": \"" ALLOW "\"}");
	cJSON *arches = cJSON_AddArrayToObject(profile, "architectures");

	for (const struct trap_arch *arch = trap_arches; arch->name; arch++)
		if (!arches || !cJSON_AddItemToArray(arches, cJSON_CreateString(arch->name)))
			return NULL;
	return take_pointer(profile);
}

int b4ns_filter_profile(char **json, const char *listener_path, unsigned traps, const char *base,
			struct b4ns_error *error)
{
	const char *end = base;
	cleanup_json cJSON *profile =
		base ? cJSON_ParseWithOpts(base, &end, true) : allow_everything();
	int r = traps_check(traps, error);

	*json = NULL;
	if (r < 0)
		return r;
	if (!listener_path || listener_path[0] != '/')
		return error_set(error, -EINVAL,
				 "the listener's path must be absolute: a runtime has a working "
				 "directory of its own");
	if (base && !profile)
		return error_set(error, -EINVAL,
				 "the base profile is not valid JSON, near byte %td", end - base);
	r = profile ? merge_all(profile, listener_path, traps, error) : -ENOMEM;
	if (r == 0 && !(*json = cJSON_Print(profile)))
		r = -ENOMEM;
	return r == -ENOMEM ? error_set(error, r, "cannot make the profile: out of memory") : r;
}
