/* SPDX-License-Identifier: MIT */
/* A keeper's part in a booking, before its container exists. See reservation.h. */
#include <poll.h>

#include "base/cleanup.h"
#include "base/fdpass.h"
#include "cli/settings.h"
#include "engine/admission.h"
#include "engine/inspect.h"
#include "supervisor.h"
#include "worker/worker.h"

static int check_rules(const struct reservation *booking, const struct b4ns_policy *policy,
		       struct b4ns_error *error)
{
	struct applicant applicant = {
		.exemption = booking->exemption[0] ? booking->exemption : NULL,
		.traits = { .net_admin = booking->net_admin, .pod_infra = booking->pod_infra },
	};

	admission_describe_rules(&applicant.traits, policy);
	sharers_find(&applicant.sharers, &applicant.traits, 0, booking->netns);
	applicant.has_network = applicant.sharers.member
					? process_has_network(applicant.sharers.member)
					: !booking->no_network;
	return admission_check(&applicant, error);
}

static int answer(const struct assignment *assignment, int r, struct b4ns_policy *policy,
		  unsigned traps, struct b4ns_error *error)
{
	if (r >= 0)
		r = check_rules(assignment->booking, policy, error);
	if (r >= 0 && !assignment->booking->dry_run)
		r = worker_reserve_ports(policy, error);
	/* The firewall or the DNS relay must precede the first datagram. A file can gain rules. */
	if (b4ns_policy_rule(policy, 0, &(struct b4ns_rule){ 0 }) || settings_have_file())
		traps |= B4NS_TRAP_SOCKET;
	traps |= B4NS_TRAP_DUP;

	const struct reservation_answer answer = { r < 0 ? 0 : B4NS_TRAP_CORE | traps, *error };

	fdpass_send(assignment->fd, &answer, sizeof(answer), NULL, 0);
	return r;
}

int booking_serve(struct assignment *assignment, int channel, int r, struct b4ns_policy *policy,
		  unsigned traps, bool *reload, struct b4ns_error *error)
{
	r = answer(assignment, r, policy, traps, error);

	cleanup_close int connection = take_fd(&assignment->fd);
	struct pollfd fds[] = { { channel, POLLIN }, { connection, POLLIN } };

	if (r < 0 || assignment->booking->dry_run)
		return r < 0 ? r : -ESRCH;
	for (;;) {
		size_t count = 1;

		if (poll(fds, ARRAY_SIZE(fds), -1) < 0 && errno == EINTR)
			continue;
		if (fdpass_receive(channel, &assignment->first, sizeof(assignment->first),
				   &assignment->fd, &count, 0) <= 0)
			return -ESRCH;
		if (count)
			return 0;
		*reload = true;
	}
}
