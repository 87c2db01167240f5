/* SPDX-License-Identifier: MIT */
/* b4ns-server's flags, and its steps in order. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/sock.h"
#include "cli/flags.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "events/output.h"
#include "events/recording.h"
#include "server.h"

static const char *id, *label, *own_name, *stderr_path, *traits, *bundle, *forwarder_note;
static const char *log_path;
static bool under_engine, prints_summary = true;
static int summary_fd = -1;

static const struct flag flags[] = {
	{ "id", 0, FLAG_TEXT, &id, "ID", "the container's, by which it can be found" },
	{ "label", 0, FLAG_TEXT, &label, "TEXT", "its name in the log and in b4nsctl status" },
	{ "bundle", 0, FLAG_TEXT, &bundle, "PATH",
	  "its OCI bundle, near which b4nsctl status\nlooks for its name" },
	{ "forwarder-note", 0, FLAG_TEXT, &forwarder_note, "TEXT",
	  "for b4nsctl status: which ports stay with\nthe engine's forwarder, and why" },
	{ "engine", 0, FLAG_BOOL, &under_engine, NULL,
	  "an engine owns its network: without one, it\nis to have none" },
	{ "traits", 0, FLAG_TEXT, &traits, "LIST",
	  "what its configuration says: none, or some of\nnet-admin, no-network, pod-infra and "
	  "pasta-ports" },
	{ "stderr", 0, FLAG_TEXT, &stderr_path, "PATH",
	  "append standard error to PATH, and leave the\nruntime's alone" },
	{ "log-file", 0, FLAG_TEXT, &log_path, "FILE", "also append the log to FILE" },
	{ "summary-fd", 0, FLAG_FD, &summary_fd, "FD",
	  "b4ns-run's socket, on which it awaits the\nend of --events and --learn" },
	{ "summary", 0, FLAG_BOOL, &prints_summary, NULL,
	  "send what was refused there (default: true)" },
	{ "program", 0, FLAG_TEXT, &own_name, "NAME", "our own name, in the log and in ps" },
	{ 0 },
};

static bool is_started_by_library(void)
{
	return sock_get(STDIN_FILENO, SOL_SOCKET, SO_DOMAIN) == AF_UNIX;
}

static bool report_usage(const struct b4ns_error *cause)
{
	struct b4ns_error error;

	error_set(&error, -EINVAL, "in the options for " SERVER_PROGRAM ": %s", cause->message);
	return is_started_by_library() && answer_send(STDIN_FILENO, -EINVAL, &error);
}

static const struct program program = {
	.name = SERVER_PROGRAM,
	.usage = "[FLAGS] [-- COMMAND...]\n"
		 "Serve one container of a runtime that links libb4ns. b4ns_server_start starts\n"
		 "it, with a socket as standard input. COMMAND is only for b4nsctl status.\n",
	.examples = "  b4ns-server --id web --dns=false <&3\n",
	.flags = flags,
	.more_flags = recording_flags,
	.serves = true,
	.report_usage = report_usage,
};

/* Exits on bad usage. */
static void parse_traits(struct engine_container *container)
{
	const char *separators = ", \t";

	container->config_known = true;
	for (const char *word = traits; *(word += strspn(word, separators));) {
		char name[32];
		int length = (int)strcspn(word, separators);

		snprintf(name, sizeof(name), "%.*s", length, word);
		word += length;
		if (strcasecmp(name, "net-admin") == 0)
			container->traits.net_admin = true;
		else if (strcasecmp(name, "no-network") == 0)
			container->no_network = true;
		else if (strcasecmp(name, "pod-infra") == 0)
			container->traits.pod_infra = true;
		else if (strcasecmp(name, "pasta-ports") == 0)
			container->traits.pasta_ports = true;
		else if (strcasecmp(name, "none") != 0)
			flags_usage_error(&program, "--traits: unknown word '%s'", name);
	}
}

