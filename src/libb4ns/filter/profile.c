/* SPDX-License-Identifier: MIT */
/*
 * The trap table as an OCI linux.seccomp object. This checks the base profile and names the
 * listener in it, and merge.c adds the rules.
 */
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "merge.h"
#include "metadata.h"

/* cJSON keeps numbers as doubles, and prints 15 digits of them. */
#define EXACT_LIMIT 1e15

/* NOLINTNEXTLINE(misc-no-recursion): cJSON bounds the depth. */
static bool prints_exactly(const cJSON *json)
{
	for (const cJSON *child = json->child; child; child = child->next)
		if (!prints_exactly(child))
			return false;
	return json->valuedouble > -EXACT_LIMIT && json->valuedouble < EXACT_LIMIT;
}

/*
 * The name of a member that is given twice, in any case, or NULL. Runtimes would disagree on it:
 * crun takes the first, and Go's parser, which ignores case, the last.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
static const char *repeated_name(const cJSON *json)
{
	for (const cJSON *child = json->child; child; child = child->next) {
		if (child->string && cJSON_GetObjectItem(json, child->string) != child)
			return child->string;

		const char *name = repeated_name(child);
		if (name)
			return name;
	}
	return NULL;
}

/* An absent or null member counts as an empty list. */
static bool is_list(const cJSON *list, cJSON_bool (*is_item)(const cJSON *))
{
	if (!cJSON_IsArray(list))
		return !list || cJSON_IsNull(list);
	for (const cJSON *item = list->child; item; item = item->next)
		if (!is_item(item))
			return false;
	return true;
}

/* Checks a rule, and gives it an array of names, which takes in Docker's older "name" too. */
static int prepare_rule(const struct merge *merge, cJSON *rule)
{
	if (!*json_text(rule, "action") || !is_list(json_get(rule, "names"), cJSON_IsString) ||
	    !is_list(json_get(rule, "args"), cJSON_IsObject))
		return merge_refuse(
			merge, "a rule",
			"is malformed: it needs an action, and names and args as arrays");
	if (!strcmp(json_text(rule, "action"), NOTIFY))
		return merge_refuse(merge, "it",
				    "already uses " NOTIFY
				    ", and a filter has one listener: start from "
				    "the profile as it was before");
	if (!json_array(rule, "names"))
		return -ENOMEM;
	if (*json_text(rule, "name"))
		cJSON_AddItemToArray(json_get(rule, "names"),
				     cJSON_DetachItemFromObjectCaseSensitive(rule, "name"));
	return 0;
}

/* Checks the base, and fills in `merge` from it. */
static int prepare(struct merge *merge, cJSON *profile, const char *listener_path)
{
	const char *path = json_text(profile, "listenerPath");

	merge->default_action = json_text(profile, "defaultAction");
	if (!*merge->default_action || !is_list(json_get(profile, "syscalls"), cJSON_IsObject))
		return merge_refuse(
			merge, "it",
			"is no seccomp profile: give a JSON object with a defaultAction and "
			"an array of syscalls");
	if (!strcmp(merge->default_action, NOTIFY) ||
	    !strcmp(merge->default_action, "SCMP_ACT_TRACE"))
		return merge_refuse(merge, "its defaultAction",
				    "leaves calls to another process: make it allow or deny");
	if (repeated_name(profile))
		return merge_refuse(merge, repeated_name(profile), "is given twice: remove one");
	if (!prints_exactly(profile))
		return merge_refuse(
			merge, "it",
			"has a number of more than 15 digits, which would be rounded: use "
			"masks and values of 32 bits");
	if (*path && strcmp(path, listener_path ?: "") != 0)
		return merge_refuse(
			merge, "it",
			"has another listenerPath, and a filter has one listener: remove it");

	const cJSON *default_errno = json_get(profile, "defaultErrnoRet");
	merge->default_errno = default_errno ? default_errno->valueint : EPERM;
	merge->rules = json_array(profile, "syscalls");
	if (!merge->rules)
		return -ENOMEM;
	for (cJSON *rule = merge->rules->child; rule; rule = rule->next) {
		int r = prepare_rule(merge, rule);

		if (r < 0)
			return r;
	}
	return 0;
}

/* The OCI specification forbids listenerMetadata without a listenerPath. */
static int set_no_listener(const struct merge *merge, cJSON *profile)
{
	/* It may hold egress rules, which must not vanish. */
	if (*json_text(profile, "listenerMetadata"))
		return merge_refuse(merge, "its listenerMetadata",
				    "would be lost without a listener's path: remove it");
	cJSON_DeleteItemFromObjectCaseSensitive(profile, "listenerPath");
	cJSON_DeleteItemFromObjectCaseSensitive(profile, "listenerMetadata");
	return 0;
}

