/* SPDX-License-Identifier: MIT */
/* Folds a socket's records into its addresses and its list of distinct calls. */
#include "history.h"

#include "cli/out_of_memory.h"
#include "sockopts/option_table.h"

#define STEPS_MAX 128

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* From the kernel's name for the protocol, which for IPv6 ends in "v6". */
static enum socket_kind kind_of(const char *protocol)
{
	if (starts_with(protocol, "TCP") || starts_with(protocol, "MPTCP"))
		return SOCKET_TCP;
	if (!strcmp(protocol, "UDP") || !strcmp(protocol, "UDPv6"))
		return SOCKET_UDP;
	if (starts_with(protocol, "UDP") || starts_with(protocol, "RAW") ||
	    starts_with(protocol, "PING"))
		return SOCKET_OTHER_DATAGRAM;
	if (starts_with(protocol, "SCTP") || !strcmp(protocol, "PACKET"))
		return SOCKET_OTHER_NETWORK;
	return SOCKET_LOCAL;
}

void history_init(struct socket_history *history, const struct record *first)
{
	*history = (struct socket_history){
		.kind = kind_of(first->protocol),
		.domain = strstr(first->protocol, "v6") ? AF_INET6 : AF_INET,
		.mptcp = starts_with(first->protocol, "MPTCP"),
		.inherited = record_is(first, "inherit"),
	};
	SET_TEXT(history->protocol, first->protocol);
}

struct option_label option_label(int level, int name)
{
	const struct socket_option *option = option_find(level, name);
	struct option_label label;

	if (option && option->symbol)
		SET_TEXT(label.text, option->symbol);
	else
		snprintf(label.text, sizeof(label.text), "%d:%d", level, name);
	return label;
}

static void add_step(struct socket_history *history, const struct record *record)
{
	char label[128];

	if (history->step_count == STEPS_MAX)
		return;
	if (strstr(record->call, "sockopt"))
		snprintf(label, sizeof(label), "%s(%s)", record->call,
			 option_label((int)record->level, (int)record->option).text);
	else
		SET_TEXT(label, record->call);

	for (size_t i = 0; i < history->step_count; i++)
		if (history->steps[i].class == record->class &&
		    !strcmp(history->steps[i].label, label))
			return;
	history->steps = exit_if_null(
		reallocarray(history->steps, history->step_count + 1, sizeof(*history->steps)));
	history->steps[history->step_count++] = (struct step){
		.class = record->class,
		.label = exit_if_null(strdup(label)),
	};
}

static enum operation operation_of(const struct record *record)
{
	bool has_address = record->address[0] || record->abstract[0];
	bool succeeded = record->result >= 0;

	if (record_is(record, "bind") && has_address && succeeded)
		return OPERATION_BIND;
	if (record_is(record, "listen") && succeeded)
		return OPERATION_LISTEN;
	if (record_is(record, "getsockname") && has_address && succeeded)
		return OPERATION_GETSOCKNAME;
	if (record_is(record, "connect") && has_address)
		return OPERATION_CONNECT;
	if (starts_with(record->call, "send") || strstr(record->call, "write"))
		return OPERATION_SEND;
	if (record_is(record, "setsockopt"))
		return OPERATION_SETSOCKOPT;
	return OPERATION_OTHER;
}

static void set_peer(struct socket_history *history, const struct record *record)
{
	struct address *peer = &history->peer;

	if (!record_address(record, peer))
		return;
	history->has_peer = true;
	/* The kernel takes the wildcard address as a destination for loopback. */
	if (ip_is_any(&peer->ip))
		peer->ip = ip_loopback(ip_is_v4(&peer->ip));
}

static void add_ip_operation(struct socket_history *history, enum operation operation,
			     const struct record *record)
{
	switch (operation) {
	case OPERATION_BIND:
		if (record_address(record, &history->local))
			history->bound = true;
		break;
	case OPERATION_CONNECT:
		set_peer(history, record);
		break;
	case OPERATION_SEND:
		if (history->kind != SOCKET_TCP)
			set_peer(history, record);
		break;
	case OPERATION_SETSOCKOPT:
		if (record->result >= 0 && record->level == IPPROTO_IPV6 &&
		    record->option == IPV6_V6ONLY)
			history->v6only = record_enables_option(record);
		break;
	default:
		break;
	}
}

static void add_abstract_peer(struct socket_history *history, enum operation operation,
			      const struct record *record)
{
	if (operation == OPERATION_BIND || operation == OPERATION_GETSOCKNAME)
		return; /* the name is the socket's own */
	if (record->abstract[0] && record->result >= 0 && !history->abstract_peer)
		history->abstract_peer = exit_if_null(strdup(record->abstract));
}

enum operation history_add(struct socket_history *history, const struct record *record)
{
	enum operation operation = operation_of(record);

	add_step(history, record);
	if (history_is_ip(history))
		add_ip_operation(history, operation, record);
	else
		add_abstract_peer(history, operation, record);
	return operation;
}

void history_clear(struct socket_history *history)
{
	for (size_t i = 0; i < history->step_count; i++)
		free(history->steps[i].label);
	free(history->steps);
	free(history->abstract_peer);
}
