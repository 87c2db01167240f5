/* SPDX-License-Identifier: MIT */
/* When to enter the container's network, to announce, and to probe. */
#include "discovery.h"

#include <linux/rtnetlink.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/netlink.h"
#include "cli/log.h"
#include "cli/namespaces.h"
#include "cli/privileges.h"
#include "confirmation.h"
#include "peers/probe_protocol.h"
#include "peers/token.h"

#define NEVER INT64_MAX
#define ENTRY_RETRY_MAX_MS 20
#define READS_PER_TURN 256
/* Probes are sent a few at a time, so that the answers fit in the sockets' queues. */
#define BURST 8
#define BURST_MS 2

/* ---- Entering the container's network ---- */

static int watch_network(uint32_t flags)
{
	uint32_t groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
			  RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE;

	/* Without probes, candidates are checked against the neighbour table. */
	if (!(flags & PROBE_FIREWALL))
		groups |= RTMGRP_NEIGH;
	return netlink_open(NETLINK_ROUTE, groups);
}

/* Logs a failure. */
static int watch_current_directory(void)
{
	cleanup_close int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	if (inotify < 0 || inotify_add_watch(inotify, ".", IN_MOVED_TO | IN_DELETE) < 0)
		return log_failure(-errno,
				   "no shortcuts: cannot watch the neighbours' directory: %m "
				   "(see fs.inotify.max_user_instances and max_user_watches)");
	return take_fd(&inotify);
}

/* Makes it the current directory, and returns the socket for confirmations. */
static int enter_peers_dir(const struct discovery *discovery)
{
	/* An earlier probe of this container may have died and left its announcement. */
	unlinkat(discovery->peers_dir, token_file(discovery->token, ".json").text, 0);
	if (fchdir(discovery->peers_dir) < 0)
		return -errno;
	return confirmation_open(discovery->token);
}

static int open_packet_sockets(struct packet_sockets *sockets, int family, struct pollfd *watch)
{
	int r = packet_open(sockets, family);

	watch->fd = sockets->tcp;
	return r == -EAFNOSUPPORT ? 0 : r;
}

static int open_sockets(struct discovery *discovery, struct b4ns_error *error)
{
	struct pollfd *fds = discovery->fds;
	int r = enter_peers_dir(discovery);

	if (r < 0)
		return error_set(error, r, "cannot use the neighbours' directory: %m");
	fds[DISCOVERY_CONFIRMATIONS].fd = r;

	r = watch_network(discovery->flags);
	if (r < 0)
		return error_set(error, r, "cannot follow its addresses: %m");
	fds[DISCOVERY_NETLINK].fd = r;

	r = open_packet_sockets(&discovery->ipv6, AF_INET6, &fds[DISCOVERY_IPV6]);
	if (r == 0)
		r = open_packet_sockets(&discovery->ipv4, AF_INET, &fds[DISCOVERY_IPV4]);
	if (r < 0)
		return error_set(error, r, "cannot open a raw socket there: %m");

	if (discovery->flags & PROBE_SHORTCUT) {
		fds[DISCOVERY_INOTIFY].fd = watch_current_directory();
		/* The container's own listeners can still be announced. */
		if (fds[DISCOVERY_INOTIFY].fd < 0)
			discovery->flags &= ~PROBE_SHORTCUT;
	}
	return 0;
}

/* The runtime has not executed the container's program yet. Retry soon, and then less often. */
static void retry_entry_later(struct discovery *discovery, int64_t now)
{
	if (!discovery->first_attempt)
		discovery->first_attempt = now;

	int64_t waited = now - discovery->first_attempt;

	discovery->next_attempt = now + MIN(1 + waited / 16, ENTRY_RETRY_MAX_MS);
}

static void give_up(struct discovery *discovery, int code, const struct b4ns_error *error)
{
	bool container_has_ended = code == -ENOENT || code == -ESRCH;

	log_at(container_has_ended ? LOG_DEBUG : LOG_WARNING,
	       "no shortcuts to or from this container: %s", error->message);
	discovery->flags = 0;
	for (int i = 0; i < DISCOVERY_FDS; i++)
		close_fd(&discovery->fds[i].fd);
}

