/* SPDX-License-Identifier: MIT */
/*
 * b4ns-run starts a server in the host's namespaces, moves itself into new ones, and becomes the
 * command. Nothing stands between the command and its parent, so the terminal, signals and the exit
 * status need no forwarding. All that it opens is close-on-exec, and it changes nothing that exec
 * keeps.
 */
#include <string.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "cli/namespaces.h"
#include "cli/server_options.h"
#include "cli/settings.h"
#include "rlimits.h"
#include "ssh_config.h"

/* The exit codes of env(1). */
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static const struct program program = {
	.name = "b4ns-run",
	.usage = "[FLAGS] [--] COMMAND [ARG...]\n"
		 "Run COMMAND in a network namespace of its own, with TCP at the host's speed\n"
		 "and the host's loopback out of reach.\n",
	.examples = "  b4ns-run -- curl https://example.org/\n"
		    "  b4ns-run -p 8080:80 -- python3 -m http.server 80\n"
		    "  b4ns-run -p 127.0.0.1:6379:6379 -- redis-server\n"
		    "  b4ns-run --verbose --allow 192.0.2.0/24:443 -- ./deploy\n",
	.serves = true,
};

static int start_server(struct b4ns_server **server, struct b4ns_policy *policy, char **command,
			struct b4ns_error *error)
{
	const char *const flags[] = { SERVER_OPTIONS, "--program", program.name, "--" };
	size_t words = 0;

	while (command[words])
		words++;

	cleanup_free const char **options = calloc(ARRAY_SIZE(flags) + words + 1, sizeof(*options));

	if (!options)
		return error_set(error, -ENOMEM, "cannot start: %m");
	memcpy(options, flags, sizeof(flags));
	memcpy(options + ARRAY_SIZE(flags), command, words * sizeof(*command));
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

static int confine(struct b4ns_policy *policy, char **command, struct b4ns_error *error)
{
	struct b4ns_server *server = NULL;
	int r = descriptors_fill_standard();

	if (r < 0)
		return error_set(error, r, "cannot open a descriptor: %m");
	r = start_server(&server, policy, command, error);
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
		return EXIT_OWN_FAILURE;
	}
	execvp(command[0], command);
	r = log_failure(-errno, "cannot run '%s': %m", command[0]);
	return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
