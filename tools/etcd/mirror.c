/* SPDX-License-Identifier: MIT */
/* The listing and the watch of etcd's keys, and the file that is written from them. */
#include "mirror.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "entries.h"
#include "exports.h"
#include "gateway.h"
#include "lease.h"
#include "peers/shortcuts.h"
#include "protojson.h"

#define ENTRIES_MAX 100000
#define PAGE_MAX 4096 /* keys in one reply */
#define PAGE_TIMEOUT_MS 10000
#define WRITE_EVERY_MS 100
#define WRITE_RETRY_MS 5000
#define SHOWN_MAX 64 /* bytes of a bad key or value in the log */
#define NEW_FILE SHORTCUTS_REMOTE_FILE ".new"

struct mirrored {
	struct mapping entry;
	int64_t lease;
};

static struct {
	struct entries set;
	int directory;
	struct in6_addr host_ip;
	int64_t revision; /* that the set reflects; 0 before the first page */
	char *next_key;	  /* of the next page, in base64; NULL once the listing is whole */
	unsigned page_size;
	bool overflowed; /* a key was dropped at ENTRIES_MAX */
	bool needs_write;
	int64_t write_at;
} mirror;

/* ---- The set of keys ---- */

/* Cuts bytes down to a short run of printable ASCII, in place. */
static const char *make_printable(char *bytes, size_t size)
{
	for (size_t i = 0; i < MIN(size, SHOWN_MAX); i++)
		if (!isprint((unsigned char)bytes[i]))
			bytes[i] = '?';
	if (size > SHOWN_MAX)
		memcpy(bytes + SHOWN_MAX - strlen("..."), "...", sizeof("..."));
	return bytes;
}

static void remove_key(const struct address *key)
{
	struct mirrored *item = entries_find(&mirror.set, key);

	if (!item)
		return;
	entries_remove(&mirror.set, &item->entry);
	mirror.needs_write = true;
}

static void store_key(const struct address *key, const struct address *host, int64_t lease)
{
	struct mirrored *item = entries_find(&mirror.set, key);

	if (!item && mirror.set.count == ENTRIES_MAX) {
		if (!mirror.overflowed)
			log_warning("etcd has more than %d entries: the rest get no shortcut",
				    ENTRIES_MAX);
		mirror.overflowed = true;
		return;
	}
	if (!item)
		item = entries_add(&mirror.set, key, sizeof(*item));
	/* bypass4netns writes each of its keys again, unchanged, every ten seconds. */
	if (!address_equal(&item->entry.host, host))
		mirror.needs_write = true;
	item->entry.host = *host;
	item->lease = lease;
}

/* Why a pair is ignored, or NULL. */
static const char *find_fault(const struct address *key, const struct address *host)
{
	if (!key_is_allowed(key))
		return "the key does not end in a private IPV4:PORT";
	if (!host->port)
		return "the value is not IPV4:PORT";
	if (!host_ip_is_allowed(&host->ip))
		return "the value is a loopback, unspecified, link-local or multicast address";
	return NULL;
}

enum event_type {
	EVENT_PUT,
	EVENT_DELETE,
};

static void apply_pair(const cJSON *pair, enum event_type type)
{
	size_t key_size, value_size;
	cleanup_free char *key_bytes = protojson_bytes(pair, "key", &key_size);
	cleanup_free char *value_bytes = protojson_bytes(pair, "value", &value_size);
	const struct address key = key_parse(key_bytes, key_size);
	const struct address host = value_parse(value_bytes, value_size);
	int64_t lease = protojson_number(pair, "lease");
	const char *fault = find_fault(&key, &host);

	if (type == EVENT_PUT && !fault) {
		store_key(&key, &host, lease);
		exports_observe(&key, &host, lease);
		return;
	}
	if (type == EVENT_PUT)
		log_warning("ignoring '%s' = '%s': %s", make_printable(key_bytes, key_size),
			    make_printable(value_bytes, value_size), fault);
	/* A value that is ignored still displaces the one before it. */
	if (key_is_allowed(&key)) {
		remove_key(&key);
		exports_observe(&key, &NO_ADDRESS, lease);
	}
}

/* ---- Listing ---- */

static void on_page(const cJSON *reply)
{
	const cJSON *pair, *last = NULL;

	/* The header has the newest revision, whichever was asked for, so keep the first page's. */
	if (mirror.revision == 0)
		mirror.revision = protojson_revision(reply);
	mirror.page_size = MIN(mirror.page_size * 2, PAGE_MAX);
	cJSON_ArrayForEach (pair, json_get(reply, "kvs")) {
		apply_pair(pair, EVENT_PUT);
		last = pair;
	}
	free(take_pointer(mirror.next_key));
	if (cJSON_IsTrue(json_get(reply, "more"))) {
		size_t size;
		cleanup_free char *key = protojson_bytes(last, "key", &size);

		/* A key with a NUL appended is the next possible one. */
		mirror.next_key = protojson_encode(key, size + 1);
		return;
	}
	mirror.needs_write = true;
	exports_resend_all();
}

static void on_page_failed(int error)
{
	if (error == -ENOTCONN) /* the next server can give the same page */
		return;
	if (error == -EMSGSIZE && mirror.page_size > 1) {
		mirror.page_size = MAX(mirror.page_size / 16, 1);
		return;
	}
	if (error == -EMSGSIZE)
		log_warning("cannot list the keys: one under " KEY_PREFIX
			    " is too large; delete it");
	mirror_restart(); /* etcd may have compacted our revision away */
}

