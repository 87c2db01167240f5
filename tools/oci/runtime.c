/* SPDX-License-Identifier: MIT */
/* Finding the real runtime, asking for its features or a state, and becoming it. */
#include "runtime.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/json.h"
#include "base/same_file.h"
#include "cli/helper_programs.h"
#include "cli/log.h"

#define ANSWER_MAX (16 << 20) /* a state has the annotations */

/* b4nsctl enable gives Podman a link to us, and puts one to Podman's own runtime beside it. */
static char *find_beside_link(const char *name)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const char *executed = (const char *)getauxval(AT_EXECFN);
	char path[PATH_MAX], target[PATH_MAX] = "";

	if (!executed || *executed != '/')
		return NULL;

	int directory = (int)(strrchr(executed, '/') - executed);
	size_t length = snprintf(path, sizeof(path), "%.*s/%s", directory, executed, name);

	if (length >= sizeof(path) || access(path, X_OK) < 0 || same_file(path, "/proc/self/exe"))
		return NULL;
	/* The runtime gets the argv[0] that it would get from Podman: crun and scripts read it. */
	if (readlink(path, target, sizeof(target) - 1) > 0 && *target == '/')
		return strdup(target);
	return strdup(path);
}

/* PATH has no say: Podman sends none with kill and delete, which must reach the same runtime. */
static char *find_program(const char *name)
{
	static const char *const directories[] = { "/usr/bin",	      "/usr/sbin", "/usr/local/bin",
						   "/usr/local/sbin", "/bin",	   "/sbin" };
	char *found = find_beside_link(name) ?: helper_find(name);

	for (size_t i = 0; !found && i < ARRAY_SIZE(directories); i++) {
		char path[64];

		snprintf(path, sizeof(path), "%s/%s", directories[i], name);
		if (access(path, X_OK) == 0)
			found = strdup(path);
	}
	return found;
}

int runtime_find(char **path, struct b4ns_error *error)
{
	const char *suffix = strrchr(program_invocation_short_name, '-') ?: "";
	bool named = strcmp(suffix, "-crun") == 0 || strcmp(suffix, "-runc") == 0;

	if (named)
		*path = find_program(suffix + 1);
	else
		*path = find_program("crun") ?: find_program("runc");
	if (!*path)
		return error_set(error, -ENOENT,
				 "cannot find %s: install it, or put a link to it beside "
				 "b4ns-oci (PATH is not searched)",
				 named ? suffix + 1 : "crun or runc");
	return 0;
}

/* What the runtime prints, parsed, or NULL. */
static cJSON *ask(const char *const *argv)
{
	cleanup_free char *text = NULL;

	/* If our caller left SIGCHLD ignored, the wait would fail with ECHILD. */
	void (*inherited)(int) = signal(SIGCHLD, SIG_DFL);
	int r = child_capture(argv, CHILD_NEW_SESSION, ANSWER_MAX, &text);

	signal(SIGCHLD, inherited);
	return r < 0 ? NULL : cJSON_Parse(text);
}

cJSON *runtime_state(const char *runtime, const struct invocation *call, const char *id)
{
	/* The global flags say where the state is. Three more for the command, id and NULL. */
	size_t count = call->command - call->argv;
	cleanup_free const char **argv = calloc(count + 3, sizeof(*argv));

	if (!argv)
		return NULL;
	memcpy(argv, call->argv, count * sizeof(*argv));
	argv[0] = runtime;
	argv[count] = "state";
	argv[count + 1] = id;
	return ask(argv);
}

bool runtime_supports_seccomp_flag(const char *runtime, const char *flag)
{
	cleanup_json cJSON *features = ask((const char *const[]){ runtime, "features", NULL });
	const cJSON *seccomp = json_get(json_get(features, "linux"), "seccomp");

	/* Its knownFlags include those that the kernel or libseccomp lacks. */
	return json_lists(json_get(seccomp, "supportedFlags"), flag);
}

int runtime_exec(char *runtime, const struct invocation *call, char *pid_file,
		 struct b4ns_error *error)
{
	size_t count = 0;

	while (call->argv[count])
		count++;

	/* Two more for --pid-file, and the final NULL. */
	cleanup_free char **argv = calloc(count + 3, sizeof(*argv));
	char **next = argv;

	if (!argv)
		return error_set(error, -ENOMEM, "%m");
	*next++ = runtime;
	for (char **word = call->argv + 1; *word; word++) {
		*next++ = *word;
		if (pid_file && word == call->command) {
			*next++ = "--pid-file";
			*next++ = pid_file;
		}
	}
	execv(runtime, argv);
	return error_set(error, -errno, "cannot run %s: %m", runtime);
}
