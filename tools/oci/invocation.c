/* SPDX-License-Identifier: MIT */
#include "invocation.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "cli/helper_programs.h"
#include "cli/log.h"

/* A flag of crun or runc that takes a value. */
struct valued {
	const char *name;
	const char **target; /* or NULL */
};

/* Returns the first word that is no flag. runc takes a long name after one dash too. */
static char **skip_flags(char **word, const struct valued *table, bool *detach)
{
	while (*word && **word == '-') {
		const char *name = *word + strspn(*word, "-"), *equals = strchrnul(name, '=');
		size_t length = equals - name;

		word++;
		if (detach && (!strcmp(name, "d") || !strcmp(name, "detach")))
			*detach = true;
		for (const struct valued *flag = table; flag->name; flag++) {
			if (strlen(flag->name) != length || strncmp(flag->name, name, length) != 0)
				continue;

			const char *value = *equals ? equals + 1 : *word ? *word++ : NULL;

			if (flag->target)
				*flag->target = value;
		}
	}
	return word;
}

void call_parse(struct call *call, char **argv)
{
	const struct valued global[] = {
		{ "log", &call->log }, { "log-format", &call->log_format },
		{ "log-level" },       { "root" },
		{ "rootless" },	       { "criu" },
		{ "cgroup-manager" },  { 0 },
	};
	const struct valued creating[] = {
		{ "bundle", &call->bundle },
		{ "b", &call->bundle },
		{ "config", &call->config },
		{ "f", &call->config },
		{ "pid-file", &call->pid_file },
		{ "console-socket" },
		{ "pidfd-socket" },
		{ "preserve-fds" },
		{ 0 },
	};
	const struct valued executing[] = {
		{ "process", &call->process },
		{ "p", &call->process },
		{ "pid-file" },
		{ "console-socket" },
		{ "pidfd-socket" },
		{ "preserve-fds" },
		{ "cgroup" },
		{ 0 },
	};
	bool detach = false;

	*call = (struct call){ argv, .bundle = ".", .config = "config.json" };
	call->command = skip_flags(argv + 1, global, NULL);

	const char *command = *call->command ?: "";
	bool run = !strcmp(command, "run");

	if (!strcmp(command, "exec"))
		call->exec_id = *skip_flags(call->command + 1, executing, NULL);
	if (!run && strcmp(command, "create") != 0)
		return;

	char **id = skip_flags(call->command + 1, creating, &detach);

	if (*id)
		skip_flags(id + 1, creating, &detach);
	/* A flag without its value is for the runtime to refuse. */
	call->id = call->bundle && call->config ? *id : NULL;
	call->foreground = run && !detach;
}

/* PATH has no say: Podman sends none with kill and delete, which must reach the same runtime. */
static char *find_program(const char *name)
{
	static const char *const directories[] = { "/usr/bin",	      "/usr/sbin", "/usr/local/bin",
						   "/usr/local/sbin", "/bin",	   "/sbin" };
	char *found = helper_find(name);

	for (size_t i = 0; !found && i < ARRAY_SIZE(directories); i++) {
		char path[64];

		snprintf(path, sizeof(path), "%s/%s", directories[i], name);
		if (access(path, X_OK) == 0)
			found = strdup(path);
	}
	return found;
}

int call_find_runtime(char **path, struct b4ns_error *error)
{
	const char *suffix = strrchr(program_invocation_short_name, '-') ?: "-";
	bool chosen = !strcmp(suffix, "-crun") || !strcmp(suffix, "-runc");

	*path = chosen ? find_program(suffix + 1) : find_program("crun") ?: find_program("runc");
	if (!*path)
		return describe_failure(error, -ENOENT,
					"cannot find %s: install it, or put a link to it beside "
					"b4ns-oci (PATH is not searched)",
					chosen ? suffix + 1 : "crun or runc");
	return 0;
}

int call_pass_on(const struct call *call, char *runtime, char *pid_file, struct b4ns_error *error)
{
	size_t count = 0;

	while (call->argv[count])
		count++;

	cleanup_free char **argv = calloc(count + 3, sizeof(*argv));
	char **next = argv;

	if (!argv)
		return describe_failure(error, -ENOMEM, "%m");
	*next++ = runtime;
	for (char **word = call->argv + 1; *word; word++) {
		*next++ = *word;
		if (pid_file && word == call->command) {
			*next++ = "--pid-file";
			*next++ = pid_file;
		}
	}
	execv(runtime, argv);
	return describe_failure(error, -errno, "cannot run %s: %m", runtime);
}

/* containerd shows the last entry with this level, and nothing else. */
static char *json_entry(const char *text)
{
	cleanup_json cJSON *entry = cJSON_CreateObject();
	time_t now = time(NULL);
	struct tm utc;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&now, &utc));
	cJSON_AddStringToObject(entry, "level", "error");
	cJSON_AddStringToObject(entry, "msg", text);
	cJSON_AddStringToObject(entry, "time", stamp);
	return cJSON_PrintUnformatted(entry);
}

void call_report(const struct call *call, const char *message)
{
	bool json = call->log && call->log_format && !strcmp(call->log_format, "json");

	if (call->log && !json)
		log_open_file(call->log);
	log_error("%s", message);
	if (!json)
		return;

	char text[sizeof("b4ns-oci: ") + sizeof(struct b4ns_error)];

	snprintf(text, sizeof(text), "b4ns-oci: %s", message);

	cleanup_free char *entry = json_entry(text);
	cleanup_close int log = open(call->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (entry && log >= 0)
		dprintf(log, "%s\n", entry);
}