/* The base's listenerMetadata may hold policy flags. They stay, after a new --traps= word. */
static int set_listener(const struct merge *merge, cJSON *profile, const char *path, unsigned traps)
{
	cleanup_free char *flags = strdup(json_text(profile, "listenerMetadata"));
	if (!flags)
		return -ENOMEM;

	int r = traps_cut_word(flags, merge->error);
	if (r < 0)
		return r;

	cleanup_free char *metadata = NULL;
	if (asprintf(&metadata, "%s%s%s", traps_word(traps).text, *flags ? " " : "", flags) < 0) {
		metadata = NULL;
		return -ENOMEM;
	}
	if (!json_set(profile, "listenerPath", cJSON_CreateString(path)) ||
	    !json_set(profile, "listenerMetadata", cJSON_CreateString(metadata)))
		return -ENOMEM;
	return 0;
}

/*
 * The kernel accepts TSYNC with NEW_LISTENER only together with TSYNC_ESRCH, which crun does not
 * add. Nothing is lost: the thread that loads the filter goes on to execve, which ends the others.
 */
static void drop_tsync(cJSON *profile)
{
	cJSON *flags = json_get(profile, "flags");

	for (cJSON *flag = flags ? flags->child : NULL, *next; flag; flag = next) {
		const char *name = cJSON_GetStringValue(flag);

		next = flag->next;
		if (name && !strcmp(name, "SECCOMP_FILTER_FLAG_TSYNC"))
			cJSON_Delete(cJSON_DetachItemViaPointer(flags, flag));
	}
}

static int merge_traps(struct merge *merge, unsigned traps)
{
	for (const struct trap *trap = trap_table; trap->name; trap++) {
		int r = 0;

		if (trap->kind == SYSCALL_SOCKETCALL)
			r = merge_socketcall(merge, trap);
		else if (trap->group & traps)
			r = merge_trap(merge, trap, traps);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Moves the base's rules after ours, but for those that have no names left. */
static void append_base_rules(const struct merge *merge)
{
	while (merge->rules->child) {
		cJSON *rule = cJSON_DetachItemFromArray(merge->rules, 0);

		if (json_get(rule, "names")->child)
			cJSON_AddItemToArray(merge->added, rule);
		else
			cJSON_Delete(rule);
	}
}

static int merge_all(cJSON *profile, const char *path, unsigned traps, struct b4ns_error *error)
{
	cleanup_json cJSON *added = cJSON_CreateArray();
	if (!added)
		return -ENOMEM;

	struct merge merge = { .added = added, .error = error };
	int r = prepare(&merge, profile, path);
	if (r < 0)
		return r;
	r = path ? set_listener(&merge, profile, path, traps) : set_no_listener(&merge, profile);
	if (r < 0)
		return r;
	r = merge_traps(&merge, traps);
	if (r < 0)
		return r;
	drop_tsync(profile);
	append_base_rules(&merge);
	return json_set(profile, "syscalls", take_pointer(added)) ? 0 : -ENOMEM;
}

/* The base where none is given. */
static cJSON *allow_everything(void)
{
	cleanup_json cJSON *profile = cJSON_Parse("{\"defaultAction\": \"" ALLOW "\"}");
	cJSON *arches = cJSON_AddArrayToObject(profile, "architectures");

	for (const struct trap_arch *arch = trap_arches; arch->name; arch++)
		if (!arches || !cJSON_AddItemToArray(arches, cJSON_CreateString(arch->name)))
			return NULL;
	return take_pointer(profile);
}

static int out_of_memory(struct b4ns_error *error)
{
	return error_set(error, -ENOMEM, "cannot make the profile: out of memory");
}

int b4ns_filter_profile(char **json, const char *listener_path, unsigned traps, const char *base,
			struct b4ns_error *error)
{
	int r = traps_check(traps, error);

	*json = NULL;
	if (r < 0)
		return r;
	if (listener_path && listener_path[0] != '/')
		return error_set(error, -EINVAL,
				 "the listener's path must be absolute: a runtime has a working "
				 "directory of its own");

	const char *end = base;
	cleanup_json cJSON *profile =
		base ? cJSON_ParseWithOpts(base, &end, true) : allow_everything();
	if (!profile && base)
		return error_set(error, -EINVAL,
				 "the base profile is not valid JSON, near byte %td", end - base);
	if (!profile)
		return out_of_memory(error);

	r = merge_all(profile, listener_path, traps, error);
	if (r == -ENOMEM)
		return out_of_memory(error);
	if (r < 0)
		return r;

	*json = cJSON_Print(profile);
	return *json ? 0 : out_of_memory(error);
}
