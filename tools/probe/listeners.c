/* SPDX-License-Identifier: MIT */
#include "listeners.h"

#include "base/cleanup.h"
#include "base/endpoint.h"
#include "cli/log.h"

int listeners_set(struct listeners *listeners, const struct b4ns_endpoint *local,
		  const struct b4ns_endpoint *host)
{
	for (size_t i = 0; i < listeners->count; i++)
		if (endpoint_same(&listeners->open[i].local, local))
			listeners->open[i] = listeners->open[--listeners->count];
	if (!host)
		return 0;
	if (listeners->count == ANNOUNCEMENT_MAX)
		return -ENOBUFS;
	listeners->open[listeners->count++] = (struct announced){ *local, *host };
	return 0;
}

static bool serves(const struct b4ns_endpoint *local, const struct b4ns_endpoint *address)
{
	return endpoint_wildcard(local) ? endpoint_v4(local) == endpoint_v4(address)
					: endpoint_same_ip(local, address);
}

static size_t expand(const struct listeners *listeners, const struct network *network,
		     struct announced *entries)
{
	size_t count = 0;

	for (size_t a = 0; a < network->count; a++) {
		const struct interface_address *own = &network->addresses[a];

		for (size_t l = 0; l < listeners->count; l++) {
			if (!serves(&listeners->open[l].local, &own->ip))
				continue;
			if (count == ANNOUNCEMENT_MAX) {
				log_warning("announcing only %zu pairs of address and port", count);
				return count;
			}
			entries[count] = listeners->open[l];
			memcpy(entries[count].local.ip, own->ip.ip, sizeof(own->ip.ip));
			memcpy(entries[count++].mac, own->mac, sizeof(own->mac));
		}
	}
	return count;
}

int listeners_announce(struct listeners *listeners, const struct network *network, int directory,
		       uint64_t token)
{
	cleanup_free struct announced *entries = malloc(ANNOUNCEMENT_MAX * sizeof(*entries));
	if (!entries)
		return -ENOMEM;

	size_t count = expand(listeners, network, entries);
	if (count == listeners->written_count &&
	    (!count || memcmp(entries, listeners->written, count * sizeof(*entries)) == 0))
		return 0;

	int r = announcement_write(directory, token, entries, count);
	if (r < 0)
		return r;
	free(listeners->written);
	listeners->written = take_pointer(entries);
	listeners->written_count = count;
	return 0;
}
