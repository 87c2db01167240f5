/* SPDX-License-Identifier: MIT */
/*
 * b4ns-network: inspects a container's network, updates its firewall, and exits. The protocol is in
 * engine/network_helper.h.
 */
#include <linux/netfilter/nfnetlink.h>
#include <linux/nsfs.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/netlink.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "engine/inspect.h"
#include "firewall.h"
#include "topology.h"

#define CAPABILITIES                                                                               \
	(CAPABILITY(SYS_ADMIN) | CAPABILITY(NET_ADMIN) | CAPABILITY(NET_RAW) |                     \
	 CAPABILITY(DAC_READ_SEARCH))

/* A netlink dump fails with EINTR if its table changes meanwhile, and is then tried again. */
#define ATTEMPTS 8

static const struct program program = {
	.name = NETWORK_PROGRAM,
	.is_helper = true,
	.usage = "[FLAGS] [CONTAINER]\n"
		 "Examine a container's network, and keep its egress rules in a firewall there. A\n"
		 "b4ns worker starts it, with a socket as standard input. CONTAINER is a name for\n"
		 "the log.\n",
	.examples = "  b4ns-network --debug web <&3\n",
};

extern const struct sock_fprog network_allowlist; /* from network.syscalls */

struct job {
	/* From the worker. */
	struct network_request request;
	int netns;
	int rules_file;

	struct firewall firewall;
	struct forwarders forwarders;

	/* For the worker. */
	struct network_info info;
	int fds[NETWORK_FDS];
};

/* Exits on bad usage. */
static void receive_request(struct job *job)
{
	int fds[2];
	size_t count = ARRAY_SIZE(fds);
	int length = fdpass_receive(STDIN_FILENO, &job->request, sizeof(job->request), fds, &count,
				    MSG_DONTWAIT);

	if (length != sizeof(job->request) || count != ARRAY_SIZE(fds))
		flags_usage_error(&program, "standard input has no request of a worker");
	job->netns = fds[0];
	job->rules_file = fds[1];
	job->firewall.request = &job->request;
	for (int i = 0; i < NETWORK_FDS; i++)
		job->fds[i] = -1;
}

/* ---- In the host's namespaces ---- */

static int map_rules(struct firewall *firewall, int file)
{
	struct stat st;

	if (fstat(file, &st) < 0)
		return -errno;
	firewall->rule_count = st.st_size / sizeof(*firewall->rules);
	if (!firewall->rule_count)
		return 0;
	firewall->rules = mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	return firewall->rules == MAP_FAILED ? -errno : 0;
}

static int read_host_addresses(struct job *job)
{
	/* Subscribe first, so that no change falls between the dump and the events. */
	int events = netlink_open(NETLINK_ROUTE, RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE);
	int r = -EINTR;

	if (events < 0)
		return events;
	job->fds[NETWORK_FD_HOST_EVENTS] = events;
	for (int attempt = 0; r == -EINTR && attempt < ATTEMPTS; attempt++) {
		cleanup_close int netlink = netlink_open(NETLINK_ROUTE, 0);

		if (netlink < 0)
			return netlink;
		job->firewall.host.count = 0;
		r = links_read_local(netlink, &job->firewall.host);
	}
	return r;
}

static int inspect_host(struct job *job)
{
	int r = map_rules(&job->firewall, job->rules_file);

	if (r < 0 || job->request.remove_only)
		return r;
	if (firewall_needs_host(&job->firewall)) {
		r = read_host_addresses(job);
		if (r < 0)
			return r;
	}
	/* If the bounding set cannot be read, assume that it has the capability. */
	job->firewall.raw_sockets = process_can_have(job->request.container, CAP_NET_RAW) != 0;
	return forwarders_find(&job->forwarders, job->request.container);
}

/*
 * Joins the engine's user namespace, which owns the network namespace of the bridges. It is the
 * owner of the container's network namespace or an ancestor of that, and a child of our own.
 */
static int join_engines_userns(int netns)
{
	cleanup_close int child = -1;
	cleanup_close int userns = ioctl(netns, NS_GET_USERNS);

	if (userns < 0)
		return -errno;
	/* NS_GET_PARENT fails at our own user namespace. */
	for (;;) {
		int parent = ioctl(userns, NS_GET_PARENT);

		if (parent < 0)
			return or_errno(setns(child, CLONE_NEWUSER));
		close_fd(&child);
		child = userns;
		userns = parent;
	}
}

/*
 * The container's root may have every capability where we are going, so only the dumpable flag
 * keeps it from tracing us. Joining a user namespace can reset that flag.
 */
