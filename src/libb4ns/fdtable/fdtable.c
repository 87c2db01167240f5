/* SPDX-License-Identifier: MIT */
/*
 * State for sockets, keyed by SO_COOKIE.
 *
 * Nobody tells us of a close. Instead each tracked socket is put in a private
 * epoll set, which holds no reference and from which the kernel removes a file
 * when it is freed. A sweep keeps the records that the set still lists. It
 * runs whenever the table has doubled, so its cost for each record is constant.
 */
#include "fdtable.h"

#include "base/cleanup.h"
#include "base/procfs.h"
#include "base/sock.h"
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>

#define FIRST_SWEEP 64
#define SLOW_SWEEP 4096 /* records; each takes about 1 µs */

struct record {
	struct record *next;
	uint64_t cookie;
	bool alive;
	max_align_t state[];
};

/* A slot is free if its record's cookie is 0. */
struct fdtable_slots {
	size_t end; /* all from here on are free */
	max_align_t records[];
};

struct b4ns_fdtable {
	struct record **buckets;
	size_t bucket_count, count, sweep_at, limit, state_size;
	void (*release)(void *state);
	int living;		     /* the epoll set */
	struct fdtable_slots *slots; /* or NULL, for the heap */
	size_t first_free;	     /* no slot before it is */
	time_t full_at;		     /* the second in which a sweep last left it full */
};

static size_t record_size(size_t state_size)
{
	return sizeof(struct record) +
	       ((state_size + _Alignof(max_align_t) - 1) & -_Alignof(max_align_t));
}

static size_t store_size(size_t state_size, size_t count)
{
	return sizeof(struct fdtable_slots) + count * record_size(state_size);
}

static struct record *slot(const struct b4ns_fdtable *table, size_t index)
{
	return (void *)((char *)table->slots + store_size(table->state_size, index));
}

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

/* Gives the pages after the last record back. */
static void trim_slots(struct b4ns_fdtable *table)
{
	size_t page = getpagesize(), old_size = store_size(table->state_size, table->slots->end);

	while (table->slots->end && !slot(table, table->slots->end - 1)->cookie)
		table->slots->end--;

	size_t size =
		(store_size(table->state_size, table->slots->end + FIRST_SWEEP) + page - 1) & -page;
	if (size < old_size)
		madvise((char *)table->slots + size, old_size - size, MADV_REMOVE);
}

void *map_shared(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

int fdtable_store_open(struct fdtable_store *store, size_t state_size, size_t limit)
{
	*store = (struct fdtable_store){ map_shared(store_size(state_size, limit)), state_size,
					 limit };
	store->living = store->slots ? or_errno(epoll_create1(EPOLL_CLOEXEC)) : -ENOMEM;
	return store->living < 0 ? store->living : 0;
}

void fdtable_store_close(struct fdtable_store *store)
{
	if (store->slots) {
		munmap(take_pointer(store->slots), store_size(store->state_size, store->limit));
		close_fd(&store->living);
	}
}

static size_t bucket_of(const struct b4ns_fdtable *table, uint64_t cookie)
{
	/* Cookies count up, so they need no mixing. */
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

/* Sizes the table for the records that it may have at the next sweep. */
static int resize(struct b4ns_fdtable *table)
{
	struct record **old = table->buckets;
	size_t old_count = table->bucket_count;

	table->sweep_at = table->count * 2 > FIRST_SWEEP ? table->count * 2 : FIRST_SWEEP;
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

int fdtable_new_in(struct b4ns_fdtable **table, const struct fdtable_store *store,
		   void (*release)(void *state))
{
	struct b4ns_fdtable *t = malloc(sizeof(*t));

	if (!t)
		return -ENOMEM;
	*t = (struct b4ns_fdtable){ .limit = store->limit,
				    .state_size = store->state_size,
				    .release = release,
				    .slots = store->slots };
	t->living = or_errno(t->slots ? fcntl(store->living, F_DUPFD_CLOEXEC, 0)
				      : epoll_create1(EPOLL_CLOEXEC));
	for (size_t i = 0; t->slots && i < t->slots->end; i++)
		t->count += slot(t, i)->cookie != 0;

	int r = t->living < 0 ? t->living : resize(t);
	if (r < 0) {
		b4ns_fdtable_free(t);
		return r;
	}
	for (size_t i = 0; t->slots && i < t->slots->end; i++) {
		struct record *record = slot(t, i);

		record->next = NULL;
		record->alive = false;
		if (record->cookie)
			*link_to(t, record->cookie) = record;
	}
	*table = t;
	return 0;
}

int b4ns_fdtable_new(struct b4ns_fdtable **table, size_t state_size, size_t limit,
		     void (*release)(void *state))
{
	return state_size > SIZE_MAX - sizeof(struct record)
		       ? -EINVAL
		       : fdtable_new_in(table, &(struct fdtable_store){ NULL, state_size, limit },
					release);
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
	close_fd(&table->living);
	free(table->buckets);
	free(table);
}

size_t fdtable_count(const struct b4ns_fdtable *table)
{
	return table->count;
}

int b4ns_fdtable_sweep(struct b4ns_fdtable *table)
{
	if (table->count == 0)
		return 0;

	cleanup_close int info = fdinfo_open_own(table->living);
	cleanup_free char *text = NULL;
	struct epoll_line line;
	int r = info < 0 ? info : proc_read_all(info, &text);
	if (r < 0)
		return r;

	for (const char *cursor = text; epoll_line_next(&cursor, &line);) {
		struct record *record = *link_to(table, line.data);

		if (record)
			record->alive = true;
	}
	for (size_t i = 0; i < table->bucket_count; i++) {
		for (struct record **link = &table->buckets[i]; *link;) {
			if ((*link)->alive) {
				(*link)->alive = false;
				link = &(*link)->next;
			} else {
				drop(table, link);
			}
		}
	}
	if (table->slots)
		trim_slots(table);
	r = resize(table);
	return r < 0 ? r : (int)table->count;
}

/* A large table that is full is swept once a second, so that refusals are quick. */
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

	/* EEXIST: it was tracked and forgotten under this number before. */
	struct epoll_event event = { .data.u64 = cookie };
	if (epoll_ctl(table->living, EPOLL_CTL_ADD, sock, &event) < 0 && errno != EEXIST)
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
	struct record *record = table->count ? *link_to(table, sock_cookie(sock)) : NULL;

	return record ? record->state : NULL;
}

void *b4ns_fdtable_next(const struct b4ns_fdtable *table, const void *previous)
{
	const struct record *from = previous ? record_of(previous) : NULL;
	struct record *next = from ? from->next : NULL;

	for (size_t i = from ? bucket_of(table, from->cookie) + 1 : 0;
	     !next && i < table->bucket_count; i++)
		next = table->buckets[i];
	return next ? next->state : NULL;
}

void b4ns_fdtable_forget(struct b4ns_fdtable *table, void *state)
{
	struct record **link = state ? link_to(table, record_of(state)->cookie) : NULL;

	if (link && *link)
		drop(table, link);
}