static struct rpc listing = {
	.purpose = "list the keys",
	.timeout_ms = PAGE_TIMEOUT_MS,
	.replied = on_page,
	.failed = on_page_failed,
};

static void request_page(void)
{
	cleanup_free char *end = protojson_encode_text(KEY_RANGE_END);

	rpc_start(&listing, "kv/range",
		  "{\"key\":\"%s\",\"range_end\":\"%s\",\"limit\":%u,\"revision\":\"%" PRId64 "\"}",
		  mirror.next_key, end, mirror.page_size, mirror.revision);
}

/* ---- Watching ---- */

static struct rpc watch;

static bool history_is_lost(const cJSON *reply)
{
	if (protojson_number(reply, "compact_revision"))
		return true;
	/* A cluster that was restored from a backup would silently wait to reach our revision. */
	return cJSON_IsTrue(json_get(reply, "created")) &&
	       protojson_revision(reply) < mirror.revision;
}

static void on_events(const cJSON *reply)
{
	const cJSON *event;

	if (history_is_lost(reply)) {
		log_debug("etcd has no history from revision %" PRId64, mirror.revision);
		mirror_restart();
		return;
	}
	if (cJSON_IsTrue(json_get(reply, "canceled"))) {
		rpc_refuse(&watch, json_text(reply, "cancel_reason"));
		return;
	}
	/* All events of one revision come in one reply, so a watch can resume after the last. */
	cJSON_ArrayForEach (event, json_get(reply, "events")) {
		const cJSON *pair = json_get(event, "kv");
		bool deleted = !strcmp(json_text(event, "type"), "DELETE");

		apply_pair(pair, deleted ? EVENT_DELETE : EVENT_PUT);
		mirror.revision = protojson_number(pair, "mod_revision");
	}
	/* Once there is room again, only a new listing finds the keys that were dropped. */
	if (mirror.overflowed && mirror.set.count < ENTRIES_MAX - ENTRIES_MAX / 10)
		mirror_restart();
}

static void on_watch_failed(int error)
{
	if (error == -EMSGSIZE)
		mirror_restart();
}

static struct rpc watch = {
	.purpose = "watch the keys",
	.timeout_ms = RPC_STREAM,
	.replied = on_events,
	.failed = on_watch_failed,
};

static void start_watch(void)
{
	cleanup_free char *first = protojson_encode_text(KEY_PREFIX);
	cleanup_free char *end = protojson_encode_text(KEY_RANGE_END);

	rpc_start(&watch, "watch",
		  "{\"create_request\":{\"key\":\"%s\",\"range_end\":\"%s\","
		  "\"start_revision\":\"%" PRIu64 "\"}}",
		  first, end, (uint64_t)mirror.revision + 1);
}

/* ---- The table for the workers ---- */

/* Whether a container on this node may be reached is for its network to decide, and not etcd. */
static bool is_remote(const struct mirrored *item)
{
	if (ip_equal(&item->entry.host.ip, &mirror.host_ip) || exports_have(&item->entry.key))
		return false;
	return !item->lease || item->lease != lease_id();
}

static int replace_file(struct shortcut *shortcuts, size_t count)
{
	const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
	cleanup_close int file = openat(mirror.directory, NEW_FILE, flags, 0600);

	if (file < 0)
		return -errno;

	int r = shortcuts_write(file, shortcuts, count);

	if (r < 0)
		return r;
	return or_errno(
		renameat(mirror.directory, NEW_FILE, mirror.directory, SHORTCUTS_REMOTE_FILE));
}

static int write_table(void)
{
	cleanup_free struct shortcut *shortcuts =
		exit_if_null(calloc(mirror.set.count + 1, sizeof(*shortcuts)));
	const struct mirrored *item;
	size_t count = 0;

	entries_for_each (item, &mirror.set) {
		if (!is_remote(item))
			continue;
		shortcuts[count].destination = address_to_endpoint(&item->entry.key);
		shortcuts[count].host = address_to_endpoint(&item->entry.host);
		count++;
	}

	int r = replace_file(shortcuts, count);

	if (r < 0)
		return log_failure(r, "cannot write the table of other nodes' containers: %m");
	log_debug("wrote %zu entries, of revision %" PRId64, count, mirror.revision);
	return 0;
}

void mirror_refresh(void)
{
	mirror.needs_write = true;
}

void mirror_restart(void)
{
	struct mapping *entry;

	rpc_cancel(&listing);
	rpc_cancel(&watch);
	entries_for_each (entry, &mirror.set)
		entries_remove(&mirror.set, entry);
	free(mirror.next_key);
	mirror.next_key = protojson_encode_text(KEY_PREFIX);
	mirror.revision = 0;
	mirror.page_size = PAGE_MAX;
	mirror.overflowed = false;
}

void mirror_open(int runtime_dir, const struct in6_addr *host_ip)
{
	mirror.directory = runtime_dir;
	mirror.host_ip = *host_ip;
	mirror_restart();
}

void mirror_abandon(void)
{
	mirror_restart();
	write_table();
}

void mirror_step(void)
{
	if (mirror.next_key) {
		if (rpc_is_ready(&listing))
			request_page();
		return;
	}
	if (rpc_is_ready(&watch))
		start_watch();
	if (!mirror.needs_write || !gateway_timer_expired(mirror.write_at))
		return;
	if (write_table() < 0) {
		mirror.write_at = now_ms() + WRITE_RETRY_MS;
		return;
	}
	mirror.needs_write = false;
	mirror.write_at = now_ms() + WRITE_EVERY_MS;
}
