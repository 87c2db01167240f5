/* SPDX-License-Identifier: MIT */
/* Finding and making the records of sockets, within the container's limits. */
#include "socket_state.h"

#include <errno.h>

#include "container.h"

#define ALL_WRITE_ONLY_MAX 65536

struct socket_state *socket_state_find(const struct container *container, int sock)
{
	return b4ns_fdtable_find(container->sockets.table, sock);
}

int socket_state_get(struct container *container, int sock, struct socket_state **state)
{
	void *found = NULL;
	int r = b4ns_fdtable_track(container->sockets.table, sock, &found);

	*state = found;
	if (r == -ENOBUFS)
		return container_at_limit(container, SOCKETS_MAX, "recorded sockets");
	return r;
}

struct address socket_state_local(const struct socket_state *state)
{
	return state && state->has_local ? state->local : (struct address){ 0 };
}

void socket_state_set_program_domain(struct container *container, struct socket_state *state,
				     int domain)
{
	state->program_domain = domain;
	container->sockets.any_domain_changed = true;
}

/* Nothing reports a close, so the count only grows until it is taken again. */
static void recount_write_only(struct socket_states *sockets)
{
	struct socket_state *state = NULL;

	b4ns_fdtable_sweep(sockets->table);
	sockets->write_only_count = 0;
	while ((state = b4ns_fdtable_next(sockets->table, state)))
		sockets->write_only_count += state->options.write_only_count;
}

int socket_state_charge_write_only(struct container *container, size_t count)
{
	struct socket_states *sockets = &container->sockets;

	if (sockets->write_only_count + count > ALL_WRITE_ONLY_MAX)
		recount_write_only(sockets);
	if (sockets->write_only_count + count > ALL_WRITE_ONLY_MAX)
		return container_at_limit(container, ALL_WRITE_ONLY_MAX, "keys on all sockets");
	sockets->write_only_count += count;
	return 0;
}

int socket_state_copy_options(struct container *container, const struct socket_state *from,
			      struct socket_state *to)
{
	if (!from)
		return 0;

	int r = socket_state_charge_write_only(container, from->options.write_only_count);
	if (r < 0)
		return r;
	return sockopts_copy(&from->options, &to->options);
}