static void try_to_enter(struct discovery *discovery, int64_t now)
{
	struct b4ns_error error;
	int r = namespaces_join_network(discovery->proc_dir, discovery->netns_id, &error);

	if (r == -EAGAIN) {
		retry_entry_later(discovery, now);
		return;
	}
	if (r == 0)
		r = open_sockets(discovery, &error);

	/* Whatever the outcome, nothing needs these or a capability any more. */
	close_fd(&discovery->proc_dir);
	close_fd(&discovery->netns_id);
	if (privileges_keep(0, 0) < 0) {
		log_error("cannot drop capabilities: %m");
		exit(EXIT_FAILURE);
	}
	if (r < 0) {
		give_up(discovery, r, &error);
		return;
	}
	discovery->entered = true;
	discovery->stale = true;
}

/* ---- Input ---- */

void discovery_set_listener(struct discovery *discovery, const struct b4ns_endpoint *local,
			    const struct b4ns_endpoint *host)
{
	if (listeners_set(&discovery->listeners, local, host) < 0)
		log_warning("port %u is not announced: the limit is %d listeners", local->port,
			    ANNOUNCEMENT_MAX);
	discovery->stale = true;
	/* A listener shows that the container's program is running, so entering will now work. */
	discovery->next_attempt = 0;
}

/* Everything is read again after any event, so neither its content nor an overrun matters. */
static void discard_events(struct discovery *discovery, int fd)
{
	char events[4096];

	for (int i = 0; i < READS_PER_TURN; i++)
		if (read(fd, events, sizeof(events)) <= 0)
			break;
	discovery->stale = true;
}

/* Notes the answers to our probes, and confirms the probes of others. */
static void read_packets(struct discovery *discovery, const struct packet_sockets *sockets)
{
	const int sock = discovery->fds[DISCOVERY_CONFIRMATIONS].fd;
	struct confirmation batch = { .sender = discovery->token };
	uint64_t batch_prober = 0;

	for (int i = 0; i < READS_PER_TURN; i++) {
		struct syn syn;
		uint64_t prober;
		int kind = packet_receive(sockets, &syn, &prober);

		if (kind < 0)
			break;
		if (kind == PACKET_SYN_ACK)
			candidates_note_syn_ack(&discovery->candidates, &syn);
		if (kind != PACKET_PROBE || !(discovery->flags & PROBE_ANNOUNCE))
			continue;
		if (prober != batch_prober || batch.count == CONFIRMATION_MAX)
			confirmation_flush(sock, batch_prober, &batch);
		batch_prober = prober;
		batch.seen[batch.count++] = syn;
	}
	confirmation_flush(sock, batch_prober, &batch);
}

static void read_confirmations(struct discovery *discovery)
{
	const int sock = discovery->fds[DISCOVERY_CONFIRMATIONS].fd;
	struct confirmation batch;

	for (int i = 0; i < READS_PER_TURN && confirmation_receive(sock, &batch); i++)
		for (size_t s = 0; s < batch.count; s++)
			candidates_note_confirmation(&discovery->candidates, &batch.seen[s],
						     batch.sender);
}

static void read_input(struct discovery *discovery)
{
	const struct pollfd *fds = discovery->fds;

	if (fds[DISCOVERY_NETLINK].revents)
		discard_events(discovery, fds[DISCOVERY_NETLINK].fd);
	if (fds[DISCOVERY_INOTIFY].revents)
		discard_events(discovery, fds[DISCOVERY_INOTIFY].fd);
	if (fds[DISCOVERY_IPV6].revents)
		read_packets(discovery, &discovery->ipv6);
	if (fds[DISCOVERY_IPV4].revents)
		read_packets(discovery, &discovery->ipv4);
	if (fds[DISCOVERY_CONFIRMATIONS].revents)
		read_confirmations(discovery);
}

/* ---- After a change ---- */

static int update_announcement(struct discovery *discovery)
{
	int r = network_read(&discovery->network);

	if (r < 0 || !(discovery->flags & PROBE_ANNOUNCE))
		return r;
	return listeners_announce(&discovery->listeners, &discovery->network, discovery->peers_dir,
				  discovery->token);
}

static int update_candidates(struct discovery *discovery)
{
	if (!(discovery->flags & PROBE_SHORTCUT))
		return 0;
	return candidates_read(&discovery->candidates, discovery->peers_dir, &discovery->network);
}

