/* SPDX-License-Identifier: MIT */
/* Scans the containers' announcements, and sends what has changed to etcd in transactions. */
#include "exports.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "entries.h"
#include "gateway.h"
#include "lease.h"
#include "peers/announcement.h"
#include "peers/token.h"
#include "protojson.h"

/* etcd takes 128 operations, and counts those of a nested transaction on top. */
#define BATCH_MAX 100
#define TIMEOUT_MS 3000
/* A scan waits this long for more events. Also, inotify reports a close before its locks go. */
#define SETTLE_MS 20
#define RESCAN_MS 1000

struct exported {
	struct mapping entry; /* what etcd should hold; with no host, the key is to be deleted */
	bool dirty;	      /* that has yet to be sent */
	bool in_flight;	      /* it is in the running transaction */

	/* What the scan in progress has found. */
	struct address found_host;
	uint64_t found_token;
	bool found_twice; /* in two containers */

	/* As of the last whole scan. */
	bool in_use;
	bool conflict_logged;
};

static struct {
	struct entries set;
	int directory, inotify;
	struct in6_addr host_ip;
	int64_t scan_at;
	bool scan_pending; /* an event, and not only the clock, calls for a scan */
	bool any_dirty;
	void (*changed)(void);
} exports;

static void mark_dirty(struct exported *item)
{
	item->dirty = true;
	exports.any_dirty = true;
}

static struct exported *find_or_add(const struct address *key)
{
	struct exported *item = entries_find(&exports.set, key);

	return item ?: entries_add(&exports.set, key, sizeof(*item));
}

/* ---- Scanning ---- */

static int on_announced(void *data, uint64_t token, const struct announced *announced)
{
	const struct address key = address_from_endpoint(&announced->local);
	struct address host = address_from_endpoint(&announced->host);

	(void)data;
	/* Only 0.0.0.0: a listener that is announced on [::] does not hold the IPv4 port. */
	if (ip_is_v4(&host.ip) && ip_is_any(&host.ip))
		host.ip = exports.host_ip;
	if (!key_is_allowed(&key) || !host_ip_is_allowed(&host.ip) || !host.port)
		return 0;

	struct exported *item = find_or_add(&key);

	if (!item->found_host.port) {
		item->found_host = host;
		item->found_token = token;
	} else if (item->found_token != token) {
		item->found_twice = true;
	}
	return 0;
}

static void apply_scan(struct exported *item)
{
	/* A key does not name the network, so an address that two networks use leads to neither. */
	const struct address host = item->found_twice ? NO_ADDRESS : item->found_host;
	bool in_use = item->found_host.port != 0;

	if (item->found_twice && !item->conflict_logged)
		log_warning("not exporting %s: two containers here have that address and port",
			    address_format(&item->entry.key).text);
	item->conflict_logged = item->found_twice;

	if (item->in_use != in_use)
		exports.changed();
	item->in_use = in_use;

	if (!address_equal(&host, &item->entry.host))
		mark_dirty(item);
	item->entry.host = host;

	if (!in_use && !item->dirty && !item->in_flight)
		entries_remove(&exports.set, &item->entry);
}

static void scan(void)
{
	struct exported *item;

	entries_for_each (item, &exports.set) {
		item->found_host = NO_ADDRESS;
		item->found_twice = false;
	}

	int r = announcements_read(exports.directory, on_announced, NULL);

	exports.scan_pending = false;
	exports.scan_at = now_ms() + RESCAN_MS;
	if (r < 0) {
		log_failure(r, "cannot read the containers' announcements: %m");
		return;
	}
	entries_for_each (item, &exports.set)
		apply_scan(item);
}

/* ---- Sending ---- */

static const cJSON *first_response(const cJSON *transaction)
{
	return cJSON_GetArrayItem(json_get(transaction, "responses"), 0);
}

/* Whether print_operation's inner transaction ran, and found that the key exists. */
static bool is_claimed_by_another(const cJSON *response)
{
	const cJSON *if_ours = json_get(response, "response_txn");
	const cJSON *if_missing = json_get(first_response(if_ours), "response_txn");

	return if_missing && !cJSON_IsTrue(json_get(if_missing, "succeeded"));
}

/* The responses are in the order of the set, to which items are only added in front. */
static void on_written(const cJSON *reply)
{
	const cJSON *response = first_response(reply);
	struct exported *item;

	entries_for_each (item, &exports.set) {
		if (!item->in_flight)
			continue;
		item->in_flight = false;
		if (!response)
			continue;
		if (is_claimed_by_another(response))
			log_warning(
				"another node claims %s, so it is not exported until that ends: "
				"give each node a subnet of its own",
				address_format(&item->entry.key).text);
		response = response->next;
	}
}

