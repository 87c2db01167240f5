/* SPDX-License-Identifier: MIT */
/* b4nsd: flags, start-up, the loop and shutdown. */
#include "base/child.h"
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "api.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "cli/flags.h"
#include "cli/helper_programs.h"
#include "cli/listen_socket.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "cli/service.h"
#include "cli/shortcut_flags.h"

static const char *socket_path, *pid_path, *log_path, *executable;

static const struct flag flags[] = {
	{ "socket", 0, FLAG_TEXT, &socket_path, "PATH",
	  "where to listen (default:\n$XDG_RUNTIME_DIR/bypass4netnsd.sock)" },
	{ "b4nn-executable", 0, FLAG_TEXT, &executable, "PATH",
	  "the supervisor (default: the b4ns-supervisor\nbeside this program)" },
	{ "pid-file", 0, FLAG_TEXT, &pid_path, "PATH", "keep the daemon's process id in PATH" },
	{ "log-file", 0, FLAG_TEXT, &log_path, "PATH", "also append the daemon's log to PATH" },
	{ "com-socket", 0, FLAG_TEXT, NULL, "PATH", "accepted, and not used" },
	{ 0 },
};

static const struct program program = {
	.name = "b4nsd",
	.usage = "[FLAGS]\n"
		 "Start and stop a b4ns-supervisor for each container of nerdctl, in place of\n"
		 "bypass4netnsd.\n",
	.examples = "  b4nsd --handle-c2c-connections &\n"
		    "  nerdctl run --annotation nerdctl/bypass4netns=true -p 8080:80 nginx\n",
	.flags = flags,
	.more_flags = shortcut_flags,
};

/* The value to pass on for a shortcut flag, or NULL if it has its default. */
static const char *chosen_value(const struct flag *flag)
{
	if (flag->kind == FLAG_TEXT)
		return *(const char **)flag->target;
	/* The only one whose default is true. */
	if (flag->target == &shortcut_options.tracer)
		return shortcut_options.tracer ? NULL : "false";
	return *(bool *)flag->target ? "true" : NULL;
}

/* What every supervisor's argv starts with. The words are never freed. */
struct command {
	/* The program and two flags, the shortcut flags, try_command's two, and NULL. */
	const char *words[3 + ARRAY_SIZE(shortcut_flags) + 2 + 1];
	size_t count;
};

static void add_word(struct command *command, const char *word)
{
	command->words[command->count++] = word;
}

static int make_command(struct command *command)
{
	const char *supervisor = executable ?: helper_find("b4ns-supervisor");

	if (!supervisor)
		return log_failure(-ENOENT, "there is no b4ns-supervisor beside this program "
					    "(give --b4nn-executable=PATH)");
	add_word(command, supervisor);
	/* supervisor.conf is meant for a supervisor that many containers share. */
	add_word(command, "--default-config=false");
	if (log_max_priority() == LOG_DEBUG)
		add_word(command, "--debug");
	for (const struct flag *flag = shortcut_flags; flag->name; flag++) {
		const char *value = chosen_value(flag);
		char *word;

		if (!value)
			continue;
		if (asprintf(&word, "--%s=%s", flag->name, value) < 0)
			return log_failure(-ENOMEM, "cannot start: %m");
		add_word(command, word);
	}
	return 0;
}

/*
 * Has a supervisor check the shortcut flags, so that a mistake shows now and not at the first
 * container. It logs what is wrong. Returns its exit status, or EXIT_FAILURE.
 */
