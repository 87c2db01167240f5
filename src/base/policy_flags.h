/* SPDX-License-Identifier: MIT */
/*
 * The one list of policy flags, and the one parser of booleans. The library
 * builds the table of b4ns_policy_set from the list, and the programs build
 * their command lines and help text. It is a header so that the two can share
 * it without the library exporting it.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <strings.h>

#include "cleanup.h"

/*
 * FLAG(id, name, letter, value_name, help)
 *
 * id          its parser is parse_<id>, in libb4ns/policy/flags.c
 * letter      the short form, or 0
 * value_name  NULL for a boolean, which is true if it is given no value
 */
#define POLICY_FLAGS(FLAG)                                                                         \
	FLAG(publish, "publish", 'p', "[[HOST_IP:]HOST_PORT:]PORT[/udp]|unix:PATH:PORT",           \
	     "a bind to PORT listens on the host's HOST_PORT\n"                                    \
	     "(default: PORT) or at PATH; ports may be ranges\n"                                   \
	     "(8000-8009)")                                                                        \
	FLAG(forward, "forward", 0, "[HOST_IP:]HOST_PORT:PORT[/any]",                              \
	     "the same, as an engine's port forwarder would:\n"                                    \
	     "no client is seen to come from loopback")                                            \
	FLAG(publish_loopback, "publish-loopback", 0, NULL, "publish a bind to loopback too")      \
	FLAG(trap_accept, "trap-accept", 0, NULL,                                                  \
	     "let clients on the container's own network reach\n"                                  \
	     "a published port without a relay")                                                   \
	FLAG(ignore, "ignore", 0, "CIDR|auto",                                                     \
	     "these destinations stay inside (default: auto,\n"                                    \
	     "the container's own subnets)")                                                       \
	FLAG(ignore_bind, "ignore-bind", 0, NULL, "switch no binds")                               \
	FLAG(allow, "allow", 0, "DEST",                                                            \
	     "allow CIDR|[*.]NAME|host|any[:PORT[-PORT]][/tcp|/udp],\n"                            \
	     "and deny whatever no rule matches")                                                  \
	FLAG(deny, "deny", 0, "DEST", "deny it; the first rule that matches wins")                 \
	FLAG(route, "route", 0, "ADDR:PORT=TARGET[,TARGET...]",                                    \
	     "send connects to each TARGET in turn: the host's\n"                                  \
	     "ADDR:PORT, or unix:PATH")                                                            \
	FLAG(outbound_addr, "outbound-addr", 0, "ADDR", "the source of outbound connections")      \
	FLAG(early_sockets, "early-sockets", 0, NULL,                                              \
	     "give host sockets at socket(2) to a process that\n"                                  \
	     "connects out (default: true)")                                                       \
	FLAG(interface, "interface", 0, NULL,                                                      \
	     "give the container an interface for UDP and ping\n"                                  \
	     "(default: true where b4ns is its only network)")                                     \
	FLAG(udp, "udp", 0, NULL, "also switch UDP, with less isolation")

/* Reads the value of any boolean flag, as Go's pflag spells it but in any case. */
static inline int flag_parse_bool(const char *text, bool *value)
{
	static const struct {
		const char *text;
		bool value;
	} spellings[] = {
		{ "true", true },   { "t", true },  { "1", true },
		{ "false", false }, { "f", false }, { "0", false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		if (strcasecmp(text, spellings[i].text) == 0) {
			*value = spellings[i].value;
			return 0;
		}
	}
	return -EINVAL;
}
