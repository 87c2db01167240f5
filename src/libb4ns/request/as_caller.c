/* SPDX-License-Identifier: MIT */
/* Giving a call to a namespace helper, with paths that mean to it what they mean to the caller. */
#include "as_caller.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/procfs.h"

int as_caller_run(const struct call *call, struct nshelper_job job)
{
	if (!job.fds && call->sock >= 0) {
		job.fds = &call->sock;
		job.fd_count = 1;
	}

	int r = nshelpers_run(&call->container->nshelpers, call->notify, call->request.id,
			      (pid_t)call->request.pid, &job);
	if (r == NSHELPER_TOO_MANY_BLOCKED)
		return container_at_limit(call->container, BLOCKED_JOBS_MAX,
					  "calls that wait for files");
	return r;
}

/* Natively a wait for a file system has no timeout, and only a fatal signal is sure to end it. */
int as_caller_wait(const struct call *call, call_handler *retry)
{
	return call_wait(call, (struct wait_spec){ .resume = retry, .deadline = NO_DEADLINE });
}

/*
 * Paths that would lead to the helper's own files. Programs use them to get round the length
 * limit of sun_path.
 */
static const struct self_path {
	const char *prefix;
	const char *status_key; /* the line of /proc/PID/status that has the id */
	const char *subdirectory;
} self_paths[] = {
	{ "/proc/self/", "\nNStgid:", "" },
	{ "/proc/thread-self/", "\nNSpid:", "" },
	{ "/dev/fd/", "\nNStgid:", "fd/" },
};

/* The caller's id in its own pid namespace, which is the last on the line. -1 if unknown. */
static long innermost_id(const struct call *call, const char *status_key)
{
	cleanup_close int file = proc_open((pid_t)call->request.pid, O_RDONLY, "status");
	char status[IDENTITY_STATUS_MAX];

	if (proc_read(file, status, sizeof(status)) < 0)
		return -1;

	const char *ids = proc_field(status, status_key);
	const char *last = ids ? memrchr(ids, '\t', strcspn(ids, "\n")) : NULL;
	return last ? strtol(last, NULL, 10) : -1;
}

/* Turns /proc/self/X into /proc/PID/X, if that fits. */
static void resolve_self(const struct call *call, const struct self_path *self,
			 struct raw_address *address)
{
	char path[sizeof(address->un.sun_path)];
	size_t prefix_length = strlen(self->prefix);

	if (strncmp(address->un.sun_path, self->prefix, prefix_length) != 0)
		return;

	long id = innermost_id(call, self->status_key);
	if (id < 0)
		return;

	int length =
		snprintf(path, sizeof(path), "/proc/%ld/%s%.*s", id, self->subdirectory,
			 (int)(sizeof(path) - prefix_length), address->un.sun_path + prefix_length);
	if (length < (int)sizeof(path)) {
		memcpy(address->un.sun_path, path, length + 1);
		address->length = sizeof(address->un);
	}
}

bool as_caller_needs_cwd(const struct call *call, const struct raw_address *address)
{
	return call->domain == AF_UNIX && address->un.sun_path[0] && address->un.sun_path[0] != '/';
}

int as_caller_run_on_address(const struct call *call, struct nshelper_job job)
{
	struct raw_address address = call->address;

	if (call->domain == AF_UNIX && address.length <= sizeof(address.un))
		for (size_t i = 0; i < ARRAY_SIZE(self_paths); i++)
			resolve_self(call, &self_paths[i], &address);
	job.data = &address.storage;
	job.length = address.length;
	job.uses_cwd = as_caller_needs_cwd(call, &address);
	job.may_block = call->program_domain == AF_UNIX;
	return as_caller_run(call, job);
}

static int bind_task(const int *fds, void *address, size_t length)
{
	return or_errno(bind(fds[0], address, length));
}

int as_caller_bind(const struct call *call, int sock)
{
	const struct nshelper_job job = { .task = bind_task, .fds = &sock, .fd_count = 1 };

	return as_caller_run_on_address(call, job);
}
