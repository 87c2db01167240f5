/* SPDX-License-Identifier: MIT */
/* What a keeper does before its container exists. */
#include "reservation.h"

#include <poll.h>

#include "base/cleanup.h"
#include "base/fdpass.h"
#include "cli/settings.h"
#include "engine/admission.h"
#include "engine/inspect.h"
#include "worker/worker.h"

static int check_rules(const struct reservation *reservation, const struct b4ns_policy *policy,
		       struct b4ns_error *error)
{
	struct admission_request request = {
		.exemption = reservation->exemption[0] ? reservation->exemption : NULL,
		.has_network = !reservation->no_network,
		.traits.net_admin = reservation->net_admin,
		.traits.pod_infra = reservation->pod_infra,
	};

	admission_describe_rules(&request.traits, policy);
	netns_members_of_inode(&request.others, &request.traits, reservation->netns);
	if (request.others.any_pid)
		request.has_network = process_has_network(request.others.any_pid);
	return admission_check(&request, error);
}

static int reserve(const struct reservation *reservation, struct b4ns_policy *policy,
		   struct b4ns_error *error)
{
	int r = check_rules(reservation, policy, error);

	if (r < 0 || reservation->dry_run)
		return r;
	return worker_reserve_ports(policy, error);
}

/*
 * The firewall and the DNS relay must be there before the first datagram, so socket() is trapped
 * if there are rules, or a file that a reload could bring some from.
 */
static unsigned profile_traps(const struct b4ns_policy *policy, unsigned needed)
{
	unsigned traps = B4NS_TRAP_CORE | B4NS_TRAP_DUP | needed;
	struct b4ns_rule first;

	if (b4ns_policy_rule(policy, 0, &first) || settings_have_file())
		traps |= B4NS_TRAP_SOCKET;
	return traps;
}

void reservation_refuse(int sock, const struct b4ns_error *error)
{
	const struct reservation_answer answer = { .error = *error };

	fdpass_send(sock, &answer, sizeof(answer), NULL, 0);
}

int reservation_grant(const struct keeper_args *args, struct b4ns_policy *policy, unsigned traps,
		      struct b4ns_error *error)
{
	int r = reserve(args->reservation, policy, error);

	if (r < 0) {
		reservation_refuse(args->fd, error);
		return r;
	}

	const struct reservation_answer answer = { .traps = profile_traps(policy, traps) };

	/* If b4ns-oci has gone, reservation_await_handover will see its connection closed. */
	fdpass_send(args->fd, &answer, sizeof(answer), NULL, 0);
	return 0;
}

int reservation_await_handover(struct keeper_args *args, int channel, bool *reload)
{
	cleanup_close int sock = take_fd(&args->fd);
	struct pollfd fds[] = {
		{ .fd = channel, .events = POLLIN },
		{ .fd = sock, .events = POLLIN },
	};

	if (args->reservation->dry_run)
		return -ESRCH;
	for (;;) {
		size_t fd_count = 1;

		TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
		/* EAGAIN means that poll returned for sock, which b4ns-oci has closed. */
		if (fdpass_receive(channel, &args->handover, sizeof(args->handover), &args->fd,
				   &fd_count, 0) <= 0)
			return -ESRCH;
		if (fd_count)
			return 0;
		*reload = true;
	}
}
