/* SPDX-License-Identifier: MIT */
/* A hash table from socket cookies to records. See fdtable.h. */
#include "fdtable.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/procfs.h"
#include "base/sock.h"

/* In records. A sweep takes about 1 µs for each. */
#define FIRST_SWEEP 64
#define SLOW_SWEEP 4096

struct record {
	struct record *next; /* in its bucket */
	uint64_t cookie;
	bool marked; /* during a sweep: the liveness epoll lists it */
	max_align_t state[];
};

/* A store's array of records. A slot is free if its record's cookie is 0. */
struct fdtable_slots {
	size_t end; /* all from here on are free */
	max_align_t records[];
};

struct b4ns_fdtable {
	struct record **buckets;
	size_t bucket_count;
	size_t count, limit;
	size_t sweep_at; /* the count at which the next sweep is due */
	size_t state_size;
	void (*release)(void *state);
	int liveness_epoll;
	struct fdtable_slots *slots; /* NULL if the records are on the heap */
	size_t first_free;	     /* no slot before this one is free */
	time_t full_at;		     /* the second in which a sweep last left the table full */
};

static size_t record_size(size_t state_size)
{
	return sizeof(struct record) + roundup(state_size, _Alignof(max_align_t));
}

static size_t store_size(size_t state_size, size_t count)
{
	return sizeof(struct fdtable_slots) + count * record_size(state_size);
}

static struct record *slot(const struct b4ns_fdtable *table, size_t index)
{
	return (void *)((char *)table->slots + store_size(table->state_size, index));
}

/* A zeroed record, or NULL. The caller has checked the limit, so a store has a free slot. */
static struct record *new_record(struct b4ns_fdtable *table)
{
	if (!table->slots)
		return calloc(1, sizeof(struct record) + table->state_size);
	while (slot(table, table->first_free)->cookie)
		table->first_free++;
	if (table->slots->end <= table->first_free)
		table->slots->end = table->first_free + 1;
	return memset(slot(table, table->first_free), 0, record_size(table->state_size));
}

/* Returns the pages after the last record to the kernel, but for room for a few more records. */
static void trim_slots(struct b4ns_fdtable *table)
{
	struct fdtable_slots *slots = table->slots;
	size_t page_size = getpagesize();
	size_t old_size = store_size(table->state_size, slots->end);

	while (slots->end && !slot(table, slots->end - 1)->cookie)
		slots->end--;

	size_t size = roundup(store_size(table->state_size, slots->end + FIRST_SWEEP), page_size);
	if (size < old_size)
		madvise((char *)slots + size, old_size - size, MADV_REMOVE);
}

void *map_shared(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

int fdtable_store_open(struct fdtable_store *store, size_t state_size, size_t limit)
{
	*store = (struct fdtable_store){
		.slots = map_shared(store_size(state_size, limit)),
		.state_size = state_size,
		.limit = limit,
		.liveness_epoll = -1,
	};
	if (!store->slots)
		return -ENOMEM;
	store->liveness_epoll = epoll_create1(EPOLL_CLOEXEC);
	return store->liveness_epoll < 0 ? -errno : 0;
}

void fdtable_store_close(struct fdtable_store *store)
{
	if (!store->slots)
		return;
	munmap(take_pointer(store->slots), store_size(store->state_size, store->limit));
	close_fd(&store->liveness_epoll);
}

static size_t bucket_of(const struct b4ns_fdtable *table, uint64_t cookie)
{
	/* Cookies come from a counter, so they need no hashing. */
	return cookie % table->bucket_count;
}

/* The link that points at the cookie's record, or at the NULL that ends its chain. */
static struct record **link_to(const struct b4ns_fdtable *table, uint64_t cookie)
{
	struct record **link = &table->buckets[bucket_of(table, cookie)];

	while (*link && (*link)->cookie != cookie)
		link = &(*link)->next;
	return link;
}

static const struct record *record_of(const void *state)
{
	return (const void *)((const char *)state - offsetof(struct record, state));
}

static void drop(struct b4ns_fdtable *table, struct record **link)
{
	struct record *record = *link;

	*link = record->next;
	table->count--;
	if (table->release)
		table->release(record->state);
	record->cookie = 0;
	table->first_free = 0;
	if (!table->slots)
		free(record);
}

/* Schedules the next sweep, and makes a bucket for each record that there may be by then. */
static int resize(struct b4ns_fdtable *table)
{
	struct record **old = table->buckets;
	size_t old_count = table->bucket_count;

	table->sweep_at = MAX(table->count * 2, FIRST_SWEEP);
	if (old_count == table->sweep_at)
		return 0;

	struct record **buckets = calloc(table->sweep_at, sizeof(struct record *));
	if (!buckets)
		return -ENOMEM;
	table->buckets = buckets;
	table->bucket_count = table->sweep_at;
	for (size_t i = 0; i < old_count; i++) {
		while (old[i]) {
			struct record *record = old[i];
			struct record **head = &buckets[bucket_of(table, record->cookie)];

			old[i] = record->next;
			record->next = *head;
			*head = record;
		}
	}
	free(old);
	return 0;
}

/* Takes over the records that an earlier table left in the store. Their links are stale. */
static int open_in_store(struct b4ns_fdtable *table, const struct fdtable_store *store)
{
	table->liveness_epoll = fcntl(store->liveness_epoll, F_DUPFD_CLOEXEC, 0);
	if (table->liveness_epoll < 0)
		return -errno;

	for (size_t i = 0; i < table->slots->end; i++)
		if (slot(table, i)->cookie)
			table->count++;

	int r = resize(table);
	if (r < 0)
		return r;

	for (size_t i = 0; i < table->slots->end; i++) {
		struct record *record = slot(table, i);

		record->next = NULL;
		record->marked = false;
		if (record->cookie)
			*link_to(table, record->cookie) = record;
	}
	return 0;
}

static int open_on_heap(struct b4ns_fdtable *table)
{
	table->liveness_epoll = epoll_create1(EPOLL_CLOEXEC);
	if (table->liveness_epoll < 0)
		return -errno;
	return resize(table);
}

int fdtable_new_in(struct b4ns_fdtable **table, const struct fdtable_store *store,
		   void (*release)(void *state))
{
	struct b4ns_fdtable *made = malloc(sizeof(*made));

	if (!made)
		return -ENOMEM;
	*made = (struct b4ns_fdtable){
		.limit = store->limit,
		.state_size = store->state_size,
		.release = release,
		.slots = store->slots,
	};

	int r = store->slots ? open_in_store(made, store) : open_on_heap(made);
	if (r < 0) {
		b4ns_fdtable_free(made);
		return r;
	}
	*table = made;
	return 0;
}

int b4ns_fdtable_new(struct b4ns_fdtable **table, size_t state_size, size_t limit,
		     void (*release)(void *state))
{
	const struct fdtable_store heap = { .slots = NULL,
					    .state_size = state_size,
					    .limit = limit };

	if (state_size > SIZE_MAX - sizeof(struct record))
		return -EINVAL;
	return fdtable_new_in(table, &heap, release);
}

void b4ns_fdtable_free(struct b4ns_fdtable *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < table->bucket_count; i++) {
		for (struct record *record = table->buckets[i], *next; record; record = next) {
			next = record->next;
			if (table->release)
				table->release(record->state);
			if (!table->slots)
				free(record);
		}
	}
	close_fd(&table->liveness_epoll);
	free(table->buckets);
	free(table);
}

