/* SPDX-License-Identifier: MIT */
/*
 * landlock_create_ruleset: a program is offered only the rights that will hold.
 *
 * Landlock judges whoever makes a call, and we make connect and bind for the
 * program. The kernel lets no other process enter a thread's domain, or learn
 * which threads are in it. So the program sees the ABI before network rights,
 * and a ruleset that asks for them anyway gets that ABI's error.
 *
 * The kernel reads the attributes again. A program that changes them in
 * between deceives only itself.
 */
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "handlers.h"

#define ABI_WITHOUT_NETWORK 3
#define CREATE_RULESET_VERSION (1U << 0)
#define ACCESS_FS_RESOLVE_UNIX (1ULL << 16)
#define SCOPE_ABSTRACT_UNIX_SOCKET (1ULL << 0)

/*
 * The start of struct landlock_ruleset_attr, the same for 32-bit programs. Older headers have less.
 */
struct ruleset_attr {
	uint64_t handled_access_fs, handled_access_net, scoped;
};

static int offered_abi(void)
{
	int abi = or_errno(syscall(SYS_landlock_create_ruleset, NULL, 0, CREATE_RULESET_VERSION));

	return abi < ABI_WITHOUT_NETWORK ? abi : ABI_WITHOUT_NETWORK;
}

/* A kernel gives E2BIG for a field that it does not know, and EINVAL for such a bit. */
static int error_for(const struct ruleset_attr *attr)
{
	if (attr->handled_access_net || (attr->scoped & SCOPE_ABSTRACT_UNIX_SOCKET))
		return -E2BIG;
	return attr->handled_access_fs & ACCESS_FS_RESOLVE_UNIX ? -EINVAL : 0;
}

int handle_landlock_create_ruleset(struct call *call)
{
	struct ruleset_attr attr = { 0 };
	uint64_t address = call->args[0], size = call->args[1];
	uint32_t flags = (uint32_t)call->args[2];

	if (flags == CREATE_RULESET_VERSION && !address && !size)
		return offered_abi();
	/* Another query, or a mistake. Neither makes a ruleset. */
	if (flags || size < sizeof(attr.handled_access_fs))
		return CALL_CONTINUE;

	int r = call_read(call, address, &attr, size < sizeof(attr) ? size : sizeof(attr));
	if (r == 0)
		r = error_for(&attr);
	if (r == 0)
		return CALL_CONTINUE;

	/* A kernel that has Landlock turned off says that first. */
	int abi = offered_abi();
	return abi < 0 ? abi : r;
}
