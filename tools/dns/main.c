/* SPDX-License-Identifier: MIT */
/* b4ns-dns: enters a container's network, opens the relay's sockets, and ends. See dns_protocol.h. */
#include <poll.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/fdpass.h"
#include "base/join.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "dns/dns_protocol.h"
#include "dns/network.h"
#include "dns/relay.h"

#define POD_NAME "\0" DNS_PROGRAM
#define JOIN_ATTEMPTS 400
#define JOIN_PAUSE_MS 5
#define CAPABILITIES                                                                               \
	(CAPABILITY(NET_ADMIN) | CAPABILITY(NET_BIND_SERVICE) | CAPABILITY(DAC_OVERRIDE))

static const struct program program = {
	.name = DNS_PROGRAM,
	.usage = "[FLAGS] [CONTAINER]\n"
		 "Open the DNS relay's sockets in a container that has no network. A b4ns worker\n"
		 "starts it, with a socket as standard input. CONTAINER is a name for the log.\n",
	.examples = "  b4ns-dns --debug web <&3\n",
};

extern const struct sock_fprog dns_allowlist; /* from dns.syscalls */

static bool is_own_namespace(int netns)
{
	struct stat its, ours;

	return fstat(netns, &its) < 0 || stat("/proc/self/ns/net", &ours) < 0 ||
	       its.st_ino == ours.st_ino;
}

/* Takes the pod's name or connects to it. Its holder listens once the relay's sockets are open. */
static int join_pod(bool *first)
{
	const struct sockaddr_un name = { AF_UNIX, POD_NAME };
	const socklen_t length = offsetof(struct sockaddr_un, sun_path) + sizeof(POD_NAME) - 1;
	cleanup_close int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	for (int i = 0; sock >= 0 && i < JOIN_ATTEMPTS; i++) {
		*first = bind(sock, (const struct sockaddr *)&name, length) == 0;
		if (*first || connect(sock, (const struct sockaddr *)&name, length) == 0)
			return take_fd(&sock);
		poll(NULL, 0, JOIN_PAUSE_MS);
	}
	return -errno;
}

static int serve(char request, int netns, int root, struct b4ns_error *error)
{
	struct dns_answer answer = { .first = true };
	struct families families;
	int fds[1 + RELAY_SOCKETS_MAX];
	size_t count = 0;

	if (is_own_namespace(netns))
		return 0;

	int r = network_families(&families, error);

	if (r < 0)
		return r;
	r = join_network(netns) ?: privileges_keep(CAPABILITIES, 0);
	if (r >= 0)
		r = network_is_loopback_alone();
	if (r <= 0)
		return r ? describe_failure(error, r, "cannot enter its network namespace: %m") : 0;
	resolvers_read_under(&answer.containers, root);
	if (request != DNS_FOLLOW)
		r = fds[count++] = join_pod(&answer.first);
	if (r >= 0 && answer.first) {
		count += network_listen(&answer.containers, fds + count);
		r = network_add_placeholders(families);
		if (r < 0)
			log_failure(
				r,
				"lookups with AI_ADDRCONFIG may fail: cannot add an address: %m");
		r = request == DNS_FOLLOW ? 0 : or_errno(listen(fds[0], SOMAXCONN));
	}
	if (r >= 0)
		r = fdpass_send(STDIN_FILENO, &answer, sizeof(answer), fds, count);
	return r < 0 ? describe_failure(error, r, "cannot share the relay of its network: %m") : 0;
}

int main(int argc, char **argv)
{
	struct b4ns_error error;
	int fds[2] = { -1, -1 };
	size_t count = ARRAY_SIZE(fds);
	char request;

	(void)argc;
	log_set_container(*flags_parse(&program, argv, NULL));
	log_never_block();
	if (fdpass_receive(STDIN_FILENO, &request, 1, fds, &count, MSG_DONTWAIT) != 1 || !count)
		flags_usage_error(&program, "standard input has no request of a worker");
	if (allowlist_enter(&dns_allowlist) < 0)
		describe_failure(&error, -errno, "cannot confine " DNS_PROGRAM ": %m");
	else if (serve(request, fds[0], fds[1], &error) >= 0)
		return EXIT_SUCCESS;
	log_warning("names may not resolve: %s", error.message);
	return EXIT_FAILURE;
}
