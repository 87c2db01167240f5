/* SPDX-License-Identifier: MIT */
#include "discovery.h"

#include <sys/inotify.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/endpoint.h"
#include "cli/log.h"
#include "cli/namespaces.h"
#include "cli/privileges.h"
#include "confirmation.h"
#include "peers/probe_protocol.h"
#include "peers/token.h"

#define NEVER INT64_MAX
#define ENTRY_RETRY_MAX_MS 20
#define READS_PER_TURN 256
/* Probes go a few at a time, so that their answers fit the sockets' queues. */
#define BURST 8
#define BURST_MS 2

static int watch_directory(void)
{
	cleanup_close int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	if (watch >= 0 && inotify_add_watch(watch, ".", IN_MOVED_TO | IN_DELETE) >= 0)
		return take_fd(&watch);
	return log_failure(-errno, "no shortcuts: cannot watch the neighbours' directory: %m "
				   "(see fs.inotify.max_user_instances and max_user_watches)");
}

static int open_sockets(struct agent *agent, struct b4ns_error *error)
{
	struct pollfd *fds = agent->fds;

	/* An earlier probe of this container may have died. */
	unlinkat(agent->directory, token_file(agent->token, ".json").text, 0);
	if (fchdir(agent->directory) < 0 ||
	    (fds[AGENT_WITNESS].fd = witness_open(agent->token)) < 0)
		return describe_failure(error, -errno, "cannot use the neighbours' directory: %m");
	if ((fds[AGENT_NETWORK].fd = network_watch(!(agent->flags & PROBE_FIREWALL))) < 0)
		return describe_failure(error, -errno, "cannot follow its addresses: %m");
	for (int v4 = 0; v4 <= 1; v4++) {
		agent->wires[v4] = (struct packet_sockets){ v4 ? AF_INET : AF_INET6, -1, -1, -1 };

		int r = wire_open(&agent->wires[v4]);
		if (r < 0 && r != -EAFNOSUPPORT)
			return describe_failure(error, r, "cannot open a raw socket there: %m");
		fds[AGENT_WIRE + v4].fd = agent->wires[v4].tcp;
	}
	if (agent->flags & PROBE_SHORTCUT && (fds[AGENT_DIRECTORY].fd = watch_directory()) < 0)
		agent->flags &= ~PROBE_SHORTCUT;
	return 0;
}

static void try_to_enter(struct agent *agent, int64_t now)
{
	struct b4ns_error error;
	int r = namespaces_join_network(agent->process, agent->identity, &error);

	if (r == -EAGAIN) {
		agent->waiting_since = agent->waiting_since ?: now;
		agent->next_entry =
			now + MIN(1 + (now - agent->waiting_since) / 16, ENTRY_RETRY_MAX_MS);
		return;
	}
	r = r ?: open_sockets(agent, &error);
	close_fd(&agent->process);
	close_fd(&agent->identity);
	if (privileges_keep(0, 0) < 0) {
		log_error("cannot drop capabilities: %m");
		exit(EXIT_FAILURE);
	}
	agent->entered = agent->stale = r == 0;
	if (r == 0)
		return;
	/* A container that has already ended is no news. */
	log_at(r == -ENOENT || r == -ESRCH ? LOG_DEBUG : LOG_WARNING,
	       "no shortcuts to or from this container: %s", error.message);
	agent->flags = 0;
	for (int i = 0; i < AGENT_FDS; i++)
		close_fd(&agent->fds[i].fd);
}

void agent_set_listener(struct agent *agent, const struct b4ns_endpoint *local,
			const struct b4ns_endpoint *host)
{
	if (listeners_set(&agent->listeners, local, host) < 0)
		log_warning("port %u is not announced: the limit is %d listeners", local->port,
			    ANNOUNCEMENT_MAX);
	agent->stale = true;
	/* The container's program is running, so there is no more need to wait for it. */
	agent->next_entry = 0;
}

/* What has changed does not matter, and so neither does an overrun. */
static void note_changes(struct agent *agent, const struct pollfd *watch)
{
	char events[4096];

	if (!watch->revents)
		return;
	for (int i = 0; i < READS_PER_TURN && read(watch->fd, events, sizeof(events)) > 0; i++)
		;
	agent->stale = true;
}

static void read_wire(struct agent *agent, const struct packet_sockets *wire)
{
	const int sock = agent->fds[AGENT_WITNESS].fd;
	struct testimony testimony = { agent->token };
	uint64_t prober = 0, token;
	struct syn syn;

	for (int i = 0, r; i < READS_PER_TURN && (r = packet_receive(wire, &syn, &token)) >= 0;
	     i++) {
		if (r == WIRE_ANSWERED)
			candidates_note(&agent->candidates, &syn, NULL);
		if (r != PACKET_PROBE || !(agent->flags & PROBE_ANNOUNCE))
			continue;
		if (token != prober || testimony.count == TESTIMONY_MAX)
			witness_tell(sock, prober, &testimony);
		prober = token;
		testimony.seen[testimony.count++] = syn;
	}
	witness_tell(sock, prober, &testimony);
}

