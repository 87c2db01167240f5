/* SPDX-License-Identifier: MIT */
/*
 * b4ns-run starts a server in the host's namespaces, moves itself into new ones, and becomes the
 * command. Nothing stands between the command and its parent, so the terminal, signals and the exit
 * status need no forwarding. All that it opens is close-on-exec, and it changes nothing that exec
 * keeps. Only if there is something to report at the end does it fork first: see parent.h.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "cli/namespaces.h"
#include "cli/server_options.h"
#include "cli/settings.h"
#include "events/output.h"
#include "parent.h"
#include "rlimits.h"
#include "ssh_config.h"

/* The exit codes of env(1). */
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static const char *log_path;
static bool prints_summary = true;

static const struct flag flags[] = {
	{ "log-file", 0, FLAG_TEXT, &log_path, "FILE", "also append the log to FILE" },
	{ "summary", 0, FLAG_BOOL, &prints_summary, NULL,
	  "at the end, list what was refused (default: true)" },
	{ 0 },
};

static struct parent_link parent = { .server = -1, .own = -1 };

static const struct program program = {
	.name = "b4ns-run",
	.usage = "[FLAGS] [--] COMMAND [ARG...]\n"
		 "Run COMMAND in a network namespace of its own, with TCP at the host's speed\n"
		 "and the host's loopback out of reach.\n",
	.examples = "  b4ns-run -- curl https://example.org/\n"
		    "  b4ns-run -p 8080:80 -- python3 -m http.server 80\n"
		    "  b4ns-run -p 127.0.0.1:6379:6379 -- redis-server\n"
		    "  b4ns-run --verbose --allow 192.0.2.0/24:443 -- ./deploy\n"
		    "  b4ns-run --learn app.conf -- ./app && b4ns-run --config app.conf -- ./app\n",
	.flags = flags,
	.more_flags = recording_flags,
	.serves = true,
};

static int start_server(struct b4ns_server **server, struct b4ns_policy *policy, char **command,
			struct b4ns_error *error)
{
	char link[16];
	size_t words = 0;

	while (command[words])
		words++;

	cleanup_free const char **options =
		calloc(SERVER_OPTIONS_SIZE + 9 + words, sizeof(*options));

	if (!options)
		return error_set(error, -ENOMEM, "cannot start: %m");
	snprintf(link, sizeof(link), "%d", parent.server);

	const char **end = server_options(options);

	end = server_option(end, "--program", program.name);
	end = server_option(end, "--log-file", log_path);
	end = server_option(end, "--summary-fd", link);
	*end++ = prints_summary ? "--summary=true" : "--summary=false";
	*end++ = "--";
	memcpy(end, command, words * sizeof(*command));
	return b4ns_server_start(server, policy, NULL, options, error);
}

static int enter_container(const struct b4ns_server *server, struct b4ns_error *error)
{
	struct ssh_file *ssh_files = ssh_config_read();
	int r = namespaces_create(error);

	if (r == 0)
		ssh_config_cover(ssh_files);
	ssh_config_free(ssh_files);
	if (r < 0)
		return r;
	r = b4ns_server_enter(server, B4NS_NO_NEW_PRIVS, error);
	if (r < 0)
		return r;
	return limits_try_call(error);
}

/* As a shell's redirection does. The server would not wait, since nothing could interrupt it. */
static int await_reader(const char *path)
{
	struct stat st;

	if (!path || lstat(path, &st) < 0 || !S_ISFIFO(st.st_mode))
		return -1;
	return open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
}

static int open_log(struct b4ns_error *error)
{
	int fd = output_open(&(struct output_path){ .flag = "log-file", .path = log_path }, error);

	if (fd >= 0)
		log_set_file(fd);
	return fd;
}

static int confine(struct b4ns_policy *policy, char **command, struct b4ns_error *error)
{
	struct b4ns_server *server = NULL;
	int r = descriptors_fill_standard();

	if (r < 0)
		return error_set(error, r, "cannot open a descriptor: %m");
	if (flag_events || flag_learn || (prints_summary && b4ns_policy_restricts(policy)))
		r = parent_stay(&parent);
	if (r < 0)
		return error_set(error, r, "cannot start a process: %m");

	/* Until the server has opened them, or their readers would see the end. */
	cleanup_close __attribute__((unused)) int events_fifo = await_reader(flag_events);
	cleanup_close __attribute__((unused)) int learn_fifo = await_reader(flag_learn);
	cleanup_close __attribute__((unused)) int log_fifo = await_reader(log_path);

	r = log_path ? open_log(error) : 0;
	if (r < 0)
		return r;
	r = start_server(&server, policy, command, error);
	close_fd(&parent.server);
	if (r < 0)
		return r;
	r = enter_container(server, error);
	b4ns_server_free(server);
	return r;
}

int main(int argc, char **argv)
{
	struct b4ns_policy *policy;
	struct b4ns_error error;
	int r = settings_new_policy(&policy);

	(void)argc;
	limits_survive_file_size();
	if (r < 0) {
		log_failure(r, "cannot start: %m");
		return EXIT_OWN_FAILURE;
	}

	char **command = flags_parse(&program, argv, policy);

	if (!*command)
		flags_usage_error(&program, "no command to run");
	flags_check_policy(&program, policy);
	r = confine(policy, command, &error);
	b4ns_policy_free(policy);
	if (r < 0) {
		log_error("%s%s", error.message, limits_advice(r));
		parent_report_failure(&parent);
		return EXIT_OWN_FAILURE;
	}
	execvp(command[0], command);
	r = log_failure(-errno, "cannot run '%s': %m", command[0]);
	parent_report_failure(&parent);
	return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