static void refresh(struct discovery *discovery, int64_t now)
{
	/* The second runs even if the first fails, since it withdraws outdated shortcuts. */
	int announced = update_announcement(discovery);
	int updated = update_candidates(discovery);
	int r = updated < 0 ? updated : announced;
	int64_t took = now_ms() - now;

	discovery->stale = r < 0;
	/* However fast things change, following them takes at most a fifth of our time. */
	discovery->next_refresh = now + 2 + MIN(5 * took, ROUND_MS);
	/* EINTR only means that the addresses changed while we read them. */
	if (r < 0 && r != -EINTR) {
		log_failure(r, "cannot update the announcement or the shortcuts: %m");
		discovery->next_refresh = now + ROUND_MS;
	}
}

/* ---- Checking the candidates ---- */

static void renew_port(struct packet_sockets *sockets)
{
	if (sockets->tcp >= 0 && packet_renew_port(sockets) < 0)
		log_warning("cannot reserve a port for probes: %m");
}

static void begin_round(struct discovery *discovery, int64_t now)
{
	if (discovery->flags & PROBE_FIREWALL) {
		renew_port(&discovery->ipv6);
		renew_port(&discovery->ipv4);
	}
	for (size_t i = 0; i < discovery->candidates.count; i++)
		discovery->candidates.list[i].due = true;
	discovery->next_round = now + ROUND_MS;
}

static void check_candidate(struct discovery *discovery, struct candidate *candidate, int64_t now)
{
	const struct address to = address_from_endpoint(&candidate->entry.local);
	const struct packet_sockets *sockets =
		ip_is_v4(&to.ip) ? &discovery->ipv4 : &discovery->ipv6;
	struct candidates *candidates = &discovery->candidates;
	bool owner_lives = token_is_held(discovery->peers_dir, candidate->owner);
	struct route route;

	/* A peer that is killed leaves its files behind, and so raises no inotify event. */
	if (!owner_lives)
		discovery->stale = true;
	candidate->due = false;
	candidate->answered = false;
	candidate->confirmed = false;
	if (!owner_lives || !network_route_on_link(&to, &route)) {
		candidate->syn = (struct syn){ 0 }; /* a late answer must not validate it */
		candidates_withdraw(candidates, candidate);
		return;
	}
	if (discovery->flags & PROBE_FIREWALL) {
		candidate->probed_at = now;
		packet_send_probe(sockets, &route, &to, discovery->token, &candidate->syn);
		return;
	}

	/* With --tracer=false, it is enough that the address resolves to the announced MAC. */
	packet_trigger_resolution(sockets, &route, &to.ip);
	if (!candidate->shares_mac && network_resolves_to(&route, &to.ip, candidate->entry.mac))
		candidates_validate(candidates, candidate, now + SHORTCUT_LIFETIME_MS);
	else
		candidates_withdraw(candidates, candidate);
}

/* Returns when there will be more to check. */
static int64_t check_due_candidates(struct discovery *discovery, int64_t now)
{
	struct candidates *candidates = &discovery->candidates;
	int quota = now >= discovery->next_burst ? BURST : 0;

	if (!candidates->count)
		return NEVER;
	if (now >= discovery->next_round)
		begin_round(discovery, now);

	/* Round-robin, or frequent changes would starve the end of the list. */
	for (size_t i = 0; i < candidates->count; i++, discovery->cursor++) {
		struct candidate *candidate =
			&candidates->list[discovery->cursor % candidates->count];

		if (!candidate->due)
			continue;
		if (quota == 0)
			return discovery->next_burst;
		quota--;
		check_candidate(discovery, candidate, now);
		discovery->next_burst = now + BURST_MS;
	}
	return discovery->next_round;
}

int64_t discovery_run(struct discovery *discovery)
{
	const int64_t now = now_ms();

	if (discovery->flags && !discovery->entered && now >= discovery->next_attempt)
		try_to_enter(discovery, now);
	if (!discovery->entered)
		return discovery->flags ? discovery->next_attempt : NEVER;

	read_input(discovery);
	if (discovery->stale && now >= discovery->next_refresh)
		refresh(discovery, now);

	const int64_t next_check = check_due_candidates(discovery, now);
	const int64_t next_expiry = candidates_expire(&discovery->candidates, now);
	const int64_t next_refresh = discovery->stale ? discovery->next_refresh : NEVER;

	return MIN(next_refresh, MIN(next_check, next_expiry));
}