size_t fdtable_count(const struct b4ns_fdtable *table)
{
	return table->count;
}

/* Marks the records whose sockets still exist. A registration's data word is the cookie. */
static int mark_live(struct b4ns_fdtable *table)
{
	cleanup_close int fdinfo = fdinfo_open_own(table->liveness_epoll);
	if (fdinfo < 0)
		return fdinfo;

	cleanup_free char *text = NULL;
	int r = proc_read_all(fdinfo, &text);
	if (r < 0)
		return r;

	struct epoll_line line;
	for (const char *cursor = text; epoll_line_next(&cursor, &line);) {
		struct record *record = *link_to(table, line.data);

		if (record)
			record->marked = true;
	}
	return 0;
}

static void drop_unmarked(struct b4ns_fdtable *table)
{
	for (size_t i = 0; i < table->bucket_count; i++) {
		for (struct record **link = &table->buckets[i]; *link;) {
			if ((*link)->marked) {
				(*link)->marked = false;
				link = &(*link)->next;
			} else {
				drop(table, link);
			}
		}
	}
}

int b4ns_fdtable_sweep(struct b4ns_fdtable *table)
{
	if (table->count == 0)
		return 0;

	int r = mark_live(table);
	if (r < 0)
		return r;
	drop_unmarked(table);
	if (table->slots)
		trim_slots(table);
	r = resize(table);
	return r < 0 ? r : (int)table->count;
}

/* A large table that stays full is swept at most once a second, so that ENOBUFS is cheap. */
static int make_room(struct b4ns_fdtable *table)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	if (table->count >= table->limit && table->count >= SLOW_SWEEP &&
	    table->full_at == now.tv_sec)
		return -ENOBUFS;

	int r = b4ns_fdtable_sweep(table);
	if (r < 0 || table->count < table->limit)
		return r;
	table->full_at = now.tv_sec;
	return -ENOBUFS;
}

int b4ns_fdtable_track(struct b4ns_fdtable *table, int sock, void **state)
{
	uint64_t cookie = sock_cookie(sock);

	if (!cookie)
		return -errno;

	struct record *known = *link_to(table, cookie);
	if (known) {
		*state = known->state;
		return 0;
	}
	if (table->count >= table->sweep_at || table->count >= table->limit) {
		int r = make_room(table);

		if (r < 0)
			return r;
	}

	/* EEXIST: b4ns_fdtable_forget has left the socket registered, under the same number. */
	struct epoll_event event = { .data.u64 = cookie };
	if (epoll_ctl(table->liveness_epoll, EPOLL_CTL_ADD, sock, &event) < 0 && errno != EEXIST)
		return -errno;

	struct record *record = new_record(table);
	if (!record)
		return -ENOMEM;
	record->cookie = cookie;
	*link_to(table, cookie) = record;
	table->count++;
	*state = record->state;
	return 0;
}

void *b4ns_fdtable_find(const struct b4ns_fdtable *table, int sock)
{
	/* An empty table needs no getsockopt. */
	if (table->count == 0)
		return NULL;

	struct record *record = *link_to(table, sock_cookie(sock));
	return record ? record->state : NULL;
}

void *b4ns_fdtable_next(const struct b4ns_fdtable *table, const void *previous)
{
	size_t bucket = 0;

	if (previous) {
		const struct record *record = record_of(previous);

		if (record->next)
			return record->next->state;
		bucket = bucket_of(table, record->cookie) + 1;
	}
	for (; bucket < table->bucket_count; bucket++)
		if (table->buckets[bucket])
			return table->buckets[bucket]->state;
	return NULL;
}

void b4ns_fdtable_forget(struct b4ns_fdtable *table, void *state)
{
	if (!state)
		return;

	struct record **link = link_to(table, record_of(state)->cookie);
	if (*link)
		drop(table, link);
}
