/* SPDX-License-Identifier: MIT */
/*
 * etcd's replies, one on each line, in place of gateway.c and a node with no containers.
 * Requests stay valid JSON, and the table leads only from private addresses to routable ones.
 */
#include <stdarg.h>

#include "base/json.h"
#include "exports.h"
#include "fuzz.h"
#include "gateway.h"
#include "lease.h"
#include "mirror.h"
#include "peers/shortcuts.h"

static struct rpc *started;

void rpc_start(struct rpc *rpc, const char *method, const char *format, ...)
{
	cleanup_free char *text = NULL;
	va_list args;

	va_start(args, format);
	assert(*method && vasprintf(&text, format, args) > 0);
	va_end(args);

	cleanup_json cJSON *request = cJSON_ParseWithOpts(text, NULL, true);

	assert(request);
	started = rpc;
}

bool rpc_is_ready(const struct rpc *rpc)
{
	return rpc != started;
}

void rpc_cancel(struct rpc *rpc)
{
	started = rpc == started ? NULL : started;
}

void rpc_refuse(struct rpc *rpc, const char *reason)
{
	assert(reason);
	rpc_cancel(rpc);
}

bool gateway_timer_expired(int64_t time_ms)
{
	return time_ms >= 0;
}

void exports_observe(const struct address *key, const struct address *host, int64_t lease)
{
	(void)lease;
	assert(key_is_allowed(key) && (!host->port || host_ip_is_allowed(&host->ip)));
}

bool exports_have(const struct address *key)
{
	return !key->port;
}

void exports_resend_all(void)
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
		const struct address key = address_from_endpoint(&peer->destination);
		const struct address host = address_from_endpoint(&peer->host);

		assert(key_is_allowed(&key));
		assert(ip_is_routable(&host.ip) && host.port && !peer->owner);
	}
	shortcuts_unmap(&table);
}

void fuzz(char *input, size_t size)
{
	const struct in6_addr host_ip = ip_from_v4(htonl(0xc0000201));

	(void)size;
	mirror_open(AT_FDCWD, &host_ip);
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
