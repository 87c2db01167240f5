/* SPDX-License-Identifier: MIT */
/*
 * Picks a few values out of the runtime's command line, and leaves judging it to the runtime.
 * getopt_long does not fit: the flags are not ours, most are unknown here, and it would take an
 * unknown one for an abbreviation of one that is listed.
 */
#include "invocation.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "cli/log.h"

/* A flag of crun or runc that takes a value. A table ends with an empty row. */
struct runtime_flag {
	const char *name;
	const char **target; /* or NULL: the value is only skipped */
};

/* name may go on with =VALUE. */
static const struct runtime_flag *find_flag(const struct runtime_flag *table, const char *name)
{
	size_t length = strcspn(name, "=");

	for (const struct runtime_flag *flag = table; flag->name; flag++)
		if (strlen(flag->name) == length && strncmp(flag->name, name, length) == 0)
			return flag;
	return NULL;
}

/* Returns the first word that is not a flag. detach may be NULL. */
static char **scan_flags(char **words, const struct runtime_flag *table, bool *detach)
{
	while (*words && **words == '-') {
		/* runc takes a long name after one dash too. */
		const char *name = *words + strspn(*words, "-");
		const char *equals = strchr(name, '=');
		const struct runtime_flag *flag = find_flag(table, name);
		const char *value = NULL;

		words++;
		if (detach && (strcmp(name, "d") == 0 || strcmp(name, "detach") == 0))
			*detach = true;
		if (!flag)
			continue;
		if (equals)
			value = equals + 1;
		else if (*words)
			value = *words++;
		if (flag->target)
			*flag->target = value;
	}
	return words;
}

static void parse_create_or_run(struct invocation *call)
{
	const struct runtime_flag flags[] = {
		{ .name = "bundle", .target = &call->bundle },
		{ .name = "b", .target = &call->bundle },
		{ .name = "config", .target = &call->config },
		{ .name = "f", .target = &call->config },
		{ .name = "pid-file", .target = &call->pid_file },
		{ .name = "console-socket" },
		{ .name = "pidfd-socket" },
		{ .name = "preserve-fds" },
		{ 0 },
	};
	bool detach = false;
	char **id = scan_flags(call->command + 1, flags, &detach);

	/* Flags may follow the id too. */
	if (*id)
		scan_flags(id + 1, flags, &detach);
	/* A flag without its value is for the runtime to refuse. */
	if (call->bundle && call->config)
		call->id = *id;
	call->foreground = strcmp(*call->command, "run") == 0 && !detach;
}

static void parse_exec(struct invocation *call)
{
	const struct runtime_flag flags[] = {
		{ .name = "process", .target = &call->process_file },
		{ .name = "p", .target = &call->process_file },
		{ .name = "pid-file" },
		{ .name = "console-socket" },
		{ .name = "pidfd-socket" },
		{ .name = "preserve-fds" },
		{ .name = "cgroup" },
		{ .name = "cap" },
		{ .name = "c" },
		{ .name = "cwd" },
		{ .name = "env" },
		{ .name = "e" },
		{ .name = "user" },
		{ .name = "u" },
		{ .name = "additional-gids" },
		{ .name = "g" },
		{ .name = "apparmor" },
		{ .name = "process-label" },
		{ 0 },
	};

	call->exec_id = *scan_flags(call->command + 1, flags, NULL);
}

void invocation_parse(struct invocation *call, char **argv)
{
	const struct runtime_flag global_flags[] = {
		{ .name = "log", .target = &call->log },
		{ .name = "log-format", .target = &call->log_format },
		{ .name = "log-level" },
		{ .name = "root" },
		{ .name = "rootless" },
		{ .name = "criu" },
		{ .name = "cgroup-manager" },
		{ 0 },
	};

	*call = (struct invocation){ .argv = argv, .bundle = ".", .config = "config.json" };
	call->command = scan_flags(argv + 1, global_flags, NULL);

	const char *command = *call->command ?: "";

	if (strcmp(command, "create") == 0 || strcmp(command, "run") == 0)
		parse_create_or_run(call);
	else if (strcmp(command, "exec") == 0)
		parse_exec(call);
	else if (strcmp(command, "start") == 0)
		call->start_id = *scan_flags(call->command + 1, &(struct runtime_flag){ 0 }, NULL);
}

bool invocation_adds_capability(const struct invocation *call, const char *name)
{
	for (char **word = call->command + 1; *word != call->exec_id; word++)
		if (strcasestr(*word, name))
			return true;
	return false;
}

/* containerd shows the last entry whose level is "error", and nothing else. */
static void append_json_entry(const char *path, const char *message)
{
	cleanup_json cJSON *entry = cJSON_CreateObject();
	char text[sizeof("b4ns-oci: ") + sizeof(struct b4ns_error)];
	time_t now = time(NULL);
	struct tm utc;
	char timestamp[32];

	snprintf(text, sizeof(text), "b4ns-oci: %s", message);
	strftime(timestamp, sizeof(timestamp), "%FT%TZ", gmtime_r(&now, &utc));
	cJSON_AddStringToObject(entry, "level", "error");
	cJSON_AddStringToObject(entry, "msg", text);
	cJSON_AddStringToObject(entry, "time", timestamp);

	cleanup_free char *line = cJSON_PrintUnformatted(entry);
	cleanup_close int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (line && log >= 0)
		dprintf(log, "%s\n", line);
}

void invocation_report(const struct invocation *call, const char *message)
{
	bool json = call->log_format && strcmp(call->log_format, "json") == 0;

	if (call->log && !json)
		log_open_file(call->log);
	log_error("%s", message);
	if (call->log && json)
		append_json_entry(call->log, message);
}
