/* SPDX-License-Identifier: MIT */
#include "candidates.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/endpoint.h"
#include "cli/log.h"
#include "peers/shortcuts.h"

struct reading {
	struct candidates found;
	const struct network *network;
	size_t excess;
};

static struct candidate *end(const struct candidates *candidates)
{
	return candidates->list ? candidates->list + candidates->count : NULL;
}

static int consider(void *data, uint64_t token, const struct announced *entry)
{
	struct reading *reading = data;
	struct candidate new = { *entry, token, .due = true };

	if (!network_adjoins(reading->network, &entry->local))
		return 0;
	for (struct candidate *c = reading->found.list; c != end(&reading->found); c++)
		if (c->owner != token && endpoint_same_ip(&c->entry.local, &entry->local) &&
		    memcmp(c->entry.mac, entry->mac, sizeof(entry->mac)) == 0)
			c->shares_mac = new.shares_mac = true;
	if (reading->found.count < CANDIDATES_MAX)
		reading->found.list[reading->found.count++] = new;
	else
		reading->excess++;
	return 0;
}

static bool same(const struct candidate *a, const struct candidate *b)
{
	return a->owner == b->owner && a->shares_mac == b->shares_mac &&
	       memcmp(&a->entry, &b->entry, sizeof(a->entry)) == 0;
}

int candidates_read(struct candidates *candidates, int directory, const struct network *network)
{
	struct reading reading = { { malloc(CANDIDATES_MAX * sizeof(struct candidate)), 0,
				     candidates->changed },
				   network };
	int r = reading.found.list ? announcements_read(directory, consider, &reading) : -ENOMEM;

	if (reading.excess)
		log_warning("%zu listeners of neighbours get no shortcut: the limit is %d",
			    reading.excess, CANDIDATES_MAX);
	for (struct candidate *old = candidates->list; old != end(candidates); old++) {
		bool kept = false;

		for (struct candidate *c = reading.found.list; c != end(&reading.found); c++)
			if (same(c, old)) {
				*c = *old;
				c->due |= !c->proven_until;
				kept = true;
			}
		if (!kept)
			candidates_prove(&reading.found, old, 0);
	}
	free(candidates->list);
	*candidates = reading.found;
	return r;
}

void candidates_prove(struct candidates *candidates, struct candidate *candidate, int64_t until)
{
	const struct b4ns_endpoint *local = &candidate->entry.local;

	if (!until != !candidate->proven_until) {
		log_debug("%s shortcut to %s port %u", until ? "found a" : "withdrew the",
			  endpoint_ip_text(local).text, local->port);
		candidates->changed = true;
	}
	candidate->proven_until = until;
}

void candidates_note(struct candidates *candidates, const struct syn *syn, const uint64_t *witness)
{
	for (struct candidate *c = candidates->list; c != end(candidates); c++) {
		/* With both ends compared, a probe that was rewritten on its way proves nothing. */
		if (c->syn.sequence != syn->sequence || !endpoint_same(&c->syn.from, &syn->from) ||
		    !endpoint_same(&c->entry.local, &syn->to))
			continue;
		c->answered |= !witness;
		c->witnessed |= witness && *witness == c->owner;
		if (c->answered && c->witnessed)
			candidates_prove(candidates, c, c->probed_at + EVIDENCE_MS);
	}
}

int64_t candidates_expire(struct candidates *candidates, int64_t now)
{
	int64_t next = INT64_MAX;

	for (struct candidate *c = candidates->list; c != end(candidates); c++) {
		if (c->proven_until <= now)
			candidates_prove(candidates, c, 0);
		else if (c->proven_until < next)
			next = c->proven_until;
	}
	return next;
}

/* As when two containers share a network namespace, and only one of them can have the port. */
static bool is_contested(const struct candidates *candidates, const struct candidate *candidate)
{
	for (struct candidate *c = candidates->list; c != end(candidates); c++)
		if (c->proven_until && c->owner != candidate->owner &&
		    endpoint_same(&c->entry.local, &candidate->entry.local))
			return true;
	return false;
}

static struct b4ns_endpoint reachable_at(const struct b4ns_endpoint *host)
{
	const in_addr_t loopback = htonl(INADDR_LOOPBACK);

	if (!endpoint_wildcard(host))
		return *host;
	return endpoint_v4(host) ? endpoint_make(AF_INET, &loopback, host->port)
				 : endpoint_make(AF_INET6, &in6addr_loopback, host->port);
}

int candidates_table(const struct candidates *candidates)
{
	const int seals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	cleanup_free struct shortcut *peers = calloc(candidates->count + 1, sizeof(*peers));
	cleanup_close int file = memfd_create("b4ns-shortcuts", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	size_t count = 0;

	if (!peers || file < 0)
		return -errno;
	for (struct candidate *c = candidates->list; c != end(candidates); c++)
		if (c->proven_until && !is_contested(candidates, c) &&
		    endpoint_v4(&c->entry.local) == endpoint_v4(&c->entry.host))
			peers[count++] =
				(struct shortcut){ c->entry.local, reachable_at(&c->entry.host),
						   .owner = c->owner };

	int r = shortcuts_write(file, peers, count) ?: or_errno(fcntl(file, F_ADD_SEALS, seals));
	return r < 0 ? r : take_fd(&file);
}