/* etcd may or may not have applied the transaction. Each operation is safe to repeat. */
static void on_write_failed(int error)
{
	struct exported *item;

	(void)error;
	entries_for_each (item, &exports.set) {
		if (item->in_flight)
			mark_dirty(item);
		item->in_flight = false;
	}
}

static struct rpc transaction = {
	.purpose = "store this node's keys",
	.timeout_ms = TIMEOUT_MS,
	.replied = on_written,
	.failed = on_write_failed,
};

/* Pieces of a printf format for one operation. */
#define KEY "\"key\":\"%s\""
#define LEASE "\"lease\":\"%" PRId64 "\""
#define PUT "{\"request_put\":{" KEY ",\"value\":\"%s\"," LEASE "}}"
#define ERASE "{\"request_delete_range\":{" KEY "}}"
#define IS_MISSING KEY ",\"target\":\"CREATE\",\"create_revision\":0"
#define IS_OURS KEY ",\"target\":\"LEASE\"," LEASE
#define IF(test, then, otherwise)                                                                  \
	"{\"request_txn\":{\"compare\":[{" test "}],\"success\":[" then "],"                       \
	"\"failure\":[" otherwise "]}}"

static void print_operation(FILE *out, const struct mapping *entry)
{
	cleanup_free char *key = protojson_encode_text(key_format(&entry->key).text);
	int64_t lease = lease_id();

	if (!entry->host.port) {
		fprintf(out, IF(IS_OURS, ERASE, ""), key, lease, key);
		return;
	}

	cleanup_free char *value = protojson_encode_text(address_format(&entry->host).text);

	fprintf(out, IF(IS_OURS, PUT, IF(IS_MISSING, PUT, "")), /* with, in order: */
		key, lease,					/* IS_OURS */
		key, value, lease,				/* PUT */
		key,						/* IS_MISSING */
		key, value, lease);				/* PUT */
}

static void send_batch(void)
{
	cleanup_free char *operations = NULL;
	size_t size, count = 0;
	FILE *out = exit_if_null(open_memstream(&operations, &size));
	struct exported *item;

	entries_for_each (item, &exports.set) {
		if (!item->dirty)
			continue;
		if (count > 0)
			fputc(',', out);
		print_operation(out, &item->entry);
		item->dirty = false;
		item->in_flight = true;
		if (++count == BATCH_MAX)
			break;
	}
	exit_if_null(fclose(out) == 0 ? operations : NULL);
	exports.any_dirty = count == BATCH_MAX;
	if (count > 0)
		rpc_start(&transaction, "kv/txn", "{\"success\":[%s]}", operations);
}

int exports_open(const struct in6_addr *host_ip, void (*changed)(void))
{
	/* A worker that is killed removes nothing, but its lock file gives IN_CLOSE_WRITE. */
	const uint32_t events = IN_MOVED_TO | IN_DELETE | IN_CLOSE_WRITE;
	struct b4ns_error error;

	exports.host_ip = *host_ip;
	exports.changed = changed;
	exports.directory = runtime_dir_open(PEERS_DIR, &error);
	if (exports.directory < 0)
		return log_failure(exports.directory, "%s", error.message);

	exports.inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (exports.inotify < 0 ||
	    inotify_add_watch(exports.inotify, proc_fd_path(exports.directory).text, events) < 0)
		return log_failure(-errno, "cannot watch the containers' announcements: %m "
					   "(see the limits in /proc/sys/fs/inotify)");
	return exports.inotify;
}

void exports_schedule_scan(void)
{
	char events[4096];
	int64_t settled_at = now_ms() + SETTLE_MS;

	while (read(exports.inotify, events, sizeof(events)) > 0)
		;
	exports.scan_pending = true;
	exports.scan_at = MIN(exports.scan_at, settled_at);
}

void exports_step(void)
{
	if (gateway_timer_expired(exports.scan_at))
		scan();
	if (exports.any_dirty && lease_id() && rpc_is_ready(&transaction))
		send_batch();
}

bool exports_are_settled(void)
{
	return !exports.scan_pending && !exports.any_dirty && !transaction.transfer;
}

bool exports_have(const struct address *key)
{
	const struct exported *item = entries_find(&exports.set, key);

	return item && item->in_use;
}

void exports_observe(const struct address *key, const struct address *host, int64_t lease)
{
	const struct exported *item = entries_find(&exports.set, key);
	const struct address wanted = item ? item->entry.host : NO_ADDRESS;
	bool on_our_lease = lease && lease == lease_id();

	if (address_equal(host, &wanted))
		return;
	/*
	 * An unwanted key on our lease is an earlier instance's, or a write that etcd applied late.
	 */
	if (wanted.port || on_our_lease)
		mark_dirty(find_or_add(key));
}

void exports_resend_all(void)
{
	struct exported *item;

	entries_for_each (item, &exports.set)
		if (item->entry.host.port)
			mark_dirty(item);
}
