/* SPDX-License-Identifier: MIT */
/* Running pasta. It forks once it is ready, so its --pid file names the process to follow. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/error.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "cli/service.h"
#include "offer.h"
#include "pasta_arguments.h"

#define OUTPUT_BYTES (1 << 20)

struct pasta {
	struct forwarder forwarder; /* first, for the casts */
	const char *path;
	const char *const *words;
	struct pasta_arguments arguments;
	char pid_file[PATH_MAX]; /* ours, which is there only while pasta starts */
};

/* Returns its wait status. *output, to be freed, is what it has printed, or NULL. */
static int run(const char *const *argv, char **output)
{
	cleanup_close int file = or_errno(memfd_create("output", MFD_CLOEXEC));
	const struct child_stdio stdio = { .input = CHILD_DEV_NULL, .output = file, .error = file };
	pid_t pid = file < 0 ? file : child_spawn(argv, stdio, CHILD_NEW_SESSION);
	int status = pid < 0 ? pid : child_wait(pid);

	if (status >= 0 && lseek(file, 0, SEEK_SET) == 0)
		file_read(file, OUTPUT_BYTES, output);
	return status;
}

/* Returns its wait status. Even with 0, there may be no process to follow. */
static int launch(struct pasta *pasta, const char *const *words, char **output)
{
	const char *users_file = pasta->arguments.pid_file;
	size_t count = 0;

	while (words[count])
		count++;

	/* Also the path, --pid and its value, and the final NULL. */
	cleanup_free const char **argv = calloc(count + 4, sizeof(*argv));
	const char **next = argv;

	if (!argv)
		return -ENOMEM;
	*next++ = pasta->path;
	if (!users_file) {
		*next++ = "--pid";
		*next++ = pasta->pid_file;
	}
	memcpy(next, words, count * sizeof(*words));

	int status = run(argv, output);

	if (status == 0)
		pasta->forwarder.process =
			process_open(pid_file_read(users_file ?: pasta->pid_file));
	unlink(pasta->pid_file);
	return status;
}

static int start(struct forwarder *forwarder, enum forwarder_ports ports, struct b4ns_error *error)
{
	struct pasta *pasta = (struct pasta *)forwarder;
	cleanup_free char *output = NULL;
	int status = launch(pasta, ports == ALL_PORTS ? pasta->words : pasta->arguments.without_tcp,
			    &output);

	if (status < 0)
		return error_set(error, status, "cannot run %.300s: %m", pasta->path);
	return status ? error_set(error, -EIO, "pasta failed: %.400s", output ?: "") : 0;
}

static void ask_to_exit(struct forwarder *forwarder)
{
	process_signal(forwarder->process, SIGTERM);
}

/* The release that changed where the host's loopback leads has an option for the old way. */
static void check_version(struct pasta *pasta)
{
	const char *const argv[] = { pasta->path, "--help", NULL };
	cleanup_free char *help = NULL;

	run(argv, &help);
	if (!help || !strstr(help, "--host-lo-to-ns-lo"))
		mappings_object(&pasta->arguments.mappings,
				"this pasta is so old that it forwards the host's loopback to the "
				"container's");
}

static void start_with_offer(struct pasta *pasta)
{
	struct listen_socket listener;
	cleanup_free char *output = NULL;

	if (!offer_listen(&listener, pasta->arguments.mappings.netns))
		return;
	snprintf(pasta->pid_file, sizeof(pasta->pid_file), "%s.%d.pid", listener.address.sun_path,
		 getpid());
	mappings_await_free(&pasta->arguments.mappings);
	/* A failure may be due to our --pid. If it is not, pasta will tell Podman itself. */
	if (launch(pasta, pasta->words, &output) != 0) {
		offer_close(&listener);
		return;
	}
	if (offer_fork(&listener, &pasta->forwarder, -1)) {
		check_version(pasta);
		offer_serve(&listener, &pasta->forwarder);
	}
	/* Podman reads both streams from one pipe. */
	fputs(output ?: "", stderr);
	_exit(EXIT_SUCCESS);
}

void pasta_stand_in(const char *path, const char *const *words)
{
	struct pasta pasta = {
		.forwarder = { .mappings = &pasta.arguments.mappings,
			       .process = -1,
			       .start = start,
			       .ask_to_exit = ask_to_exit },
		.path = path,
		.words = words,
	};

	if (pasta_arguments_parse(&pasta.arguments, words) && pasta.arguments.mappings.has_tcp)
		start_with_offer(&pasta);
	pasta_arguments_clear(&pasta.arguments);
}
