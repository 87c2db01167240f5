/* SPDX-License-Identifier: MIT */
#include "syscalls.h"

#include <seccomp.h>
#include <string.h>

#include "base/cleanup.h"
#include "traps.h"

/* Since Linux 4.3, i386 has a number for each socket call: socket to shutdown. */
#define I386_SOCKET_FIRST 359
#define I386_SOCKET_LAST 373

static const char *const harmless[] = { "close", "fcntl", "exit", "exit_group" };

/* Negative if the architecture has no such call. */
static int resolve(uint32_t arch, const char *name)
{
	int nr = seccomp_syscall_resolve_name_arch(arch, name);

	if (nr >= 0 || arch != SCMP_ARCH_X86)
		return nr;
	/* By name, libseccomp gives a pseudo number for whatever socketcall multiplexes. */
	for (nr = I386_SOCKET_FIRST; nr <= I386_SOCKET_LAST; nr++) {
		cleanup_free char *direct = seccomp_syscall_resolve_num_arch(arch, nr);

		if (direct && !strcmp(direct, name))
			return nr;
	}
	return -1;
}

static void add(struct syscall_map *map, const struct trap_arch *arch, const struct trap *trap)
{
	int nr = resolve(arch->token, trap->name);

	if (nr >= 0 && map->count < ARRAY_SIZE(map->numbers))
		map->numbers[map->count++] =
			(struct syscall_number){ arch->audit,	      nr,
						 trap->kind,	      trap->when.mask[0],
						 trap->when.value[0], arch->compat };
}

void syscall_map_init(struct syscall_map *map, unsigned traps)
{
	map->count = 0;
	for (const struct trap_arch *arch = trap_arches; arch->name; arch++) {
		for (const struct trap *trap = trap_table; trap->name; trap++) {
			if (!trap->refusal &&
			    (trap->group & (traps | B4NS_TRAP_CORE | B4NS_TRAP_NAMES)))
				add(map, arch, trap);
			if (trap->also.mask[0] && trap->when.mask[0])
				add(map, arch,
				    &(struct trap){ trap->name, .kind = SYSCALL_PASS_THROUGH,
						    .when = trap->also });
		}
		for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
			add(map, arch, &(struct trap){ harmless[i], .kind = SYSCALL_PASS_THROUGH });
	}
}

const struct syscall_number *syscall_map_find(const struct syscall_map *map,
					      const struct seccomp_data *data)
{
	for (size_t i = 0; i < map->count; i++) {
		const struct syscall_number *number = &map->numbers[i];

		/* A runtime may report every clone or unshare, for reasons of its own. */
		if (number->nr == data->nr && number->arch == data->arch &&
		    (data->args[0] & number->mask) == number->value)
			return number;
	}
	return NULL;
}
