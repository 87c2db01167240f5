/* SPDX-License-Identifier: MIT */
/* The fate of a TCP socket: it is switched at a bind or a connect, if its options allow. */
#include <errno.h>

#include "cli/out_of_memory.h"
#include "label.h"
#include "prediction_calls.h"
#include "services.h"

static void try_switch(struct fate *fate, const struct record *record, const char *otherwise)
{
	const char *why = "";

	if (fate->has_obstacle) {
		b4ns_sockopts_classify(fate->obstacle_level, fate->obstacle_option, &why);
		fate->reason = "an option cannot be carried";
		differs(fate, "option", "option %s cannot be carried (%s), so %s",
			option_label(fate->obstacle_level, fate->obstacle_option).text, why,
			otherwise);
		return;
	}
	fate->switched = true;
	copies_replace(&fate->copies, record->pid);
	if (fate->mptcp)
		differs(fate, "mptcp", "the host socket is plain TCP, not MPTCP");
}

void tcp_on_setsockopt(struct fate *fate, const struct record *record, bool on)
{
	int level = (int)record->level, option = (int)record->option;
	unsigned traits = b4ns_sockopts_classify(level, option, NULL);

	if (fate->switched && record->length && (traits & B4NS_SOCKOPT_REDIRECTS))
		differs(fate, "option-refused",
			"option %s fails with EPERM on a host socket, unless it starts kernel TLS",
			option_label(level, option).text);
	if (on && !(traits & B4NS_SOCKOPT_CARRIED) && !fate->has_obstacle) {
		fate->has_obstacle = true;
		fate->obstacle_level = level;
		fate->obstacle_option = option;
	}
}

static bool would_bind(const struct fate *fate, const struct b4ns_policy *policy, const char **why)
{
	const struct sockaddr_in6 local = sockaddr_of(&fate->local);

	return b4ns_policy_would_bind(policy, (const struct sockaddr *)&local, sizeof(local),
				      fate->v6only, why) > 0;
}

void tcp_on_bind(struct fate *fate, const struct b4ns_policy *policy, const struct record *record)
{
	if (would_bind(fate, policy, &fate->reason))
		try_switch(fate, record, "the bind fails with EOPNOTSUPP");
}

void tcp_on_listen(struct fate *fate, struct scene *scene)
{
	struct b4ns_policy *trial = NULL;
	char rule[sizeof(fate->publish)];
	const char *why;

	service_add_ip(fate, scene, &fate->local);
	if (fate->switched || json_get(fate->differences, "option"))
		return;
	snprintf(rule, sizeof(rule), "%u:%u", fate->local.port, fate->local.port);
	b4ns_policy_new(&trial);
	if (b4ns_policy_set(exit_if_null(trial), "publish", rule, NULL) == 0 &&
	    would_bind(fate, trial, &why))
		SET_TEXT(fate->publish, rule);
	b4ns_policy_free(trial);
	differs(fate, "unpublished", "only programs in the container can connect to it");
}

/* A connect that failed at once needs nobody. */
static bool went_ahead(int64_t result)
{
	return result >= 0 || result == -EINPROGRESS || result == -EINTR || result == -EALREADY ||
	       result == -EISCONN;
}

void tcp_on_connect(struct fate *fate, const struct b4ns_policy *policy,
		    const struct record *record)
{
	int verdict = would_connect(fate, policy, &fate->reason);

	/* A route takes even loopback to the host. */
	fate->needs_service =
		verdict == 0 && is_loopback(&fate->peer) && went_ahead(record->result);
	if (verdict == -EACCES)
		differs(fate, "denied", "the connect fails with EACCES");
	else if (verdict <= 0)
		differs_by_staying(fate);
	if (verdict <= 0 || fate->switched)
		return;
	try_switch(fate, record, "the connection needs the container's own network");
	if (fate->switched && fate->local.port && fate->local.port < IPPORT_RESERVED)
		differs(fate, "low-source-port",
			"the peer sees another source port, not one below 1024");
}
