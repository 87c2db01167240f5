/* SPDX-License-Identifier: MIT */
#include "exports.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "gateway.h"
#include "lease.h"
#include "peers/announcement.h"
#include "peers/token.h"
#include "wire.h"

/* etcd takes 128 operations, and counts those of a nested transaction on top. */
#define BATCH_MAX 100
#define TIMEOUT_MS 3000
/* Gathers a burst. Also, the kernel reports a file's close before it drops its locks. */
#define SETTLE_MS 20
#define RESCAN_MS 1000

struct exported {
	struct mapping entry; /* with host 0, the key is to be deleted */
	bool owed, sent;      /* etcd has yet to be told, or is being told */
	/* What the scan in progress has found. */
	uint64_t token;
	place found;
	bool ambiguous;
	bool in_use, reported; /* as of the last whole scan */
};

static struct {
	struct entries set;
	int directory, inotify;
	uint32_t host_ip;
	int64_t scan_at;
	bool noticed, owing;
	void (*changed)(void);
} exports;

static void owe(struct exported *item)
{
	item->owed = exports.owing = true;
}

static struct exported *find_or_add(place key)
{
	return entries_find(&exports.set, key)
		       ?: entries_add(&exports.set, key, sizeof(struct exported));
}

static int visit(void *data, uint64_t token, const struct announced *announced)
{
	place key = place_from_endpoint(&announced->local);
	place host = place_from_endpoint(&announced->host);

	(void)data;
	if (host && !PLACE_IP(host))
		host |= PLACE(exports.host_ip, 0);
	if (!ip_suits_container(PLACE_IP(key)) || !ip_suits_host(PLACE_IP(host)))
		return 0;

	struct exported *item = find_or_add(key);

	if (!item->found) {
		item->found = host;
		item->token = token;
	} else if (item->token != token) {
		item->ambiguous = true;
	}
	return 0;
}

/* A key has no room for the network, so one that two networks use here leads to neither. */
static void apply_scan(struct exported *item)
{
	place host = item->ambiguous ? 0 : item->found;

	if (item->ambiguous && !item->reported)
		log_warning("not exporting %s: two containers here have that address and port",
			    place_format("", item->entry.key).text);
	item->reported = item->ambiguous;
	if (item->in_use != (item->found != 0))
		exports.changed();
	item->in_use = item->found != 0;
	if (host != item->entry.host)
		owe(item);
	item->entry.host = host;
	if (!item->found && !item->owed && !item->sent)
		entries_remove(&exports.set, &item->entry);
}

static void scan(void)
{
	struct exported *item;

	entries_for_each (item, &exports.set) {
		item->found = 0;
		item->ambiguous = false;
	}

	int r = announcements_read(exports.directory, visit, NULL);

	exports.noticed = false;
	exports.scan_at = now_ms() + RESCAN_MS;
	if (r < 0) {
		log_failure(r, "cannot read the containers' announcements: %m");
		return;
	}
	entries_for_each (item, &exports.set)
		apply_scan(item);
}

/* With an error, the transaction may or may not have been applied. Each is safe to repeat. */
static void conclude(int error)
{
	struct exported *item;

	entries_for_each (item, &exports.set) {
		if (error && item->sent)
			owe(item);
		item->sent = false;
	}
}

static const cJSON *nested(const cJSON *responses)
{
	return json_get(responses, "response_txn");
}

static const cJSON *first_response(const cJSON *txn)
{
	return cJSON_GetArrayItem(json_get(txn, "responses"), 0);
}

/* The responses are in the order of the set, to which items are only added in front. */
static void on_written(const cJSON *reply)
{
	const cJSON *response = first_response(reply);
	const struct exported *item;

	entries_for_each (item, &exports.set) {
		if (!item->sent || !response)
			continue;

		const cJSON *if_missing = nested(first_response(nested(response)));

		if (if_missing && !cJSON_IsTrue(json_get(if_missing, "succeeded")))
			log_warning(
				"another node claims %s, so it is not exported until that ends: "
				"give each node a subnet of its own",
				place_format("", item->entry.key).text);
		response = response->next;
	}
	conclude(0);
}

