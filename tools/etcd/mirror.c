/* SPDX-License-Identifier: MIT */
#include "mirror.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "exports.h"
#include "gateway.h"
#include "lease.h"
#include "peers/shortcuts.h"
#include "wire.h"

#define ENTRIES_MAX 100000
#define PAGE_MAX 4096
#define PAGE_TIMEOUT_MS 10000
#define WRITE_EVERY_MS 100
#define WRITE_RETRY_MS 5000
#define SHOWN_MAX 64
#define NEW_FILE SHORTCUTS_REMOTE_FILE ".new"

struct mirrored {
	struct mapping entry;
	int64_t lease;
};

static struct {
	struct entries set;
	int directory;
	uint32_t host_ip;
	int64_t revision; /* that the set reflects; 0 before the first page */
	char *cursor;	  /* the next page's first key, encoded; NULL once the listing is whole */
	unsigned page;
	bool changed, overfull;
	int64_t write_at;
} mirror;

/* Cuts bytes down to a short run of printable ASCII. */
static const char *make_printable(char *bytes, size_t size)
{
	for (size_t i = 0; i < MIN(size, SHOWN_MAX); i++)
		if (!isprint((unsigned char)bytes[i]))
			bytes[i] = '?';
	if (size > SHOWN_MAX)
		memcpy(bytes + SHOWN_MAX - 3, "...", 4);
	return bytes;
}

static void store(place key, place host, int64_t lease)
{
	struct mirrored *item = entries_find(&mirror.set, key);

	if (!host) {
		mirror.changed |= item != NULL;
		if (item)
			entries_remove(&mirror.set, &item->entry);
	} else if (item || mirror.set.count < ENTRIES_MAX) {
		item = item ?: entries_add(&mirror.set, key, sizeof(*item));
		/* bypass4netns writes each of its keys again every ten seconds. */
		mirror.changed |= item->entry.host != host;
		item->entry.host = host;
		item->lease = lease;
	} else if (!mirror.overfull) {
		log_warning("etcd has more than %d entries: the rest get no shortcut", ENTRIES_MAX);
		mirror.overfull = true;
	}
}

/* A value that is ignored still displaces the one before it. */
static void apply(const cJSON *pair, bool deleted)
{
	size_t key_size, value_size;
	cleanup_free char *key_bytes = wire_bytes(pair, "key", &key_size);
	cleanup_free char *value_bytes = wire_bytes(pair, "value", &value_size);
	place key = place_parse(PREFIX, key_bytes, key_size);
	place host = place_parse("", value_bytes, value_size);
	int64_t lease = wire_number(pair, "lease");
	const char *fault = NULL;

	if (!ip_suits_container(PLACE_IP(key)))
		fault = "the key does not end in a private IPV4:PORT";
	else if (!host)
		fault = "the value is not IPV4:PORT";
	else if (!ip_suits_host(PLACE_IP(host)))
		fault = "the value is a loopback, unspecified, link-local or multicast address";

	if (fault && !deleted)
		log_warning("ignoring '%s' = '%s': %s", make_printable(key_bytes, key_size),
			    make_printable(value_bytes, value_size), fault);
	if (fault || deleted)
		host = 0;
	if (ip_suits_container(PLACE_IP(key))) {
		store(key, host, lease);
		exports_observe(key, host, lease);
	}
}

static void on_page(const cJSON *reply)
{
	const cJSON *pair, *last = NULL;

	/* The header has the newest revision, whichever was asked for. */
	mirror.revision = mirror.revision ?: wire_revision(reply);
	mirror.page = MIN(mirror.page * 2, PAGE_MAX);
	cJSON_ArrayForEach (pair, json_get(reply, "kvs")) {
		apply(pair, false);
		last = pair;
	}
	free(take_pointer(mirror.cursor));
	if (cJSON_IsTrue(json_get(reply, "more"))) {
		size_t size;
		cleanup_free char *key = wire_bytes(last, "key", &size);

		mirror.cursor = wire_encode(key, size + 1); /* with a NUL, the next possible key */
	} else {
		mirror.changed = true;
		exports_restore();
	}
}

static void on_page_failed(int error)
{
	if (error == -ENOTCONN) /* any member can give the same page */
		return;
	if (error == -EMSGSIZE && mirror.page > 1) {
		mirror.page = MAX(mirror.page / 16, 1);
		return;
	}
	if (error == -EMSGSIZE)
		log_warning("cannot list the keys: one under " PREFIX " is too large; delete it");
	mirror_restart(); /* the revision may have been compacted */
}

