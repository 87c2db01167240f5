/* SPDX-License-Identifier: MIT */
/* Admission and the choice of traps, ahead of a container. */
#include "reserving.h"

#include <netinet/in.h>

#include "admission.h"
#include "cli/settings.h"
#include "inspect.h"

int reservation_admit(const struct reservation *reservation, const struct b4ns_policy *policy,
		      struct b4ns_error *error)
{
	struct admission_request request = {
		.exemption = reservation->exemption[0] ? reservation->exemption : NULL,
		.has_network = !reservation->no_network,
		.traits.net_admin = reservation->net_admin,
		.traits.pod_infra = reservation->pod_infra,
	};
	const bool asks_for_interface = b4ns_policy_interface(policy) == B4NS_INTERFACE_ON;

	admission_describe_rules(&request.traits, policy);
	netns_members_of_inode(&request.others, &request.traits, reservation->netns);
	if (request.others.any_pid)
		request.has_network = process_has_network(request.others.any_pid);

	/* An engine names a namespace that it has given a network. Of any other, we cannot tell. */
	const bool is_taken = reservation->netns && request.has_network;
	int r = request.exemption
			? 0
			: admission_check_ports(policy, asks_for_interface && !is_taken, error);

	if (r < 0)
		return r;
	request.has_network |= request.others.any_pid && asks_for_interface;
	return admission_check(&request, error);
}

bool reservation_publishes_tcp(const struct b4ns_policy *policy)
{
	struct b4ns_port port;

	for (size_t i = 0; b4ns_policy_port(policy, i, &port) > 0; i++)
		if (port.protocol == IPPROTO_TCP && !port.path)
			return true;
	return false;
}

/*
 * The firewall and the DNS relay must be there before the first datagram, so socket() is trapped
 * if there are rules, or a file that a reload could bring some from. So must an interface.
 */
unsigned reservation_traps(const struct b4ns_policy *policy)
{
	unsigned traps = b4ns_policy_traps(policy) | B4NS_TRAP_DUP;
	struct b4ns_rule first;

	if (b4ns_policy_rule(policy, 0, &first) || settings_have_file() ||
	    b4ns_policy_interface(policy) == B4NS_INTERFACE_ON)
		traps |= B4NS_TRAP_SOCKET;
	return traps;
}
