/* SPDX-License-Identifier: MIT */
/*
 * The protocol between a worker and b4ns-relay, on a SOCK_SEQPACKET pair that is the relay's
 * standard input. The relay exits when that is closed. It reads what the container and the network
 * send, so the worker does not trust its reports.
 */
#pragma once

#include "addresses.h"
#include "hosts.h"
#include "resolvers.h"

#define RELAY_PROGRAM "b4ns-relay"
#define RELAY_DNS_SOCKETS_MAX 24

enum relay_request_kind {
	/* A part of a policy: for each flag its name and value, each with a NUL. */
	RELAY_FLAGS,
	/*
	 * The parts so far are the rules from now on. The first policy also gives the ports. No
	 * packet is judged until RELAY_HOSTS_END, since a rule by name may need an entry.
	 */
	RELAY_RULES,
	RELAY_HOSTS_ENTRY, /* entry, which lasts until the next rules */
	RELAY_HOSTS_END,
	RELAY_LOOKUPS,	  /* with the table of lookups.h, before any rules */
	RELAY_LOCK,	  /* with a descriptor, only to be held */
	RELAY_RESOLVERS,  /* resolvers */
	RELAY_DNS_LISTEN, /* slot, with a socket */
	RELAY_DNS_CLOSE,  /* slot */
	RELAY_ADDRESSES,  /* addresses */
	RELAY_DEVICE,	  /* device, with the tun device and a sock_diag socket */
	RELAY_REPORTS,	  /* reports */
	RELAY_DRAIN,	  /* take the packets that are queued in the device */
	RELAY_CONFIRM,	  /* asks for RELAY_CONFIRMED */
	RELAY_RESUME,	  /* the answer to RELAY_PAUSED */
};

/* Which decisions to report. With none of these, only denials, at a bounded rate. */
#define RELAY_REPORTS_FLOWS 0x1U   /* every flow and every denial, even if that means waiting */
#define RELAY_REPORTS_LOOKUPS 0x2U /* every name that has been resolved */

/* In place of a flag's name. */
#define RELAY_END_DEFAULTS ""

struct relay_request {
	enum relay_request_kind kind;
	union {
		struct {
			size_t length;
			char bytes[2048];
		} flags;
		struct {
			struct resolvers host, container;
		} resolvers;
		struct hosts_entry entry;
		unsigned slot;
		unsigned reports; /* RELAY_REPORTS_ bits */
		struct {
			bool closed, is_replacement;
		} device;
		struct interface_addresses addresses;
	};
};

enum relay_report_kind {
	RELAY_LOG,	 /* text, with its priority as the code */
	RELAY_CONFIRMED, /* all earlier requests are carried out */
	RELAY_FAILED,	 /* a request has failed with this code and text, and the relay exits */
	RELAY_PAUSED,	 /* the host's resolv.conf has changed, and a query waits */
	RELAY_DECISION,	 /* decision */
};

struct relay_decision {
	uint8_t is_lookup, is_denied;
	uint8_t protocol;
	uint8_t allowed_prefix; /* as in struct event */
	uint16_t from_port;	/* of the container's socket, or 0 */
	struct address to;	/* for a flow */
	char name[B4NS_NAME_SIZE];
	char reason[128];
};

struct relay_report {
	enum relay_report_kind kind;
	int code;
	union {
		struct b4ns_error text;
		struct relay_decision decision;
	};
};