static void hear_witnesses(struct agent *agent)
{
	struct testimony told;

	for (int i = 0; i < READS_PER_TURN && witness_hear(agent->fds[AGENT_WITNESS].fd, &told);
	     i++)
		for (size_t s = 0; s < told.count; s++)
			candidates_note(&agent->candidates, &told.seen[s], &told.witness);
}

static void refresh(struct agent *agent, int64_t now)
{
	int r = network_read(&agent->network);

	if (r == 0 && agent->flags & PROBE_ANNOUNCE)
		r = listeners_announce(&agent->listeners, &agent->network, agent->directory,
				       agent->token);
	if (agent->flags & PROBE_SHORTCUT)
		r = candidates_read(&agent->candidates, agent->directory, &agent->network) ?: r;
	agent->stale = r < 0;
	/* However fast things change, following them takes a fifth of our time at most. */
	agent->next_refresh = now + 2 + MIN(5 * (now_ms() - now), ROUND_MS);
	/* EINTR is for addresses that changed while we read them. */
	if (r < 0 && r != -EINTR) {
		log_failure(r, "cannot update the announcement or the shortcuts: %m");
		agent->next_refresh = now + ROUND_MS;
	}
}

static void begin_round(struct agent *agent, int64_t now)
{
	for (int v4 = 0; agent->flags & PROBE_FIREWALL && v4 <= 1; v4++)
		if (agent->wires[v4].tcp >= 0 && wire_renew(&agent->wires[v4]) < 0)
			log_warning("cannot reserve a port for probes: %m");
	for (size_t i = 0; i < agent->candidates.count; i++)
		agent->candidates.list[i].due = true;
	agent->next_round = now + ROUND_MS;
}

static void examine(struct agent *agent, struct candidate *c, int64_t now)
{
	const struct b4ns_endpoint *to = &c->entry.local;
	const struct packet_sockets *wire = &agent->wires[endpoint_v4(to)];
	/* A neighbour that is killed leaves its files, and so makes no event. */
	const bool alive = token_is_held(agent->directory, c->owner);
	struct route route;

	agent->stale |= !alive;
	c->due = c->answered = c->witnessed = false;
	if (!alive || !network_route(to, &route)) {
		c->syn = (struct syn){ 0 };
		candidates_prove(&agent->candidates, c, 0);
	} else if (agent->flags & PROBE_FIREWALL) {
		c->probed_at = now;
		wire_probe(wire, &route, to, agent->token, &c->syn);
	} else {
		wire_resolve(wire, &route, to);

		bool found = !c->shares_mac && network_resolves(&route, to, c->entry.mac);
		candidates_prove(&agent->candidates, c, found ? now + EVIDENCE_MS : 0);
	}
}

/* Returns when there is more to do. */
static int64_t probe(struct agent *agent, int64_t now)
{
	if (!agent->candidates.count)
		return NEVER;
	if (now >= agent->next_round)
		begin_round(agent, now);

	int quota = now >= agent->next_burst ? BURST : 0;

	/* In a circle, or frequent changes would keep the end of the list waiting. */
	for (size_t i = 0; i < agent->candidates.count; i++, agent->cursor++) {
		struct candidate *c =
			&agent->candidates.list[agent->cursor % agent->candidates.count];

		if (!c->due)
			continue;
		if (quota-- == 0)
			return agent->next_burst;
		examine(agent, c, now);
		agent->next_burst = now + BURST_MS;
	}
	return agent->next_round;
}

int64_t agent_run(struct agent *agent)
{
	const int64_t now = now_ms();

	if (agent->flags && !agent->entered && now >= agent->next_entry)
		try_to_enter(agent, now);
	if (!agent->entered)
		return agent->flags ? agent->next_entry : NEVER;

	note_changes(agent, &agent->fds[AGENT_NETWORK]);
	note_changes(agent, &agent->fds[AGENT_DIRECTORY]);
	for (int v4 = 0; v4 <= 1; v4++)
		if (agent->fds[AGENT_WIRE + v4].revents)
			read_wire(agent, &agent->wires[v4]);
	if (agent->fds[AGENT_WITNESS].revents)
		hear_witnesses(agent);
	if (agent->stale && now >= agent->next_refresh)
		refresh(agent, now);

	const int64_t next_probe = probe(agent, now);
	const int64_t next_expiry = candidates_expire(&agent->candidates, now);

	return MIN(MIN(next_probe, next_expiry), agent->stale ? agent->next_refresh : NEVER);
}
