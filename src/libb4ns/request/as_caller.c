/* SPDX-License-Identifier: MIT */
/* Giving a call to a namespace helper, with paths that mean to it what they mean to the caller. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "api/context.h"
#include "base/cleanup.h"
#include "base/procfs.h"

int call_as_caller(const struct call *call, struct nshelper_job job)
{
	if (!job.fds && call->sock >= 0) {
		job.fds = &call->sock;
		job.fd_count = 1;
	}

	int r = nshelpers_run(&call->context->nshelpers, call->notify, call->request.id,
			      (pid_t)call->request.pid, &job);
	if (r == NSHELPER_TOO_MANY_BLOCKED)
		return context_at_limit(call->context, BLOCKED_JOBS_MAX,
					"calls that wait for files");
	return r;
}

/* A wait for a file system has no timeout, and only a fatal signal is sure to end it. */
int call_hold_stalled(const struct call *call, call_handler *ask_again)
{
	return call_hold(call, (struct hold_terms){ .resume = ask_again, .until = UINT64_MAX });
}

/* These would be the namespace helper's. Programs use them to get round the length limit of a path.
 */
static const struct self_path {
	const char *prefix, *id_key, *rest;
} self_paths[] = {
	{ "/proc/self/", "\nNStgid:", "" },
	{ "/proc/thread-self/", "\nNSpid:", "" },
	{ "/dev/fd/", "\nNStgid:", "fd/" },
};

static void name_self(const struct call *call, const struct self_path *self,
		      struct raw_address *address)
{
	char status[IDENTITY_STATUS_MAX], path[sizeof(address->un.sun_path)];
	size_t skip = strlen(self->prefix);

	if (strncmp(address->un.sun_path, self->prefix, skip) != 0)
		return;

	cleanup_close int file = proc_open((pid_t)call->request.pid, O_RDONLY, "status");
	const char *ids = proc_read(file, status, sizeof(status)) < 0
				  ? NULL
				  : proc_field(status, self->id_key);
	const char *innermost = ids ? memrchr(ids, '\t', strcspn(ids, "\n")) : NULL;
	if (!innermost)
		return;

	int length = snprintf(path, sizeof(path), "/proc/%ld/%s%.*s", strtol(innermost, NULL, 10),
			      self->rest, (int)(sizeof(path) - skip), address->un.sun_path + skip);
	if (length < (int)sizeof(path)) {
		memcpy(address->un.sun_path, path, length + 1);
		address->length = sizeof(address->un);
	}
}

bool call_names_relative_path(const struct call *call, const struct raw_address *address)
{
	return call->domain == AF_UNIX && address->un.sun_path[0] && address->un.sun_path[0] != '/';
}

int call_address_job(const struct call *call, struct nshelper_job job)
{
	struct raw_address address = call->address;
	if (call->domain == AF_UNIX && address.length <= sizeof(address.un))
		for (size_t i = 0; i < ARRAY_SIZE(self_paths); i++)
			name_self(call, &self_paths[i], &address);
	job.data = &address.storage;
	job.length = address.length;
	job.uses_cwd = call_names_relative_path(call, &address);
	job.may_block = call->shown == AF_UNIX;
	return call_as_caller(call, job);
}

int call_address_as_caller(const struct call *call, nshelper_task *task)
{
	return call_address_job(call, (struct nshelper_job){ .task = task });
}
