/* SPDX-License-Identifier: MIT */
/* b4ns-supervisor: flags, start-up and shutdown. */
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "cli/flags.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "cli/service.h"
#include "cli/settings.h"
#include "cli/shortcut_flags.h"
#include "containers.h"
#include "events/recording.h"
#include "profile.h"
#include "supervisor.h"

#define CONFIG_FILE "b4ns/supervisor.conf"

static const char *socket_path, *profile_base, *pid_path, *log_path, *events_path;
static int ready_fd = -1, exit_fd = -1, idle_fd = -1;
static bool reads_default_config = true;

static const struct flag flags[] = {
	{ "socket", 0, FLAG_TEXT, &socket_path, "PATH",
	  "where to listen (default:\n$XDG_RUNTIME_DIR/b4ns/supervisor.sock)" },
	{ "print-profile", 0, FLAG_OPTIONAL, &profile_base, "BASE",
	  "print the OCI linux.seccomp object and exit;\nwith BASE, merged into that profile" },
	{ "default-config", 0, FLAG_BOOL, &reads_default_config, NULL,
	  "read $XDG_CONFIG_HOME/" CONFIG_FILE "\nbefore the flags (default: true)" },
	{ "ready-fd", 0, FLAG_FD, &ready_fd, "FD",
	  "once listening, write the byte 1 and close FD" },
	{ "exit-fd", 0, FLAG_FD, &exit_fd, "FD", "exit when FD reaches end of file" },
	{ "idle-fd", 0, FLAG_FD, &idle_fd, "FD",
	  "when the last container ends, free the published\nports and write the byte 2 to FD" },
	{ "pid-file", 0, FLAG_TEXT, &pid_path, "PATH", "keep the process id in PATH" },
	{ "log-file", 0, FLAG_TEXT, &log_path, "PATH", "also append the log to PATH" },
	{ "events", 0, FLAG_TEXT, &events_path, "FILE",
	  "append each decision to FILE, as a line of JSON" },
	{ "com-socket", 0, FLAG_TEXT, NULL, "PATH", "ignored; bypass4netnsd passes it" },
	{ 0 },
};

static char *default_config(void);

static const struct program program = {
	.name = "b4ns-supervisor",
	.usage = "[FLAGS]\n"
		 "Give the containers of an OCI runtime sockets of the host, as the seccomp\n"
		 "listener that their profile names.\n",
	.examples =
		"  b4ns-supervisor --print-profile=/usr/share/containers/seccomp.json >b4ns.json\n"
		"  b4ns-supervisor -p 8080:80 &\n"
		"  podman run --security-opt seccomp=b4ns.json nginx\n",
	.flags = flags,
	.more_flags = shortcut_flags,
	.serves = true,
	.default_config = default_config,
};

static const char *home_directory(void)
{
	const char *home = getenv("HOME");

	if (home && *home == '/')
		return home;

	const struct passwd *user = getpwuid(geteuid());

	if (!user || *user->pw_dir != '/')
		flags_usage_error(&program, "cannot find ~/.config/" CONFIG_FILE
					    ": set HOME, or give --default-config=false");
	return user->pw_dir;
}

static char *default_config(void)
{
	const char *base = getenv("XDG_CONFIG_HOME");
	char *path;
	int r;

	if (!reads_default_config)
		return NULL;
	/* The XDG specification says to ignore a relative path. */
	if (base && *base == '/')
		r = asprintf(&path, "%s/" CONFIG_FILE, base);
	else
		r = asprintf(&path, "%s/.config/" CONFIG_FILE, home_directory());
	if (r < 0) {
		log_failure(-ENOMEM, "cannot start: %m");
		exit(EXIT_FAILURE);
	}
	return path;
}

static const char *default_socket(void)
{
	if (strcmp(program_invocation_short_name, "bypass4netns") == 0)
		return "bypass4netns.sock";
	return "b4ns/supervisor.sock";
}

/* Exits on bad usage. */
static void parse_command_line(struct supervisor *supervisor, char **argv)
{
	char **operands = flags_parse(&program, argv, supervisor->policy);

	if (*operands)
		flags_usage_error(&program, "unexpected argument '%s'%s", *operands,
				  profile_base ? ": a base is given as --print-profile=BASE" : "");
	flags_check_policy(&program, supervisor->policy);
	if (ready_fd >= 0 && ready_fd == exit_fd)
		flags_usage_error(&program, "--ready-fd is closed early, so --exit-fd must differ");
	if (shortcut_options.nodes && !shortcut_options.etcd_address)
		flags_usage_error(&program, "--multinode needs --multinode-etcd-address");
	if (shortcut_options.nodes && !shortcut_options.host_address)
		flags_usage_error(&program, "--multinode needs --multinode-host-address");
	if (listen_socket_locate(&supervisor->listener, socket_path, default_socket()) < 0)
		exit(EXIT_USAGE);
	supervisor->scope = (struct shortcut_scope){
		.local = shortcut_options.neighbours,
		.remote = shortcut_options.nodes,
		.probe_firewall = shortcut_options.tracer,
	};
}

