/* SPDX-License-Identifier: MIT */
/* For a program that starts b4ns-server: the flags that it passes on, beside the policy. */
#pragma once

#include "flags.h"
#include "log.h"

/* Elements for the options of b4ns_server_start. */
#define SERVER_OPTIONS                                                                             \
	flag_dns ? "--dns=true" : "--dns=false",                                                   \
		log_max_priority() >= LOG_INFO ? "--verbose=true" : "--verbose=false",             \
		log_max_priority() >= LOG_DEBUG ? "--debug=true" : "--debug=false"
