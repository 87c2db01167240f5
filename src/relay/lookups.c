/* SPDX-License-Identifier: MIT */
/* The table's memory, and a sequence lock on each slot. */
#include "lookups.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/digest.h"

int lookups_create(void)
{
	cleanup_close int fd = memfd_create("b4ns-lookups", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, sizeof(struct lookups)) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
		return -errno;
	return take_fd(&fd);
}

struct lookups *lookups_map(int fd)
{
	void *table = mmap(NULL, sizeof(struct lookups), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return table == MAP_FAILED ? NULL : table;
}

void lookups_unmap(struct lookups *table)
{
	if (table)
		munmap(table, sizeof(*table));
}

uint32_t lookups_now(void)
{
	return LOOKUP_SECONDS + (uint32_t)(now_ms() / 1000);
}

size_t lookups_first_slot(const struct in6_addr *ip)
{
	const uint64_t digest = digest_add(0, ip, sizeof(*ip));

	return (digest ^ digest >> 32) % LOOKUPS_MAX;
}

bool lookup_is_live(const struct lookup_slot *slot, uint32_t now)
{
	return slot->version % 2 == 0 && slot->used > now - LOOKUP_SECONDS;
}

/* False if the slot was being written meanwhile. */
static bool read_name(struct lookups *table, size_t index, uint32_t version, char *name)
{
	const size_t length = strnlen(table->names[index], B4NS_NAME_SIZE - 1);

	memcpy(name, table->names[index], length);
	name[length] = '\0';
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return __atomic_load_n(&table->slots[index].version, __ATOMIC_RELAXED) == version;
}

int lookups_next(void *data, const struct b4ns_endpoint *to, size_t *cursor,
		 char name[B4NS_NAME_SIZE])
{
	const struct in6_addr ip = address_from_endpoint(to).ip;
	const size_t first = lookups_first_slot(&ip);
	struct lookups *table = data;

	while (*cursor < LOOKUPS_PROBES) {
		const size_t index = (first + (*cursor)++) % LOOKUPS_MAX;
		struct lookup_slot *slot = &table->slots[index];
		const uint32_t version = __atomic_load_n(&slot->version, __ATOMIC_ACQUIRE);

		if (version == 0)
			break;
		if (version % 2 || !ip_equal(&slot->ip, &ip))
			continue;

		const uint32_t now = lookups_now();

		if (!lookup_is_live(slot, now) || !read_name(table, index, version, name))
			continue;
		if (slot->used < now)
			slot->used = now;
		return 1;
	}
	return 0;
}

void lookups_write(struct lookups *table, size_t index, const struct in6_addr *ip, const char *name,
		   uint32_t used)
{
	struct lookup_slot *slot = &table->slots[index];
	const uint32_t odd = slot->version | 1; /* it is already if a writer was killed here */

	__atomic_store_n(&slot->version, odd, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	slot->ip = *ip;
	slot->used = used;
	memcpy(table->names[index], name, strlen(name) + 1);
	__atomic_store_n(&slot->version, (odd + 1) ?: 2, __ATOMIC_RELEASE);
}
