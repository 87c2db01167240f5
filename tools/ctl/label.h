/* SPDX-License-Identifier: MIT */
/* How an address and a socket option are written in a report. */
#pragma once

#include <stdio.h>

#include "base/endpoint.h"

struct label {
	char text[64];
};

static inline struct label endpoint_label(const struct b4ns_endpoint *endpoint)
{
	struct label label;

	snprintf(label.text, sizeof(label.text), endpoint_v4(endpoint) ? "%s:%u" : "[%s]:%u",
		 endpoint_ip_text(endpoint).text, endpoint->port);
	return label;
}

static inline struct label option_label(int level, int option)
{
	const char *name = b4ns_sockopts_name(level, option);
	struct label label;

	if (name)
		snprintf(label.text, sizeof(label.text), "%s", name);
	else
		snprintf(label.text, sizeof(label.text), "%d:%d", level, option);
	return label;
}