static void parse_command_line(struct serve_args *args, char **argv)
{
	char **command = flags_parse(&program, argv, NULL);

	if (!is_started_by_library())
		flags_usage_error(&program, "standard input has no request of a runtime");
	args->command = *command ? command : NULL;
	args->id = label ?: id;
	args->bundle = bundle;
	args->forwarder_note = forwarder_note;
	args->container.under_engine = under_engine;
	if (traits)
		parse_traits(&args->container);
	log_set_container(args->id);
	if (own_name) {
		log_set_program(own_name);
		prctl(PR_SET_NAME, own_name, 0, 0, 0);
	}
}

static int redirect_stderr(struct b4ns_error *error)
{
	cleanup_close int file =
		open(stderr_path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0600);

	if (file < 0 || dup2(file, STDERR_FILENO) < 0)
		return error_set(error, -errno, "cannot write %.300s: %m", stderr_path);
	return 0;
}

/* While we still have the runtime's directory and descriptors, to which the paths may refer. */
static int open_outputs(struct b4ns_error *error)
{
	const struct output_path log = { "log-file", log_path, under_engine };
	const struct recording_options options = {
		.events = flag_events,
		.learn = flag_learn,
		.summary = summary_fd,
		.lists_denials = prints_summary,
		.is_strict = under_engine,
		.keeps_stderr = stderr_path,
	};
	int r = stderr_path ? redirect_stderr(error) : 0;

	if (r < 0)
		return r;
	if (log_path) {
		r = output_open(&log, error);
		if (r < 0)
			return r;
		log_set_file(r);
	}
	return recording_start(&options, error);
}

static int detach_and_start(struct serve_args *args, int sock, struct b4ns_error *error)
{
	int r = open_outputs(error);
	const int keep[] = { sock, log_file(), RECORDING_FDS };

	/* We outlive the runtime, so we must not keep what it left open. */
	descriptors_close_others(keep, ARRAY_SIZE(keep));
	if (r < 0)
		return r;
	helpers_hold();
	r = worker_detach(error);
	if (r < 0)
		return r;
	return startup(args, sock, id, error);
}

/* Answers the runtime, whatever happens. */
static int start(struct serve_args *args)
{
	struct b4ns_error error;

	int r = descriptors_fill_standard();
	cleanup_close int sock = r < 0 ? r : or_errno(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));

	if (sock < 0) {
		error_set(&error, sock, "cannot start " SERVER_PROGRAM ": %m");
		answer_send(STDIN_FILENO, sock, &error);
		return sock;
	}
	r = detach_and_start(args, sock, &error);
	if (r < 0) {
		/* First, so that the runtime can try again at once. */
		worker_release(&args->worker);
		answer_send(sock, r, &error);
	}
	return r;
}

static int serve(struct serve_args *args)
{
	cleanup_free char **own_command = NULL;
	cleanup_close int root = -1;
	struct b4ns_error error;
	int r = container_await(args, &root, &error);
	pid_t pid = args->container.pid;

	if (r < 0) {
		/* A process that has sent its root waits for our answer, and need not be killed. */
		if (root >= 0)
			args->container.pid = 0;
		return serve_refuse(args, r, &error);
	}
	if (!stderr_path)
		args->worker.keeper.command = (int)syscall(SYS_pidfd_open, pid, 0);
	if (!args->id && !args->command) {
		own_command = container_command(pid);
		args->command = own_command;
	}
	if (!under_engine && !args->container.has_link)
		return only_network_serve(args, take_fd(&root));
	close_fd(&root);
	return serve_container(args);
}

int main(int argc, char **argv)
{
	static const struct shortcut_scope no_shortcuts;
	struct serve_args args = {
		.worker = { .keeper = { .channel = CHANNEL_INIT(-1), .command = -1 },
			    .answer = -1 },
		.scope = &no_shortcuts,
		.notify = -1,
		.netns = -1,
	};

	(void)argc;
	parse_command_line(&args, argv);

	int r = start(&args);

	if (r == 0)
		r = serve(&args);
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
