/* SPDX-License-Identifier: MIT */
/* Finds b4ns-server, and starts it as a grandchild, without a fork of the caller. */
#include "spawn.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/server_protocol.h"

#define INSTALLED_SERVER B4NS_HELPER_DIR "/" SERVER_PROGRAM

/* The directory of libb4ns.so has this many bytes, or 0 if we are linked statically. */
static int find_library(const char **path)
{
	static const char in_library;
	Dl_info info;

	if (!dladdr(&in_library, &info) || !info.dli_fname || *info.dli_fname != '/')
		return 0;

	const char *name = strrchr(info.dli_fname, '/');

	*path = info.dli_fname;
	return strncmp(name, "/libb4ns.so", strlen("/libb4ns.so")) == 0 ? (int)(name - *path) : 0;
}

/* The server of the same installation as this library, even a moved one, or of its build tree. */
static const char *find_server(char path[static PATH_MAX])
{
	static const char *const directories[] = { B4NS_HELPERS_FROM_LIBDIR, "." };
	const char *library = "";
	int length = find_library(&library);

	for (size_t i = 0; length && i < ARRAY_SIZE(directories); i++) {
		int needed = snprintf(path, PATH_MAX, "%.*s/%s/" SERVER_PROGRAM, length, library,
				      directories[i]);

		if (needed < PATH_MAX && access(path, X_OK) == 0)
			return path;
	}
	return INSTALLED_SERVER;
}

struct job {
	const char **argv;
	int input;
	int result;
};

static int child_main(void *data)
{
	struct job *job = data;
	const struct child_stdio stdio = {
		.input = job->input,
		.output = CHILD_INHERIT,
		.error = CHILD_INHERIT,
	};

	job->result = child_spawn(job->argv, stdio, 0);
	return 0;
}

/*
 * The caller may become the container, which must find no child that it did not make. So a child in
 * between starts the server and exits. That one has no exit signal, as a blocked SIGCHLD would stay
 * pending across an exec. The server unblocks its signals once it has left our session.
 */
static int spawn_grandchild(const char **argv, int input)
{
	struct job job = { .argv = argv, .input = input, .result = -EINTR };
	int r = child_run_in_our_memory(child_main, &job);

	return r < 0 ? r : job.result;
}

/* NULL without memory. */
static const char **make_argv(const char *path, const char *id, const char *const *options)
{
	size_t option_count = 0, count = 0;

	while (options && options[option_count])
		option_count++;

	/* Also the path, --id and its value, and NULL. */
	const char **argv = calloc(option_count + 4, sizeof(*argv));

	if (!argv)
		return NULL;
	argv[count++] = path;
	if (id) {
		argv[count++] = "--id";
		argv[count++] = id;
	}
	for (size_t i = 0; i < option_count; i++)
		argv[count++] = options[i];
	return argv;
}

static int spawn_with_socket(const char **argv)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int ours = pair[0];
	cleanup_close int theirs = pair[1];
	int r = spawn_grandchild(argv, theirs);

	return r < 0 ? r : take_fd(&ours);
}

int spawn_server(const char *id, const char *const *options, struct b4ns_error *error)
{
	char buffer[PATH_MAX];
	const char *path = find_server(buffer);
	cleanup_free const char **argv = make_argv(path, id, options);
	int sock = argv ? spawn_with_socket(argv) : -ENOMEM;

	if (sock >= 0)
		return sock;
	return error_set(error, sock, "cannot start %.300s: %m%s", path,
			 sock == -ENOENT ? " (install b4ns's server)" : "");
}
