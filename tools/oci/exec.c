/* SPDX-License-Identifier: MIT */
/* Reads what an exec asks for, and what its container is. */
#include "exec.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "bundle.h"
#include "container.h"
#include "engine/netns_members.h"
#include "runtime.h"
#include "service.h"

/* The `process` object of an OCI configuration, or NULL. */
static cJSON *read_process(const char *path)
{
	cleanup_free char *text = NULL;
	struct stat st;

	/* Engines describe the process in a regular file. A pipe's contents are the runtime's. */
	if (!path || stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return NULL;
	/* A file that cannot be read fails in the runtime. */
	if (file_read_at(AT_FDCWD, path, O_NONBLOCK, BUNDLE_FILE_MAX, &text) < 0)
		return NULL;
	return cJSON_Parse(text);
}

static bool asks_for(const struct invocation *call, const cJSON *process, const char *capability)
{
	return process_has_capability(process, capability) ||
	       invocation_adds_capability(call, capability);
}

/* By its configuration, since its processes are free to leave their user namespace. */
static int check_tracer(const struct invocation *call, const char *runtime,
			struct b4ns_error *error)
{
	__attribute__((cleanup(bundle_clear))) struct bundle bundle = { 0 };
	cleanup_json cJSON *state = runtime_state(runtime, call, call->exec_id);
	const char *directory = json_text(state, "bundle");

	if (!*directory)
		return error_set(error, -ESRCH, "%.200s shows no container '%.200s'", runtime,
				 call->exec_id);

	int r = bundle_read(&bundle, directory, call->config, error);

	if (r < 0)
		return r;
	if (!service_has_own_server(bundle_listener(&bundle)) ||
	    !container_shares_our_user_namespace(bundle.config))
		return 0;
	return error_set(
		error, -EPERM,
		"with CAP_SYS_PTRACE in b4ns's user namespace, this process could take the "
		"host's sockets: leave out --privileged, or create the container with "
		"--userns=keep-id or --userns=auto");
}

int exec_check(const struct invocation *call, const char *runtime, struct b4ns_error *error)
{
	cleanup_json cJSON *process = read_process(call->process_file);

	if (asks_for(call, process, "CAP_NET_ADMIN") && netns_members_have_firewall(call->exec_id))
		return error_set(
			error, -EPERM,
			"the egress rules would not hold, as this process would have "
			"CAP_NET_ADMIN, and could remove their firewall: leave out --privileged");
	return asks_for(call, process, "CAP_SYS_PTRACE") ? check_tracer(call, runtime, error) : 0;
}
