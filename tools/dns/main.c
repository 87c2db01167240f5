/* SPDX-License-Identifier: MIT */
/*
 * b4ns-dns: enters a container's network namespace, opens the relay's sockets, and exits. See
 * src/dns/dns_protocol.h.
 */
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/join.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "dns/dns_protocol.h"
#include "dns/inside.h"
#include "interface/device.h"

static const struct program program = {
	.name = DNS_PROGRAM,
	.is_helper = true,
	.usage = "[FLAGS] [CONTAINER]\n"
		 "Open the DNS relay's sockets in a container that has no network. A b4ns worker\n"
		 "starts it, with a socket as standard input. CONTAINER is a name for the log.\n",
	.examples = "  b4ns-dns --debug web <&3\n",
};

extern const struct sock_fprog dns_allowlist; /* from dns.syscalls */

/* Also if that cannot be told: the host's own network must never be changed. */
static bool is_own_namespace(int netns)
{
	struct stat given, own;

	return fstat(netns, &given) < 0 || stat("/proc/self/ns/net", &own) < 0 ||
	       given.st_ino == own.st_ino;
}

/* Returns an rtnetlink socket of the namespace. */
static int enter(int netns)
{
	int r = join_network(netns);

	if (r < 0)
		return r;
	r = privileges_keep(DNS_CAPABILITIES, 0);
	return r < 0 ? r : netlink_open(NETLINK_ROUTE, 0);
}

static int serve(char request, int netns, int root, struct b4ns_error *error)
{
	struct families families;

	if (is_own_namespace(netns))
		return 0;

	int r = network_families(&families, error);

	if (r < 0)
		return r;

	cleanup_close int netlink = enter(netns);
	struct device_survey links;

	r = netlink < 0 ? netlink : device_survey(netlink, &links);
	if (r < 0)
		return error_set(error, r, "cannot enter its network namespace: %m");
	if (!links.has_loopback || links.has_network)
		return 0;
	r = links.index ? 0 : network_add_placeholders(netlink, families);
	if (r < 0)
		log_failure(r, "lookups with AI_ADDRCONFIG may fail: cannot add an address: %m");
	r = dns_answer_inside(STDIN_FILENO, request, root, netlink);
	return r < 0 ? error_set(error, r, "cannot share the relay of its network: %m") : 0;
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

	int r = allowlist_enter(&dns_allowlist);

	if (r < 0)
		error_set(&error, r, "cannot confine " DNS_PROGRAM ": %m");
	else
		r = serve(request, fds[0], fds[1], &error);
	if (r < 0) {
		log_warning("names may not resolve: %s", error.message);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
