/* SPDX-License-Identifier: MIT */
/*
 * etcd's replies, one on each line, in place of gateway.c and a node with no containers.
 * Requests stay valid JSON, and the table leads only from private addresses to routable ones.
 */
#include <stdarg.h>

#include "base/endpoint.h"
#include "base/json.h"
#include "exports.h"
#include "fuzz.h"
#include "gateway.h"
#include "lease.h"
#include "mirror.h"
#include "peers/shortcuts.h"

static struct call *started;

void call_start(struct call *call, const char *method, const char *format, ...)
{
	cleanup_free char *text = NULL;
	va_list args;

	va_start(args, format);
	assert(*method && vasprintf(&text, format, args) > 0);
	va_end(args);

	cleanup_json cJSON *request = cJSON_ParseWithOpts(text, NULL, true);

	assert(request);
	started = call;
}

bool call_is_ready(const struct call *call)
{
	return call != started;
}

void call_cancel(struct call *call)
{
	started = call == started ? NULL : started;
}

void call_refuse(struct call *call, const char *reason)
{
	assert(reason);
	call_cancel(call);
}

bool is_due(int64_t time_ms)
{
	return time_ms >= 0;
}

void exports_observe(place key, place host, int64_t lease)
{
	(void)lease;
	assert(ip_suits_container(PLACE_IP(key)) && (!host || ip_suits_host(PLACE_IP(host))));
}

bool exports_have(place key)
{
	return !key;
}

void exports_restore(void)
{
}

int64_t lease_id(void)
{
	return 7;
}

static void check_table(void)
{
	cleanup_close int file = open(SHORTCUTS_REMOTE_FILE, O_RDONLY);
	struct shortcut_table table = { 0 };

	assert(shortcuts_map(&table, file) == 0);
	for (const struct shortcut *peer = table.entries; peer < table.entries + table.count;
	     peer++) {
		assert(ip_suits_container(PLACE_IP(place_from_endpoint(&peer->destination))));
		assert(endpoint_routable(&peer->host) && peer->host.port && !peer->owner);
	}
	shortcuts_unmap(&table);
}

void fuzz(char *input, size_t size)
{
	(void)size;
	mirror_open(AT_FDCWD, 0xc0000201);
	mirror_abandon();
	mirror_step();
	for (char *line; (line = strsep(&input, "\n"));) {
		cleanup_json cJSON *reply = cJSON_Parse(line);

		if (reply)
			take_pointer(started)->replied(reply);
		mirror_step();
	}
	check_table();
}
