/* SPDX-License-Identifier: MIT */
/* One decision, as a worker sends it to a recorder. Its texts may hold any bytes. */
#pragma once

#include "base/address.h"
#include "base/procfs.h"

enum event_kind {
	EVENT_CONNECT,
	EVENT_BIND,
	EVENT_FLOW,   /* the first packet of relayed UDP or ping */
	EVENT_LOOKUP, /* of `name`. One that is not denied is only for --learn. */
	/* These are not decisions. */
	EVENT_OTHER_NAME, /* an allowed connect or flow again, with another name of its address */
	EVENT_SERVING,	  /* the container has started */
	EVENT_FLUSH,	  /* its command has ended, and all earlier decisions have been sent */
};

struct event {
	enum event_kind kind;
	unsigned verdict; /* B4NS_VERDICT_ */
	bool is_egress;	  /* the egress rules cover it */
	int protocol;	  /* IPPROTO_ICMP for either family's echo; 0 for a lookup */
	pid_t pid;	  /* or 0 if it is unknown */
	int64_t time_ms;  /* CLOCK_REALTIME */
	struct address address;
	/* For a denied lookup: the rules allow the name's first labels, up to this length; or 0. */
	uint8_t allowed_prefix;
	/* Each text is empty where there is none. */
	char program[PROC_PROGRAM_SIZE];
	char name[B4NS_NAME_SIZE];
	char target[sizeof("unix:") + 108]; /* where a route or a published port leads */
	char reason[128];
	char container[65];
};

static inline const char *event_protocol_name(int protocol)
{
	if (protocol == IPPROTO_ICMP)
		return "icmp";
	return protocol == IPPROTO_UDP ? "udp" : "tcp";
}

/* With its port, if the protocol has ports. */
static inline struct address_text event_address_text(const struct event *event)
{
	return event->protocol == IPPROTO_ICMP ? ip_format(&event->address.ip)
					       : address_format(&event->address);
}