/* Sets close-on-exec. A descriptor below 3 is moved up, since closing it would leave a gap. */
static void make_private(int *fd)
{
	int given = *fd;

	if (given > STDERR_FILENO) {
		fcntl(given, F_SETFD, FD_CLOEXEC);
	} else if (given >= 0) {
		*fd = fcntl(given, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		descriptors_silence(given);
	}
}

static void take_flag_descriptors(struct supervisor *supervisor)
{
	/* --idle-fd is copied, because it may name the same descriptor as another flag, or 2. */
	supervisor->idle_fd = fcntl(idle_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (idle_fd > STDERR_FILENO && idle_fd != ready_fd && idle_fd != exit_fd)
		close_fd(&idle_fd);
	make_private(&ready_fd);
	make_private(&exit_fd);
	supervisor->exit_fd = exit_fd;
}

static int set_up_descriptors(struct supervisor *supervisor)
{
	int log_fd = -1;

	if (log_path) {
		log_fd = log_open_file(log_path);
		if (log_fd < 0)
			return log_fd;
	}

	const struct recording_options options = { .events = events_path,
						   .summary = -1,
						   .keeps_stderr = true };
	struct b4ns_error error;
	int r = recording_start(&options, &error);

	if (r < 0)
		return log_failure(r, "%s", error.message);

	/* Workers outlive the supervisor, so they must not inherit what its parent left open. */
	const int keep[] = { log_fd,	   ready_fd, exit_fd, idle_fd, supervisor->listener.sock,
			     RECORDING_FDS };

	descriptors_close_others(keep, ARRAY_SIZE(keep));
	descriptors_raise_limit();
	take_flag_descriptors(supervisor);
	helpers_hold();
	return 0;
}

/* Finds at start-up what would otherwise fail every container, and binds the host ports. */
static int check_host(struct supervisor *supervisor, struct b4ns_error *error)
{
	int r = b4ns_check_kernel(error);

	if (r < 0)
		return r;
	r = peering_check(&supervisor->scope, error);
	if (r < 0)
		return r;
	containers_adopt(supervisor);
	return supervisor_reserve_ports(supervisor, supervisor->policy, error);
}

static int announce_ready(const struct supervisor *supervisor)
{
	log_debug("listening on %s", supervisor->listener.address.sun_path);
	if (ready_fd < 0)
		return 0;
	if (write(ready_fd, "\1", 1) < 0)
		return log_failure(-errno, "cannot write to --ready-fd: %m");
	close_fd(&ready_fd);
	return 0;
}

/*
 * This comes after listen_socket_open, so that a second supervisor leaves the first's pid file
 * alone.
 */
static int start_and_run(struct supervisor *supervisor)
{
	int r;

	supervisor->signals = service_catch_signals();
	if (supervisor->signals < 0)
		return supervisor->signals;
	if (supervisor->scope.remote) {
		r = etcd_helper_start(&supervisor->etcd);
		if (r < 0)
			return r;
	}
	if (pid_path) {
		r = pid_file_write(pid_path);
		if (r < 0)
			return r;
	}
	r = announce_ready(supervisor);
	if (r == 0)
		r = supervisor_run(supervisor);
	if (pid_path)
		pid_file_remove(pid_path, getpid());
	return r;
}

static int supervise(struct supervisor *supervisor)
{
	struct b4ns_error error;

	umask(077);
	log_never_block();

	int r = set_up_descriptors(supervisor);

	if (r < 0)
		return r;
	r = check_host(supervisor, &error);
	if (r < 0)
		return log_failure(r, "%s", error.message);
	r = listen_socket_open(&supervisor->listener);
	if (r < 0)
		return r;
	r = start_and_run(supervisor);
	if (listen_socket_owns_path(&supervisor->listener))
		unlink(supervisor->listener.address.sun_path);
	supervisor_release(supervisor);
	return r;
}

int main(int argc, char **argv)
{
	/* Static, so that what it holds stays reachable on every path to exit. */
	static struct supervisor supervisor;

	supervisor = (struct supervisor){
		.etcd.exit_fd = -1, .signals = -1, .exit_fd = -1, .idle_fd = -1
	};

	int r = settings_new_policy(&supervisor.policy);

	(void)argc;
	if (r < 0) {
		log_failure(r, "cannot start: %m");
		return EXIT_FAILURE;
	}
	parse_command_line(&supervisor, argv);
	r = descriptors_fill_standard();
	if (r < 0) {
		log_failure(r, "cannot open a descriptor: %m");
		return EXIT_FAILURE;
	}
	if (supervisor.scope.remote) {
		r = etcd_helper_check(&supervisor.etcd);
		if (r < 0)
			return r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
	}
	if (profile_base)
		r = profile_print(supervisor.policy, &supervisor.scope,
				  supervisor.listener.address.sun_path, profile_base);
	else
		r = supervise(&supervisor);
	b4ns_policy_free(supervisor.policy);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
