/* SPDX-License-Identifier: MIT */
/* The addresses and abstract Unix names on which the sockets of a trace receive. */
#pragma once

#include "history.h"

struct service {
	bool switched;
	const struct publish *rule; /* the --publish that it is bound under, or NULL */
};

struct services {
	void *tree; /* tsearch(3) */
};

/* The first socket to take an address or a name keeps it. */
void services_add_address(struct services *services, const struct socket_history *server,
			  const struct address *address, struct service service);
void services_add_abstract(struct services *services, const char *name);

/* The service at the client's peer, or NULL. */
const struct service *services_find_peer(const struct services *services,
					 const struct socket_history *client);
void services_clear(struct services *services);
