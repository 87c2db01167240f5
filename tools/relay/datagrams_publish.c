/* SPDX-License-Identifier: MIT */
/* Binds the published UDP ports on the host. */
#include "base/error.h"
#include "datagrams_shared.h"
#include "host_socket.h"
#include "reports.h"

static int publish(struct datagrams *relay, const struct publish *rule)
{
	struct port model = { .protocol = IPPROTO_UDP, .number = rule->port, .is_published = true };
	struct port *port;

	model.sock = host_socket_publish(rule, &model.domain);
	if (model.sock < 0)
		return model.sock;
	/* What is sent from loopback reaches nobody else, or looks more local than it is. */
	if (!ip_is_loopback(&rule->host.ip)) {
		model.reaches[true] = publish_has_family(rule, true);
		model.reaches[false] = model.domain == AF_INET6;
	}
	return datagrams_add_port(relay, &model, &port);
}

static const char *advice_for(int code)
{
	if (code == -EACCES)
		return " (a port below 1024 needs a lower net.ipv4.ip_unprivileged_port_start)";
	return code == -EMFILE ? " (each port takes a descriptor: raise the hard RLIMIT_NOFILE)"
			       : "";
}

static int publish_range(struct datagrams *relay, const struct publish *range,
			 struct b4ns_error *error)
{
	for (unsigned i = 0; i <= range->more_ports; i++) {
		const struct publish rule = publish_in_range(range, range->port + i);
		struct address shown = rule.host;
		int r = publish(relay, &rule);

		if (rule.both_families)
			shown.ip = ip_any(true);
		if (r == 0)
			continue;
		error_set(error, r, "cannot publish %s/udp: %m%s", address_format(&shown).text,
			  advice_for(r));
		if (!relay->is_replacement)
			return r;
		report_log(LOG_ERR, "%s: restart the container once that is mended",
			   error->message);
	}
	return 0;
}

int datagrams_publish(struct datagrams *relay, const struct b4ns_policy *policy,
		      struct b4ns_error *error)
{
	/* Defaults never open a closed network. */
	const size_t start = relay->closed ? policy->defaults.publishes : 0;

	for (size_t i = start; i < policy_publish_count(policy); i++) {
		const struct publish *rule = &policy->publishes[i];
		int r = publish_is_relayed(policy, rule) ? publish_range(relay, rule, error) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}
