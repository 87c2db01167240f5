/* SPDX-License-Identifier: MIT */
/* The fate of a UDP, raw or ping socket. With --udp, a UDP socket starts out on the host. */
#include "base/endpoint.h"
#include "dns/resolvers.h"
#include "prediction_calls.h"
#include "services.h"

static bool publishes_udp(const struct fate *fate, const struct b4ns_policy *policy)
{
	bool v4 = endpoint_v4(&fate->local);
	bool dual_stack = !v4 && endpoint_wildcard(&fate->local) && !fate->v6only;
	struct b4ns_port port;

	for (size_t i = 0; b4ns_policy_port(policy, i, &port) > 0; i++) {
		bool both_families = !endpoint_v4(&port.host) && endpoint_wildcard(&port.host);

		if (port.protocol == IPPROTO_UDP && port.port == fate->local.port &&
		    (dual_stack || both_families || endpoint_v4(&port.host) == v4))
			return true;
	}
	return false;
}

static void udp_on_bind(struct fate *fate, const struct b4ns_policy *policy)
{
	if (is_loopback(&fate->local)) {
		decide(fate, false, "a local address");
	} else if (publishes_udp(fate, policy)) {
		decide(fate, true, "--publish");
		fate->published = true;
	} else if (fate->local.port) {
		decide(fate, false, "not published");
		snprintf(fate->publish, sizeof(fate->publish), "%u:%u/udp", fate->local.port,
			 fate->local.port);
	}
}

void datagram_on_bind(struct fate *fate, struct scene *scene)
{
	if (fate->udp)
		udp_on_bind(fate, scene->policy);
	service_add_ip(fate, scene, &fate->local);
	if (!fate->switched && fate->local.port && !is_loopback(&fate->local))
		differs_by_protocol(fate);
}

/* Routes are for TCP, so loopback is inside whatever the policy says of it. */
void udp_on_connect(struct fate *fate, const struct b4ns_policy *policy)
{
	if (!fate->switched || fate->published ||
	    (!is_loopback(&fate->peer) && would_connect(fate, policy, NULL) > 0))
		return;
	decide(fate, false, "it connects to an address inside");
	fate->ignored = !is_loopback(&fate->peer);
}

void datagram_on_send(struct fate *fate)
{
	bool loopback = is_loopback(&fate->peer);

	if (fate->switched && loopback && !fate->published)
		differs(fate, "udp-loopback",
			"with --udp, a datagram to loopback is lost unless the socket is "
			"connected or bound there first");
	if (fate->switched)
		return;
	if (fate->peer.port == DNS_PORT)
		differs_in_dns(fate);
	else if (fate->ignored)
		differs_by_staying(fate);
	else if (!loopback)
		differs_by_protocol(fate);
	else /* a socket with a port of its own may only be answering */
		fate->needs_service = fate->peer.port && !fate->local.port;
}
