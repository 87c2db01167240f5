/* SPDX-License-Identifier: MIT */
/* Turns the peers' announcements into candidates, and validated candidates into a table. */
#include "candidates.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "peers/shortcuts.h"

/* The state of one pass over the announcements. */
struct scan {
	const struct network *network;
	struct candidates found;
	size_t excess; /* how many did not fit */
};

static bool same_endpoint(const struct b4ns_endpoint *a, const struct b4ns_endpoint *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static bool same_ip_and_mac(const struct announced *a, const struct announced *b)
{
	return memcmp(a->local.ip, b->local.ip, sizeof(a->local.ip)) == 0 &&
	       memcmp(a->mac, b->mac, sizeof(a->mac)) == 0;
}

static int add_candidate(void *data, uint64_t token, const struct announced *entry)
{
	struct scan *scan = data;
	const struct address local = address_from_endpoint(&entry->local);
	struct candidate added = { .entry = *entry, .owner = token, .due = true };

	if (!network_is_adjacent(scan->network, &local.ip))
		return 0;
	for (size_t i = 0; i < scan->found.count; i++) {
		struct candidate *other = &scan->found.list[i];

		if (other->owner != token && same_ip_and_mac(&other->entry, entry)) {
			other->shares_mac = true;
			added.shares_mac = true;
		}
	}
	if (scan->found.count < CANDIDATES_MAX)
		scan->found.list[scan->found.count++] = added;
	else
		scan->excess++;
	return 0;
}

static bool is_unchanged(const struct candidate *a, const struct candidate *b)
{
	return a->owner == b->owner && a->shares_mac == b->shares_mac &&
	       memcmp(&a->entry, &b->entry, sizeof(a->entry)) == 0;
}

/* Copies an old candidate's state into the new list. False if it is no longer there. */
static bool carry_over(struct candidates *found, const struct candidate *old)
{
	bool carried = false;

	for (size_t i = 0; i < found->count; i++) {
		struct candidate *candidate = &found->list[i];

		if (!is_unchanged(candidate, old))
			continue;
		*candidate = *old;
		if (!candidate->valid_until)
			candidate->due = true;
		carried = true;
	}
	return carried;
}

/* After a failure, what could not be read is withdrawn. */
int candidates_read(struct candidates *candidates, int directory, const struct network *network)
{
	struct scan scan = {
		.network = network,
		.found.list = malloc(CANDIDATES_MAX * sizeof(struct candidate)),
		.found.changed = candidates->changed,
	};
	int r = scan.found.list ? announcements_read(directory, add_candidate, &scan) : -ENOMEM;

	if (scan.excess)
		log_warning("%zu listeners of neighbours get no shortcut: the limit is %d",
			    scan.excess, CANDIDATES_MAX);
	for (size_t i = 0; i < candidates->count; i++)
		if (!carry_over(&scan.found, &candidates->list[i]))
			candidates_withdraw(&scan.found, &candidates->list[i]);
	free(candidates->list);
	*candidates = scan.found;
	return r;
}

static void note_change(struct candidates *candidates, const struct candidate *candidate,
			const char *what)
{
	const struct address local = address_from_endpoint(&candidate->entry.local);

	log_debug("%s shortcut to %s port %u", what, ip_format(&local.ip).text, local.port);
	candidates->changed = true;
}

void candidates_validate(struct candidates *candidates, struct candidate *candidate, int64_t until)
{
	if (!candidate->valid_until)
		note_change(candidates, candidate, "found a");
	candidate->valid_until = until;
}

void candidates_withdraw(struct candidates *candidates, struct candidate *candidate)
{
	if (candidate->valid_until)
		note_change(candidates, candidate, "withdrew the");
	candidate->valid_until = 0;
}

/* Both ends are compared, so a probe that NAT has rewritten on its way proves nothing. */
static bool is_last_probe(const struct candidate *candidate, const struct syn *syn)
{
	return candidate->syn.sequence == syn->sequence &&
	       same_endpoint(&candidate->syn.from, &syn->from) &&
	       same_endpoint(&candidate->entry.local, &syn->to);
}

static void validate_if_proven(struct candidates *candidates, struct candidate *candidate)
{
	if (candidate->answered && candidate->confirmed)
		candidates_validate(candidates, candidate,
				    candidate->probed_at + SHORTCUT_LIFETIME_MS);
}

void candidates_note_syn_ack(struct candidates *candidates, const struct syn *syn)
{
	for (size_t i = 0; i < candidates->count; i++) {
		struct candidate *candidate = &candidates->list[i];

		if (is_last_probe(candidate, syn)) {
			candidate->answered = true;
			validate_if_proven(candidates, candidate);
		}
	}
}

void candidates_note_confirmation(struct candidates *candidates, const struct syn *syn,
				  uint64_t sender)
{
	for (size_t i = 0; i < candidates->count; i++) {
		struct candidate *candidate = &candidates->list[i];

		if (candidate->owner == sender && is_last_probe(candidate, syn)) {
			candidate->confirmed = true;
			validate_if_proven(candidates, candidate);
		}
	}
}

int64_t candidates_expire(struct candidates *candidates, int64_t now)
{
	int64_t next = INT64_MAX;

	for (size_t i = 0; i < candidates->count; i++) {
		struct candidate *candidate = &candidates->list[i];

		if (candidate->valid_until <= now)
			candidates_withdraw(candidates, candidate);
		else if (candidate->valid_until < next)
			next = candidate->valid_until;
	}
	return next;
}

/* Two containers in one network namespace both confirm a probe, but only one can have the port. */
static bool is_contested(const struct candidates *candidates, const struct candidate *candidate)
{
	for (size_t i = 0; i < candidates->count; i++) {
		const struct candidate *other = &candidates->list[i];

		if (other->valid_until && other->owner != candidate->owner &&
		    same_endpoint(&other->entry.local, &candidate->entry.local))
			return true;
	}
	return false;
}

/* False if the host address is of the other family, which the program's socket may not reach. */
static bool make_shortcut(const struct candidate *candidate, struct shortcut *shortcut)
{
	const struct address local = address_from_endpoint(&candidate->entry.local);
	struct address host = address_from_endpoint(&candidate->entry.host);

	if (ip_is_v4(&local.ip) != ip_is_v4(&host.ip))
		return false;
	if (ip_is_any(&host.ip))
		host.ip = ip_loopback(ip_is_v4(&host.ip));
	*shortcut = (struct shortcut){
		.destination = candidate->entry.local,
		.host = address_to_endpoint(&host),
		.owner = candidate->owner,
	};
	return true;
}

int candidates_table(const struct candidates *candidates)
{
	const int seals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	/* One more, since calloc may return NULL for none. */
	cleanup_free struct shortcut *entries = calloc(candidates->count + 1, sizeof(*entries));
	size_t count = 0;

	if (!entries)
		return -ENOMEM;
	for (size_t i = 0; i < candidates->count; i++) {
		const struct candidate *candidate = &candidates->list[i];

		if (!candidate->valid_until || is_contested(candidates, candidate))
			continue;
		if (make_shortcut(candidate, &entries[count]))
			count++;
	}

	cleanup_close int file = memfd_create("b4ns-shortcuts", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (file < 0)
		return -errno;

	int r = shortcuts_write(file, entries, count);

	if (r < 0)
		return r;
	if (fcntl(file, F_ADD_SEALS, seals) < 0)
		return -errno;
	return take_fd(&file);
}