static void on_events(const cJSON *reply);

static void on_watch_failed(int error)
{
	if (error == -EMSGSIZE)
		mirror_restart();
}

static struct call range = { "list the keys", PAGE_TIMEOUT_MS, on_page, on_page_failed };
static struct call watch = { "watch the keys", 0, on_events, on_watch_failed };

static void on_events(const cJSON *reply)
{
	const cJSON *event;

	/* A cluster that was restored from a backup would wait in silence for our revision. */
	if (wire_number(reply, "compact_revision") ||
	    (cJSON_IsTrue(json_get(reply, "created")) && wire_revision(reply) < mirror.revision)) {
		log_debug("etcd has no history from revision %" PRId64, mirror.revision);
		mirror_restart();
		return;
	}
	if (cJSON_IsTrue(json_get(reply, "canceled"))) {
		call_refuse(&watch, json_text(reply, "cancel_reason"));
		return;
	}
	/* The events of one revision come in one reply. */
	cJSON_ArrayForEach (event, json_get(reply, "events")) {
		const cJSON *pair = json_get(event, "kv");

		apply(pair, !strcmp(json_text(event, "type"), "DELETE"));
		mirror.revision = wire_number(pair, "mod_revision");
	}
	if (mirror.overfull && mirror.set.count < ENTRIES_MAX - ENTRIES_MAX / 10)
		mirror_restart();
}

/* Whether this node's own containers may be reached is for their network to say, not etcd. */
static bool is_remote(const struct mirrored *item)
{
	return PLACE_IP(item->entry.host) != mirror.host_ip && !exports_have(item->entry.key) &&
	       (!item->lease || item->lease != lease_id());
}

static int write_table(void)
{
	cleanup_free struct shortcut *peers =
		exit_if_null(calloc(mirror.set.count + 1, sizeof(*peers)));
	const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
	cleanup_close int file = or_errno(openat(mirror.directory, NEW_FILE, flags, 0600));
	const struct mirrored *item;
	size_t count = 0;

	entries_for_each (item, &mirror.set) {
		if (!is_remote(item))
			continue;
		peers[count].destination = place_to_endpoint(item->entry.key);
		peers[count++].host = place_to_endpoint(item->entry.host);
	}

	int r = file < 0 ? file : shortcuts_write(file, peers, count);

	if (r == 0)
		r = or_errno(renameat(mirror.directory, NEW_FILE, mirror.directory,
				      SHORTCUTS_REMOTE_FILE));
	if (r < 0)
		return log_failure(r, "cannot write the table of other nodes' containers: %m");
	log_debug("wrote %zu entries, of revision %" PRId64, count, mirror.revision);
	return 0;
}

void mirror_refresh(void)
{
	mirror.changed = true;
}

void mirror_restart(void)
{
	struct mapping *entry;

	call_cancel(&range);
	call_cancel(&watch);
	entries_for_each (entry, &mirror.set)
		entries_remove(&mirror.set, entry);
	free(mirror.cursor);
	mirror.cursor = wire_encode_text(PREFIX);
	mirror.revision = 0;
	mirror.page = PAGE_MAX;
	mirror.overfull = false;
}

void mirror_open(int runtime_dir, uint32_t host_ip)
{
	mirror.directory = runtime_dir;
	mirror.host_ip = host_ip;
	mirror_restart();
}

void mirror_abandon(void)
{
	mirror_restart();
	write_table();
}

void mirror_step(void)
{
	if (call_is_ready(mirror.cursor ? &range : &watch)) {
		cleanup_free char *first = wire_encode_text(PREFIX);
		cleanup_free char *end = wire_encode_text(PREFIX_END);

		if (mirror.cursor)
			call_start(&range, "kv/range",
				   "{\"key\":\"%s\",\"range_end\":\"%s\",\"limit\":%u,"
				   "\"revision\":\"%" PRId64 "\"}",
				   mirror.cursor, end, mirror.page, mirror.revision);
		else
			call_start(&watch, "watch",
				   "{\"create_request\":{\"key\":\"%s\",\"range_end\":\"%s\","
				   "\"start_revision\":\"%" PRIu64 "\"}}",
				   first, end, (uint64_t)mirror.revision + 1);
	}
	if (mirror.changed && !mirror.cursor && is_due(mirror.write_at)) {
		mirror.changed = write_table() < 0;
		mirror.write_at = now_ms() + (mirror.changed ? WRITE_RETRY_MS : WRITE_EVERY_MS);
	}
}
