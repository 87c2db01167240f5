/* SPDX-License-Identifier: MIT */
/* A listener is announced once for each of the container's addresses that it serves. */
#include "listeners.h"

#include <string.h>

#include "base/cleanup.h"
#include "cli/log.h"

static void remove_listener(struct listeners *listeners, const struct b4ns_endpoint *local)
{
	for (size_t i = 0; i < listeners->count; i++) {
		if (memcmp(&listeners->open[i].local, local, sizeof(*local)) == 0) {
			listeners->open[i] = listeners->open[--listeners->count];
			return;
		}
	}
}

int listeners_set(struct listeners *listeners, const struct b4ns_endpoint *local,
		  const struct b4ns_endpoint *host)
{
	remove_listener(listeners, local);
	if (!host)
		return 0;
	if (listeners->count == ANNOUNCEMENT_MAX)
		return -ENOBUFS;
	listeners->open[listeners->count++] = (struct announced){ .local = *local, .host = *host };
	return 0;
}

static bool serves(const struct announced *listener, const struct in6_addr *ip)
{
	const struct address local = address_from_endpoint(&listener->local);

	if (ip_is_any(&local.ip))
		return ip_is_v4(&local.ip) == ip_is_v4(ip);
	return ip_equal(&local.ip, ip);
}

/* entries has room for ANNOUNCEMENT_MAX. Returns how many it gets. */
static size_t make_entries(const struct listeners *listeners, const struct network *network,
			   struct announced *entries)
{
	size_t count = 0;

	for (size_t a = 0; a < network->count; a++) {
		const struct interface_address *own = &network->addresses[a];

		for (size_t l = 0; l < listeners->count; l++) {
			if (!serves(&listeners->open[l], &own->ip))
				continue;
			if (count == ANNOUNCEMENT_MAX) {
				log_warning("announcing only %zu pairs of address and port", count);
				return count;
			}

			struct announced *entry = &entries[count++];

			*entry = listeners->open[l];
			memcpy(entry->local.ip, &own->ip, sizeof(entry->local.ip));
			memcpy(entry->mac, own->mac, sizeof(entry->mac));
		}
	}
	return count;
}

static bool is_written(const struct listeners *listeners, const struct announced *entries,
		       size_t count)
{
	if (count != listeners->written_count)
		return false;
	return count == 0 || memcmp(entries, listeners->written, count * sizeof(*entries)) == 0;
}

int listeners_announce(struct listeners *listeners, const struct network *network, int directory,
		       uint64_t token)
{
	cleanup_free struct announced *entries = malloc(ANNOUNCEMENT_MAX * sizeof(*entries));

	if (!entries)
		return -ENOMEM;

	size_t count = make_entries(listeners, network, entries);

	if (is_written(listeners, entries, count))
		return 0;

	int r = announcement_write(directory, token, entries, count);

	if (r < 0)
		return r;
	free(listeners->written);
	listeners->written = take_pointer(entries);
	listeners->written_count = count;
	return 0;
}
