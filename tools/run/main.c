/* SPDX-License-Identifier: MIT */
/* The launcher. All that it opens is close-on-exec, and it changes nothing that exec keeps. */
#include <string.h>

#include "base/cleanup.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/namespaces.h"
#include "cli/settings.h"
#include "run.h"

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

static int enter_container(struct b4ns_error *error)
{
	/* Without the relay, no placeholder route: a query then fails at once, and is not lost. */
	struct families families = { 0 };
	int r = flag_dns ? network_families(&families, error) : 0;

	if (r < 0)
		return r;
	r = namespaces_create(error);
	if (r < 0)
		return r;
	r = network_configure(families, error);
	if (r < 0)
		return r;
	r = namespaces_allow_low_ports();
	if (r < 0)
		log_warning("ports below 1024 stay privileged: cannot write to /proc/sys/net: %s",
			    strerror(-r));
	return 0;
}

static unsigned choose_traps(const struct b4ns_policy *policy)
{
	unsigned traps =
		B4NS_TRAP_CORE | B4NS_TRAP_DUP | B4NS_TRAP_KILLABLE | b4ns_policy_traps(policy);

	/* A reload may bring egress rules, and the filter cannot change then. */
	if (b4ns_policy_restricts(policy) || settings_have_file())
		traps |= B4NS_TRAP_SOCKET;
	return traps;
}

/* Make no trapped call between installing the filter and the worker's answer: it would hang. */
static int hand_over(int channel, const struct b4ns_policy *policy, struct b4ns_error *error)
{
	int sockets[RELAY_SOCKETS_MAX];
	size_t count = flag_dns ? network_listen_as_host(sockets) : 0;
	unsigned traps = choose_traps(policy);
	int notify = b4ns_filter_install(&traps, error);

	if (notify < 0)
		return notify;

	int r = fdpass_send(channel, &traps, sizeof(traps), &notify, 1);

	if (r < 0)
		return error_set(error, r, "cannot reach the worker: %m");
	r = fdpass_send(channel, "", 1, sockets, count);
	if (r < 0)
		return error_set(error, r, "cannot reach the worker: %m");

	struct start_result result;

	if (read(channel, &result, sizeof(result)) != sizeof(result))
		return error_set(error, -EPIPE, "the worker died while starting");
	*error = result.error;
	return result.code;
}

static int confine(struct b4ns_policy *policy, char **command, struct b4ns_error *error)
{
	int r = descriptors_fill_standard();

	if (r < 0)
		return error_set(error, r, "cannot open a descriptor: %m");
	r = b4ns_check_kernel(error);
	if (r < 0)
		return r;

	cleanup_close int channel = serve_start(policy, command, error);

	if (channel < 0)
		return channel;
	r = enter_container(error);
	if (r < 0)
		return r;
	r = hand_over(channel, policy, error);
	if (r < 0)
		return r;
	return limits_try_call(error);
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