static int enter_container(int netns)
{
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return -errno;
	/* This works at once if the worker is in the engine's user namespace already. */
	if (setns(netns, CLONE_NEWNET) < 0) {
		int r = join_engines_userns(netns);

		if (r < 0)
			return r;
		if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || setns(netns, CLONE_NEWNET) < 0)
			return -errno;
	}
	return privileges_keep(CAPABILITIES, 0);
}

/* ---- In the container's network namespace ---- */

static int discover_topology(struct job *job)
{
	int r = -EINTR;

	for (int attempt = 0; r == -EINTR && attempt < ATTEMPTS; attempt++) {
		for (int i = 0; i < NETWORK_FDS; i++)
			if (i != NETWORK_FD_HOST_EVENTS)
				close_fd(&job->fds[i]);
		memset(&job->info, 0, sizeof(job->info));
		r = topology_discover(&job->info, job->fds, job->netns, &job->forwarders);
	}
	return r;
}

/* Each attempt has its own socket, since the kernel allows one dump at a time on each. */
static int update_firewall(struct job *job)
{
	int r = -EINTR;

	for (int attempt = 0; r == -EINTR && attempt < ATTEMPTS; attempt++) {
		cleanup_close int netlink = netlink_open(NETLINK_NETFILTER, 0);

		if (netlink < 0)
			return netlink;
		r = firewall_update(netlink, &job->firewall, &job->info);
	}
	return r;
}

static void find_other_firewalls(struct job *job)
{
	cleanup_close int netlink = netlink_open(NETLINK_NETFILTER, 0);

	job->fds[NETWORK_FD_NFTABLES_EVENTS] =
		netlink_open(NETLINK_NETFILTER, NETLINK_GROUP(NFNLGRP_NFTABLES));

	int r = netlink < 0 ? netlink : firewall_find_others(netlink, &job->info);
	bool kernel_lacks_nftables = r == -EPROTONOSUPPORT || r == -EINVAL;

	/* In doubt there is one, which keeps the container's connections unswitched. */
	if (r < 0 && !kernel_lacks_nftables)
		job->info.has_firewall = true;
}

static int inspect_container(struct job *job, struct b4ns_error *error)
{
	int r = discover_topology(job);

	if (r < 0)
		return error_set(error, r, "cannot examine its network: %m");
	topology_resolve_overlaps(&job->info, &job->firewall.host);

	/* The worker decides what this failure means, which depends on the kind of network. */
	r = job->request.has_table ? update_firewall(job) : 0;
	if (r < 0)
		error_set(&job->info.firewall_error, r,
			  "the egress rules would not hold on its network, as their firewall "
			  "cannot be put up: %m (the kernel needs nf_tables and nft_ct)");
	/* This subscribes to nftables, so it comes last, or our own change would be an event. */
	find_other_firewalls(job);
	return 0;
}

static int run(struct job *job, struct b4ns_error *error)
{
	int r = allowlist_enter(&network_allowlist);

	if (r < 0)
		return error_set(error, r, "cannot confine " NETWORK_PROGRAM ": %m");
	r = inspect_host(job);
	if (r < 0)
		return error_set(error, r, "cannot examine the host's network: %m");
	r = enter_container(job->netns);
	if (r < 0)
		return error_set(error, r, "cannot enter its network namespace: %m");
	if (!job->request.remove_only)
		return inspect_container(job, error);

	r = update_firewall(job);
	if (r < 0)
		return error_set(error, r, "cannot remove it: %m");
	return 0;
}

static int send_answer(struct job *job)
{
	int fds[NETWORK_FDS];
	size_t count = 0;

	for (int i = 0; i < NETWORK_FDS; i++) {
		if (job->fds[i] < 0)
			continue;
		job->info.fd_mask |= 1U << i;
		fds[count++] = job->fds[i];
	}
	return fdpass_send(STDIN_FILENO, &job->info, sizeof(job->info), fds, count);
}

static void send_error(const struct b4ns_error *error)
{
	static struct network_info answer;

	answer.error = *error;
	fdpass_send(STDIN_FILENO, &answer, sizeof(answer), NULL, 0);
}

int main(int argc, char **argv)
{
	static struct job job;
	struct b4ns_error error;
	char **operands = flags_parse(&program, argv, NULL);

	(void)argc;
	log_set_container(operands[0]);
	log_never_block();
	receive_request(&job);

	int r = run(&job, &error);

	forwarders_free(&job.forwarders);
	if (r < 0) {
		send_error(&error);
		return EXIT_FAILURE;
	}
	return send_answer(&job) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
