/* SPDX-License-Identifier: MIT */
/* Keeping the bindings and the inner listeners in step with the container's sockets. */
#include "published.h"

#include "base/cleanup.h"

#define MANY_BINDINGS 64

struct binding *published_find(const struct call *call)
{
	return bindings_find(&call->container->published->bindings, call->sock);
}

int published_add(const struct call *call, int sock, const struct binding *binding)
{
	int r = bindings_add(&call->container->published->bindings, sock, binding);

	if (r == -ENOBUFS)
		return container_at_limit(call->container, BINDINGS_MAX,
					  "sockets on published ports");
	return r;
}

int published_sweep(struct container *container)
{
	struct published *published = container->published;

	pending_release_listeners(&container->pending);

	size_t before = fdtable_count(published->bindings.table);
	int r = b4ns_fdtable_sweep(published->bindings.table);

	inner_listeners_prune(&published->inner_listeners, &published->bindings);
	if (fdtable_count(published->bindings.table) != before)
		host_listeners_update(container, 0);
	return r < 0 ? r : 0;
}

/*
 * A sweep reads every binding, and a closed socket's can only add a conflict. So among many
 * bindings we sweep only after a conflict. But for a path, and for UDP, bindings_claim and the
 * caller must know whether any socket still uses the rule.
 */
static bool may_put_off_sweep(const struct bindings *bindings, const struct publish *rule)
{
	if (fdtable_count(bindings->table) <= MANY_BINDINGS || !rule || rule->path)
		return false;
	return !rule->udp || !bindings_use(bindings, rule);
}

int published_check_conflict(struct container *container, const struct binding *binding)
{
	const struct bindings *bindings = &container->published->bindings;

	if (may_put_off_sweep(bindings, binding->rule) && bindings_check(bindings, binding) == 0 &&
	    !bindings_have_rival(bindings, binding))
		return 0;

	int r = published_sweep(container);
	if (r < 0)
		return r;
	return bindings_check(bindings, binding);
}

static int listen_on_host(const struct call *call, struct binding *binding, int backlog)
{
	struct published *published = call->container->published;

	/* While a dead worker is replaced, another container can take a port with no listener. */
	int r = bindings_claim(&published->bindings, binding->rule);
	if (r < 0)
		return r;
	host_listeners_make_way(&published->host_listeners, binding);
	r = bindings_listen_host(call->sock, binding, backlog);
	if (r == 0) {
		binding->listening = true;
		binding->has_connected = false;
		inner_listeners_open(&published->inner_listeners, call, binding);
	}
	host_listeners_update(call->container, binding->local.port);
	return r;
}

int published_listen(const struct call *call, struct binding *binding, int backlog)
{
	int r = binding->listening ? 0 : published_check_conflict(call->container, binding);

	if (r < 0)
		return r;
	if (binding->rule)
		return listen_on_host(call, binding, backlog);
	if (listen(call->sock, backlog) < 0)
		return -errno;
	binding->listening = true;
	return 0;
}

void published_note_connect(const struct call *call, struct binding *binding)
{
	struct published *published = call->container->published;

	binding->has_connected = true;
	/* Under a filter that is not ours, the bind assumed that a listen would follow. */
	binding->listening = false;
	inner_listeners_prune(&published->inner_listeners, &published->bindings);
	host_listeners_update(call->container, binding->local.port);
}

void published_reopen(const struct call *call)
{
	struct published *published = call->container->published;
	const struct binding *binding = NULL;

	while ((binding = b4ns_fdtable_next(published->bindings.table, binding)))
		if (binding->rule && binding->listening)
			inner_listeners_open(&published->inner_listeners, call, binding);
}

static bool ask_runtime(const struct published *published, const struct address *local, int type,
			int release)
{
	const struct b4ns_endpoint endpoint = address_to_endpoint(local);

	return published->runtime_clash &&
	       published->runtime_clash(published->runtime_data, &endpoint, type, release) > 0;
}

bool published_runtime_has(const struct published *published, const struct address *local, int type)
{
	return ask_runtime(published, local, type, false);
}

bool published_runtime_release(const struct published *published, const struct address *local,
			       int type)
{
	return ask_runtime(published, local, type, true);
}
