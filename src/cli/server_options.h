/* SPDX-License-Identifier: MIT */
/* For a program that starts b4ns-server: the flags that it passes on, beside the policy. */
#pragma once

#include "flags.h"
#include "log.h"

#define SERVER_OPTIONS_SIZE 7 /* the most that server_options adds */

/* Adds a flag that takes a value, unless that is NULL. Each returns the new end of the array. */
static inline const char **server_option(const char **end, const char *flag, const char *value)
{
	if (value) {
		*end++ = flag;
		*end++ = value;
	}
	return end;
}

/* For the options of b4ns_server_start. */
static inline const char **server_options(const char **end)
{
	*end++ = flag_dns ? "--dns=true" : "--dns=false";
	*end++ = log_max_priority() >= LOG_INFO ? "--verbose=true" : "--verbose=false";
	*end++ = log_max_priority() >= LOG_DEBUG ? "--debug=true" : "--debug=false";
	end = server_option(end, "--events", flag_events);
	return server_option(end, "--learn", flag_learn);
}
