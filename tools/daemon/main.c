/* SPDX-License-Identifier: MIT */
/* b4nsd: flags, start-up, the loop and shutdown. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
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

/* NULL where the operator left the default. */
static const char *chosen_value(const struct flag *flag)
{
	if (flag->kind == FLAG_TEXT)
		return *(const char **)flag->target;
	if (flag->target == &shortcut_options.tracer)
		return shortcut_options.tracer ? NULL : "false";
	return *(bool *)flag->target ? "true" : NULL;
}

/* Returns the number of words, which last as long as the process. */
static int make_command(const char **words)
{
	int count = 0;

	words[count++] = executable ?: helper_find("b4ns-supervisor");
	if (!words[0])
		return log_failure(-ENOENT, "there is no b4ns-supervisor beside this program "
					    "(give --b4nn-executable=PATH)");
	/* That file is for the one supervisor that many containers share. */
	words[count++] = "--default-config=false";
	if (log_max_priority() == LOG_DEBUG)
		words[count++] = "--debug";
	for (const struct flag *flag = shortcut_flags; flag->name; flag++) {
		const char *value = chosen_value(flag);

		if (value && asprintf((char **)&words[count++], "--%s=%s", flag->name, value) < 0)
			return log_failure(-ENOMEM, "cannot start: %m");
	}
	return count;
}

/*
 * The supervisor judges the mode flags, and logs what is wrong: now, and not
 * at the first container. Returns its exit status.
 */
static int try_command(const char **words, int count)
{
	posix_spawn_file_actions_t actions;
	int status;
	pid_t pid;

	words[count] = "--socket=/unused";
	words[count + 1] = "--print-profile";
	posix_spawn_file_actions_init(&actions);

	int r = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

	if (r == 0)
		r = posix_spawn(&pid, words[0], &actions, NULL, (char **)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	words[count] = NULL;
	if (r != 0 || waitpid(pid, &status, 0) < 0)
		return log_failure(r ? -r : -errno, "cannot run %s: %m (check --b4nn-executable)",
				   words[0]);
	if (status != 0)
		log_error("cannot start: %s fails with these flags", words[0]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* One turn of the loop, with requests unless api is NULL. Returns whether a signal said to stop. */
static bool turn(struct children *children, int signals, struct api *api)
{
	struct pollfd fds[1 + CHILDREN_MAX + API_FDS] = { { signals, POLLIN } };
	struct pollfd *api_fds = fds + 1 + children->count;
	struct signalfd_siginfo info = { 0 };
	int64_t wake = children_prepare_poll(children, fds + 1);
	int64_t api_wake = api ? api_prepare_poll(api, api_fds) : INT64_MAX;

	wake = MIN(wake, api_wake);

	int64_t left = wake - now_ms();

	poll(fds, 1 + children->count + (api ? API_FDS : 0),
	     wake == INT64_MAX ? -1 : (int)MAX(left, 0));
	children_attend(children, fds + 1);
	if (read(signals, &info, sizeof(info)) > 0 && info.ssi_signo == SIGCHLD)
		children_reap(children);
	if (api)
		api_attend(api, api_fds);
	return info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT;
}

static int serve(struct children *children, int signals, int sock)
{
	struct api api;
	int r = api_start(&api, sock, children);

	if (r < 0)
		return r;
	while (!turn(children, signals, &api))
		;
	children_stop_all(children); /* first, since no request may be left suspended */
	api_stop(&api);
	while (children->count)
		turn(children, signals, NULL);
	return 0;
}

/*
 * Supervisors inherit all but the dumpable flag, so there is no allowlist. For
 * uid 0 an exec restores what is still permitted, which is all that a worker needs.
 * Another user's supervisor may get CAP_NET_BIND_SERVICE from the ambient set or
 * from its file, and would lose it to dropped capabilities or no_new_privs.
 */
static int give_up_privileges(void)
{
	int r = geteuid() == 0 ? privileges_drop() : or_errno(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));

	return r < 0 ? log_failure(r, "cannot drop privileges: %m") : 0;
}

static int listen_and_serve(struct listen_socket *listener, struct children *children, int signals)
{
	if (pipe2(children->lifeline, O_CLOEXEC) < 0)
		return log_failure(-errno, "cannot make a pipe: %m");

	int r = listen_socket_open(listener);

	if (r < 0)
		return r;
	if (pid_path)
		r = pid_file_write(pid_path);
	if (r == 0)
		r = give_up_privileges();
	if (r == 0) {
		log_notice("listening on %s", listener->address.sun_path);
		r = serve(children, signals, take_fd(&listener->sock));
	}
	if (pid_path)
		pid_file_remove(pid_path, getpid());
	close_fd(&listener->sock);
	if (!listener->inherited)
		listen_socket_remove_stale(listener->address.sun_path);
	return r;
}

int main(int argc, char **argv)
{
	static const char *command[ARRAY_SIZE(shortcut_flags) + 5];
	static struct children children = { command };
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
	if (descriptors_fill_standard() < 0 || (log_path && log_open_file(log_path) < 0))
		return EXIT_FAILURE;

	cleanup_close int signals = service_catch_signals();
	int r = signals < 0 ? signals : make_command(command);

	if (r > 0)
		r = try_command(command, r);
	if (r == 0)
		r = listen_and_serve(&listener, &children, signals);
	return r < 0 ? EXIT_FAILURE : r;
}