static int try_command(struct command command)
{
	const struct child_stdio stdio = {
		.input = CHILD_INHERIT,
		.output = CHILD_DEV_NULL,
		.error = CHILD_INHERIT,
	};

	add_word(&command, "--socket=/unused");
	add_word(&command, "--print-profile");

	int status = child_wait(child_spawn(command.words, stdio, 0));

	if (status < 0) {
		log_failure(status, "cannot run %s: %m (check --b4nn-executable)",
			    command.words[0]);
		return EXIT_FAILURE;
	}
	if (status != 0)
		log_error("cannot start: %s fails with these flags", command.words[0]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static int poll_timeout(int64_t wake_at)
{
	if (wake_at == INT64_MAX)
		return -1;

	int64_t left = wake_at - now_ms();

	return (int)MAX(left, 0);
}

/* One round of the loop. api is NULL during shutdown. Returns false if a signal says to stop. */
static bool run_once(struct children *children, int signals, struct api *api)
{
	struct pollfd fds[1 + CHILDREN_MAX + API_FDS] = { { .fd = signals, .events = POLLIN } };
	struct pollfd *child_fds = fds + 1;
	struct pollfd *api_fds = child_fds + children->count;
	size_t count = 1 + children->count;
	int64_t wake_at = children_prepare_poll(children, child_fds);
	struct signalfd_siginfo info = { 0 };

	if (api) {
		int64_t api_wake_at = api_prepare_poll(api, api_fds);

		wake_at = MIN(wake_at, api_wake_at);
		count += API_FDS;
	}
	poll(fds, count, poll_timeout(wake_at));

	children_dispatch(children, child_fds);
	if (read(signals, &info, sizeof(info)) > 0 && info.ssi_signo == SIGCHLD)
		children_reap(children);
	if (api)
		api_dispatch(api, api_fds);
	return info.ssi_signo != SIGTERM && info.ssi_signo != SIGINT;
}

/*
 * Supervisors inherit all of this but the dumpable flag, so the daemon has no allowlist. As uid 0
 * it can drop capabilities: exec restores those still permitted, which are all that a worker needs.
 * Another user's supervisor may get CAP_NET_BIND_SERVICE from the ambient set or from its file, and
 * would lose that to dropped capabilities or no_new_privs.
 */
static int give_up_privileges(void)
{
	if (geteuid() == 0)
		return privileges_drop();
	return or_errno(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
}

static int serve(struct listen_socket *listener, struct children *children, int signals)
{
	struct api api;
	int r = pid_path ? pid_file_write(pid_path) : 0;

	if (r < 0)
		return r;
	r = give_up_privileges();
	if (r < 0)
		return log_failure(r, "cannot drop privileges: %m");
	log_notice("listening on %s", listener->address.sun_path);
	r = api_start(&api, take_fd(&listener->sock), children);
	if (r < 0)
		return r;
	while (run_once(children, signals, &api))
		;

	children_stop_all(children); /* first, since no request may be left suspended */
	api_stop(&api);
	while (children->count)
		run_once(children, signals, NULL);
	return 0;
}

static int listen_and_serve(struct listen_socket *listener, const struct command *command,
			    int signals)
{
	struct children children = { .command = command->words };

	if (pipe2(children.exit_pipe, O_CLOEXEC) < 0)
		return log_failure(-errno, "cannot make a pipe: %m");

	int r = listen_socket_open(listener);

	if (r < 0)
		return r;
	r = serve(listener, &children, signals);
	if (pid_path)
		pid_file_remove(pid_path, getpid());
	close_fd(&listener->sock);
	if (!listener->inherited)
		listen_socket_remove_stale(listener->address.sun_path);
	return r;
}

int main(int argc, char **argv)
{
	static struct command command;
	char **operands = flags_parse(&program, argv, NULL);
	struct listen_socket listener;

	(void)argc;
	if (*operands)
		flags_usage_error(&program, "unexpected argument '%s'", *operands);
	if (listen_socket_locate(&listener, socket_path, "bypass4netnsd.sock") < 0)
		return EXIT_USAGE;
	umask(077); /* whoever can connect can write files as this user */
	descriptors_raise_limit();
	log_never_block();
	if (descriptors_fill_standard() < 0)
		return EXIT_FAILURE;
	if (log_path && log_open_file(log_path) < 0)
		return EXIT_FAILURE;

	cleanup_close int signals = service_catch_signals();

	if (signals < 0 || make_command(&command) < 0)
		return EXIT_FAILURE;

	int status = try_command(command);

	if (status != EXIT_SUCCESS)
		return status;
	return listen_and_serve(&listener, &command, signals) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
