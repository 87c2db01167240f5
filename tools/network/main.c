/* SPDX-License-Identifier: MIT */
/* b4ns-network: surveys a container's network, puts up its firewall, and ends. See survey.h. */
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

/* How often a dump may be found to have changed while it was read. */
#define ATTEMPTS 8

static const struct program program = {
	.name = SURVEY_PROGRAM,
	.usage = "[FLAGS] [CONTAINER]\n"
		 "Examine a container's network, and keep its egress rules in a firewall there. A\n"
		 "b4ns worker starts it, with a socket as standard input. CONTAINER is a name for\n"
		 "the log.\n",
	.examples = "  b4ns-network --debug web <&3\n",
};

extern const struct sock_fprog network_allowlist; /* from network.syscalls */

struct job {
	struct survey_request request;
	int netns;
	struct firewall firewall;
	struct survey survey;
	int fds[SURVEY_FDS];
};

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

static int read_host(struct job *job)
{
	if (!firewall_needs_host(&job->firewall))
		return 0;

	int events = job->fds[SURVEY_HOST_EVENTS] =
		netlink_open(NETLINK_ROUTE, RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE);
	int r = events < 0 ? events : -EINTR;

	for (int attempt = 0; r == -EINTR && attempt < ATTEMPTS; attempt++) {
		cleanup_close int netlink = netlink_open(NETLINK_ROUTE, 0);

		job->firewall.host.count = 0;
		r = netlink < 0 ? netlink : links_read_local(netlink, &job->firewall.host);
	}
	return r;
}

/*
 * From outside the engine's user namespace, joins that: it owns the namespace of the bridges,
 * and is the container's own or its parent. The kernel shows no parent above our own.
 */
static int join_outermost_owner(int netns)
{
	cleanup_close int outermost = -1;
	cleanup_close int userns = or_errno(ioctl(netns, NS_GET_USERNS));

	if (userns < 0)
		return userns;
	for (int parent; (parent = ioctl(userns, NS_GET_PARENT)) >= 0; userns = parent) {
		close_fd(&outermost);
		outermost = userns;
	}
	return or_errno(setns(outermost, CLONE_NEWUSER));
}

/* A container's root may have every capability here, so only the dumpable flag keeps it from us. */
static int enter(int netns)
{
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return -errno;
	if (setns(netns, CLONE_NEWNET) < 0) {
		int r = join_outermost_owner(netns);

		if (r < 0)
			return r;
		if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || setns(netns, CLONE_NEWNET) < 0)
			return -errno;
	}
	return privileges_keep(CAPABILITIES, 0);
}

static int examine(struct job *job, struct forwarders *forwarders)
{
	int r = -EINTR;

	for (int attempt = 0; r == -EINTR && attempt < ATTEMPTS; attempt++) {
		for (int i = 0; i < SURVEY_FDS; i++)
			if (i != SURVEY_HOST_EVENTS)
				close_fd(&job->fds[i]);
		memset(&job->survey, 0, sizeof(job->survey));
		r = examine_network(&job->survey, job->fds, job->netns, forwarders);
	}
	return r;
}

/* Each attempt has its own socket, since the kernel allows one dump at a time on each. */
static int update_firewall(struct job *job)
{
	int r = -EINTR;

	for (int attempt = 0; r == -EINTR && attempt < ATTEMPTS; attempt++) {
		cleanup_close int netlink = netlink_open(NETLINK_NETFILTER, 0);

		r = netlink < 0 ? netlink : firewall_update(netlink, &job->firewall, &job->survey);
	}
	return r;
}

/* A kernel without nf_tables has nobody's tables. Any other failure counts as one found. */
static void follow_firewalls(struct job *job)
{
	cleanup_close int netlink = netlink_open(NETLINK_NETFILTER, 0);

	job->fds[SURVEY_NFTABLES_EVENTS] =
		netlink_open(NETLINK_NETFILTER, NETLINK_GROUP(NFNLGRP_NFTABLES));

	int r = netlink < 0 ? netlink : firewall_find_others(netlink, &job->survey);

	job->survey.has_firewall |= r < 0 && r != -EPROTONOSUPPORT && r != -EINVAL;
}

static int work(struct job *job, int rules, struct b4ns_error *error)
{
	__attribute__((cleanup(forwarders_free))) struct forwarders forwarders = { 0 };
	bool leaving = job->request.leaving;
	int r = map_rules(&job->firewall, rules) ?: read_host(job);

	if (r == 0 && !leaving)
		r = forwarders_find(&forwarders, job->request.container);
	if (r < 0)
		return describe_failure(error, r, "cannot examine the host's network: %m");
	job->firewall.raw_sockets = process_can_have(job->request.container, CAP_NET_RAW) != 0;
	r = enter(job->netns);
	if (r < 0)
		return describe_failure(error, r, "cannot enter its network namespace: %m");
	if (leaving) {
		r = update_firewall(job);
		return r < 0 ? describe_failure(error, r, "cannot remove it: %m") : 0;
	}
	r = examine(job, &forwarders);
	if (r < 0)
		return describe_failure(error, r, "cannot examine its network: %m");
	examine_overlaps(&job->survey, &job->firewall.host);
	r = job->request.has_table ? update_firewall(job) : 0;
	if (r < 0)
		describe_failure(
			&job->survey.firewall_error, r,
			"--allow and --deny would not hold on its network, as their firewall "
			"cannot be put up: %m (the kernel needs nf_tables and nft_ct)");
	/* Only now, or our own change would be an event. */
	follow_firewalls(job);
	return 0;
}

static int answer(struct job *job)
{
	int fds[SURVEY_FDS];
	size_t count = 0;

	for (int i = 0; i < SURVEY_FDS && !job->survey.error.message[0]; i++) {
		if (job->fds[i] >= 0) {
			job->survey.fds |= 1U << i;
			fds[count++] = job->fds[i];
		}
	}
	return fdpass_send(STDIN_FILENO, &job->survey, sizeof(job->survey), fds, count);
}

int main(int argc, char **argv)
{
	static struct job job = { .firewall.request = &job.request };
	struct b4ns_error error;
	int fds[2];
	size_t count = ARRAY_SIZE(fds);

	(void)argc;
	log_set_container(*flags_parse(&program, argv, NULL));
	log_never_block();
	if (fdpass_receive(STDIN_FILENO, &job.request, sizeof(job.request), fds, &count,
			   MSG_DONTWAIT) != sizeof(job.request) ||
	    count != ARRAY_SIZE(fds))
		flags_usage_error(&program, "standard input has no request of a worker");
	job.netns = fds[0];
	for (int i = 0; i < SURVEY_FDS; i++)
		job.fds[i] = -1;

	int r = allowlist_enter(&network_allowlist);

	if (r < 0)
		describe_failure(&error, r, "cannot confine " SURVEY_PROGRAM ": %m");
	else
		r = work(&job, fds[1], &error);
	if (r < 0)
		job.survey.error = error;
	return answer(&job) < 0 || r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