static struct call transaction = { "store this node's keys", TIMEOUT_MS, on_written, conclude };

#define KEY "\"key\":\"%s\""
#define LEASE "\"lease\":\"%" PRId64 "\""
#define PUT "{\"request_put\":{" KEY ",\"value\":\"%s\"," LEASE "}}"
#define ERASE "{\"request_delete_range\":{" KEY "}}"
#define IS_MISSING "\"target\":\"CREATE\",\"create_revision\":0"
#define IS_OURS "\"target\":\"LEASE\"," LEASE
#define IF(test, then, otherwise)                                                                  \
	"{\"request_txn\":{\"compare\":[{" KEY "," test "}],\"success\":[" then                    \
	"],\"failure\":[" otherwise "]}}"

static void print_operation(FILE *out, const struct exported *item)
{
	cleanup_free char *key = wire_encode_text(place_format(PREFIX, item->entry.key).text);
	cleanup_free char *value = wire_encode_text(place_format("", item->entry.host).text);
	int64_t lease = lease_id();

	if (item->entry.host)
		fprintf(out, IF(IS_OURS, PUT, IF(IS_MISSING, PUT, "")), key, lease, key, value,
			lease, key, key, value, lease);
	else
		fprintf(out, IF(IS_OURS, ERASE, ""), key, lease, key);
}

static void send_batch(void)
{
	cleanup_free char *operations = NULL;
	size_t size, count = 0;
	FILE *out = exit_if_null(open_memstream(&operations, &size));
	struct exported *item;

	entries_for_each (item, &exports.set) {
		if (!item->owed || count == BATCH_MAX)
			continue;
		if (count++)
			fputc(',', out);
		print_operation(out, item);
		item->sent = true;
		item->owed = false;
	}
	exit_if_null(fclose(out) ? NULL : operations);
	exports.owing = count == BATCH_MAX;
	if (count)
		call_start(&transaction, "kv/txn", "{\"success\":[%s]}", operations);
}

int exports_open(uint32_t host_ip, void (*changed)(void))
{
	struct b4ns_error error;
	char path[32];

	exports.host_ip = host_ip;
	exports.changed = changed;
	exports.directory = runtime_dir_open(PEERS_DIR, &error);
	if (exports.directory < 0)
		return log_failure(exports.directory, "%s", error.message);

	/* A worker that is killed removes nothing, but its lock file is closed. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", exports.directory);
	exports.inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (exports.inotify < 0 ||
	    inotify_add_watch(exports.inotify, path, IN_MOVED_TO | IN_DELETE | IN_CLOSE_WRITE) < 0)
		return log_failure(-errno, "cannot watch the containers' announcements: %m "
					   "(see the limits in /proc/sys/fs/inotify)");
	return exports.inotify;
}

void exports_notice(void)
{
	char events[4096];

	while (read(exports.inotify, events, sizeof(events)) > 0)
		;
	exports.noticed = true;
	exports.scan_at = MIN(exports.scan_at, now_ms() + SETTLE_MS);
}

void exports_step(void)
{
	if (is_due(exports.scan_at))
		scan();
	if (exports.owing && lease_id() && call_is_ready(&transaction))
		send_batch();
}

bool exports_are_settled(void)
{
	return !exports.noticed && !exports.owing && !transaction.transfer;
}

bool exports_have(place key)
{
	const struct exported *item = entries_find(&exports.set, key);

	return item && item->in_use;
}

void exports_observe(place key, place host, int64_t lease)
{
	struct exported *item = entries_find(&exports.set, key);
	place wanted = item ? item->entry.host : 0;

	/* An unwanted key on our lease is a predecessor's, or a write that was applied late. */
	if (host != wanted && (wanted || (lease && lease == lease_id())))
		owe(find_or_add(key));
}

void exports_restore(void)
{
	struct exported *item;

	entries_for_each (item, &exports.set)
		if (item->entry.host)
			owe(item);
}
