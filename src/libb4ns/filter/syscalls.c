/* SPDX-License-Identifier: MIT */
/* The map from system call numbers to kinds, built from the trap table for every ABI. */
#include "syscalls.h"

#include <seccomp.h>
#include <string.h>

#include "base/cleanup.h"
#include "traps.h"

/* Since Linux 4.3, i386 has a number for each socket call: socket to shutdown. */
#define I386_SOCKET_FIRST 359
#define I386_SOCKET_LAST 373

/* The profile of bypass4netns reports these, and we have no use for them. */
static const char *const passed_through[] = { "close", "fcntl", "exit", "exit_group" };

int syscall_resolve(uint32_t arch, const char *name)
{
	int nr = seccomp_syscall_resolve_name_arch(arch, name);

	if (nr >= 0 || arch != SCMP_ARCH_X86)
		return nr;
	/* For a call that socketcall multiplexes, a lookup by name gives only a pseudo number. */
	for (nr = I386_SOCKET_FIRST; nr <= I386_SOCKET_LAST; nr++) {
		cleanup_free char *direct = seccomp_syscall_resolve_num_arch(arch, nr);

		if (direct && !strcmp(direct, name))
			return nr;
	}
	return -1;
}

/* Of `when`, only the condition on argument 0 counts. */
static void add(struct syscall_map *map, const struct trap_arch *arch, const char *name,
		enum syscall_kind kind, const struct cube *when)
{
	int nr = syscall_resolve(arch->token, name);

	if (nr < 0 || map->count == ARRAY_SIZE(map->numbers))
		return;
	map->numbers[map->count++] = (struct syscall_number){
		.arch = arch->audit,
		.nr = nr,
		.kind = kind,
		.mask = when->mask[0],
		.value = when->value[0],
		.compat = arch->compat,
	};
}

void syscall_map_init(struct syscall_map *map, unsigned traps)
{
	const struct cube always = { 0 };

	/* A filter that b4ns did not write may report any of these. */
	traps |= B4NS_TRAP_CORE | B4NS_TRAP_NAMES;

	map->count = 0;
	for (const struct trap_arch *arch = trap_arches; arch->name; arch++) {
		for (const struct trap *trap = trap_table; trap->name; trap++) {
			if (!trap->fail_with && (trap->group & traps))
				add(map, arch, trap->name, trap->kind, &trap->when);
			if (trap->or_when.mask[0])
				add(map, arch, trap->name, SYSCALL_PASS_THROUGH, &trap->or_when);
		}
		for (size_t i = 0; i < ARRAY_SIZE(passed_through); i++)
			add(map, arch, passed_through[i], SYSCALL_PASS_THROUGH, &always);
	}
}

const struct syscall_number *syscall_map_find(const struct syscall_map *map,
					      const struct seccomp_data *data)
{
	for (size_t i = 0; i < map->count; i++) {
		const struct syscall_number *number = &map->numbers[i];

		/* A runtime's own filter may report every clone or unshare, so test the flags. */
		if (number->nr == data->nr && number->arch == data->arch &&
		    (data->args[0] & number->mask) == number->value)
			return number;
	}
	return NULL;
}
