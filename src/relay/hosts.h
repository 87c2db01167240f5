/* SPDX-License-Identifier: MIT */
/* The host's /etc/hosts. A program finds these names without a lookup that b4ns could see. */
#pragma once

#include "base/address.h"

struct hosts_entry {
	struct in6_addr ip;
	char name[B4NS_NAME_SIZE]; /* in lower case */
};

/* Calls back for each name of each address that a rule by name could match. */
void hosts_read(void (*each)(void *data, const struct hosts_entry *entry), void *data);
