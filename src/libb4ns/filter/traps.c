/* SPDX-License-Identifier: MIT */
/* The trap table, and the arguments that each trap catches. See traps.h. */
#include "traps.h"

#include <linux/audit.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "sockopts/option_table.h"

/* The cube of calls whose argument has these bits set and those clear. */
#define BITS(arg, set, clear)                                                                      \
	{                                                                                          \
		.mask[arg] = (set) | (clear), .value[arg] = (set)                                  \
	}

const struct trap trap_table[] = {
	/*
	 * Its arguments are in memory, so it is trapped unconditionally. It must come first: unless
	 * socketcall already has an unconditional rule, libseccomp copies each socket rule onto it,
	 * with conditions on the wrong registers.
	 */
	{ "socketcall", B4NS_TRAP_CORE, SYSCALL_SOCKETCALL },
	{ "connect", B4NS_TRAP_CORE, SYSCALL_CONNECT },
	{ "bind", B4NS_TRAP_CORE, SYSCALL_BIND },
	{ "listen", B4NS_TRAP_CORE, SYSCALL_LISTEN },
	{ "setsockopt", B4NS_TRAP_CORE, SYSCALL_SETSOCKOPT }, /* see divide_options */
	{ "epoll_create", B4NS_TRAP_CORE, SYSCALL_EPOLL_CREATE },
	{ "epoll_create1", B4NS_TRAP_CORE, SYSCALL_EPOLL_CREATE1 },
	/*
	 * CLONE_FILES without CLONE_THREAD lets another process race with the caller's descriptors.
	 * CLONE_NEWNET is trapped only to make the caller wait: a runtime starts the container
	 * without waiting for us, and we must see its network namespace before it can leave that.
	 */
	{ "clone", B4NS_TRAP_CORE, SYSCALL_CLONE_FILES, .when = BITS(0, CLONE_FILES, CLONE_THREAD),
	  .or_when = BITS(0, CLONE_NEWNET, 0) },
	{ "unshare", B4NS_TRAP_CORE, SYSCALL_PASS_THROUGH, .when = BITS(0, CLONE_NEWNET, 0) },
	{ "landlock_create_ruleset", B4NS_TRAP_CORE, SYSCALL_LANDLOCK_CREATE_RULESET },
	{ "getsockname", B4NS_TRAP_NAMES, SYSCALL_GETSOCKNAME },
	{ "getpeername", B4NS_TRAP_NAMES, SYSCALL_GETPEERNAME },
	{ "accept", B4NS_TRAP_UNIX | B4NS_TRAP_ACCEPT, SYSCALL_ACCEPT },
	{ "accept4", B4NS_TRAP_UNIX | B4NS_TRAP_ACCEPT, SYSCALL_ACCEPT4 },
	{ "getsockopt", B4NS_TRAP_UNIX, SYSCALL_GETSOCKOPT }, /* see divide_options */
	/* See divide_socket. */
	{ "socket", B4NS_TRAP_UDP | B4NS_TRAP_SOCKET | B4NS_TRAP_EARLY, SYSCALL_SOCKET },
	{ "dup2", B4NS_TRAP_DUP, SYSCALL_DUP2 }, /* see divide_dup */
	{ "dup3", B4NS_TRAP_DUP, SYSCALL_DUP3 },
	/* MSG_FASTOPEN would connect unchecked. A kernel with Fast Open off gives this errno. */
	{ "sendto", B4NS_TRAP_CORE, .fail_with = EOPNOTSUPP, .when = BITS(3, MSG_FASTOPEN, 0) },
	{ "sendmsg", B4NS_TRAP_CORE, .fail_with = EOPNOTSUPP, .when = BITS(2, MSG_FASTOPEN, 0) },
	{ "sendmmsg", B4NS_TRAP_CORE, .fail_with = EOPNOTSUPP, .when = BITS(3, MSG_FASTOPEN, 0) },
	/* seccomp sees neither io_uring's operations nor clone3's flags. Programs expect ENOSYS. */
	{ "io_uring_setup", B4NS_TRAP_CORE, .fail_with = ENOSYS },
	{ "io_uring_enter", B4NS_TRAP_CORE, .fail_with = ENOSYS },
	{ "io_uring_register", B4NS_TRAP_CORE, .fail_with = ENOSYS },
	{ "clone3", B4NS_TRAP_CORE, .fail_with = ENOSYS },
	/* If our listener closed, the container could add its own and answer its own calls. */
	{ "seccomp", B4NS_TRAP_CORE, .fail_with = EBUSY,
	  .when = BITS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0) },
	{ NULL },
};

const struct trap_arch trap_arches[] = {
#if defined(__x86_64__) && defined(__LP64__)
	{ "SCMP_ARCH_X86_64", SCMP_ARCH_X86_64, AUDIT_ARCH_X86_64 },
	{ "SCMP_ARCH_X86", SCMP_ARCH_X86, AUDIT_ARCH_I386, .compat = true },
	{ "SCMP_ARCH_X32", SCMP_ARCH_X32, AUDIT_ARCH_X86_64, .compat = true },
#elif defined(__AARCH64EL__)
	{ "SCMP_ARCH_AARCH64", SCMP_ARCH_AARCH64, AUDIT_ARCH_AARCH64 },
	{ "SCMP_ARCH_ARM", SCMP_ARCH_ARM, AUDIT_ARCH_ARM, .compat = true },
#else
#error "b4ns knows the system call ABIs of x86_64 and aarch64 only"
#endif
	{ NULL },
};

static bool catches_option(const struct trap *trap, unsigned traps, int level, int name)
{
	if ((traps & B4NS_TRAP_UNIX) && option_needs_tcp(level, name))
		return true;
	return trap->kind == SYSCALL_SETSOCKOPT &&
	       !(b4ns_sockopts_classify(level, name, NULL) & B4NS_SOCKOPT_READ_BACK);
}

/* One level's options: first all of them go the way that unknown ones do, then the exceptions. */
static int divide_level(const struct trap *trap, unsigned traps, int level, struct cubes *caught,
			struct cubes *passed)
{
	struct cube options = { .mask[1] = UINT8_MAX, .value[1] = level };
	bool catches_unknown = catches_option(trap, traps, level, UINT8_MAX);

	if (catches_unknown && cubes_move(passed, caught, &options) < 0)
		return -E2BIG;

	struct cubes *usual = catches_unknown ? caught : passed;
	struct cubes *exceptions = catches_unknown ? passed : caught;

	options.mask[2] = UINT8_MAX;
	for (int name = 0; name <= UINT8_MAX; name++) {
		if (catches_option(trap, traps, level, name) == catches_unknown)
			continue;
		options.value[2] = name;
		if (cubes_move(usual, exceptions, &options) < 0)
			return -E2BIG;
	}
	return 0;
}

/*
 * Catches the options of a TCP socket that we must record or emulate. To keep the rules few, only
 * the low eight bits of the level and the name are tested. That is safe: a larger level may be
 * trapped needlessly, and a larger name that passes is not an option of these levels.
 */
static int divide_options(const struct trap *trap, unsigned traps, struct cubes *caught,
			  struct cubes *passed)
{
	static const int levels[] = { SOL_SOCKET, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP };

	for (size_t i = 0; i < ARRAY_SIZE(levels); i++) {
		int r = divide_level(trap, traps, levels[i], caught, passed);

		if (r < 0)
			return r;
	}
	return 0;
}

/*
 * A trapped call can fail with EINTR, and dash does not retry a redirection's dup2. Shells
 * redirect descriptors below 10, so a dup2 onto one of those is caught only if both descriptors
 * are from 3 to 9. That passes the standard streams, and restoring the copies that a shell saves
 * from 10 up. To keep the rules few, only the low 8 bits of the old descriptor are tested, and
 * the low 16 of the new one.
 */
static int divide_dup(struct cubes *caught, struct cubes *passed)
{
	/* Aligned blocks whose sizes are powers of two, so that each is one masked comparison. */
	static const struct {
		uint16_t first, count;
	} three_to_nine[] = { { 3, 1 }, { 4, 4 }, { 8, 2 } };
	const struct cube onto_0_to_7 = BITS(1, 0, UINT16_MAX - 7);
	const struct cube onto_8_or_9 = BITS(1, 8, UINT16_MAX - 9);

	/* Start from catching everything. */
	*caught = (struct cubes){ .count = 1 };
	passed->count = 0;
	if (cubes_move(caught, passed, &onto_0_to_7) < 0 ||
	    cubes_move(caught, passed, &onto_8_or_9) < 0)
		return -E2BIG;

	for (size_t from = 0; from < ARRAY_SIZE(three_to_nine); from++) {
		for (size_t to = 0; to < ARRAY_SIZE(three_to_nine); to++) {
			const struct cube both = {
				.mask[0] = (uint8_t) ~(three_to_nine[from].count - 1),
				.mask[1] = (uint16_t) ~(three_to_nine[to].count - 1),
				.value[0] = three_to_nine[from].first,
				.value[1] = three_to_nine[to].first,
			};

			if (cubes_move(passed, caught, &both) < 0)
				return -E2BIG;
		}
	}
	return 0;
}

/* To keep the rules few, only those bits are tested that tell valid families and types apart. */
static int divide_socket(unsigned traps, struct cubes *caught, struct cubes *passed)
{
	/* The bit of SOCK_DGRAM is set in SOCK_RAW and SOCK_PACKET too. */
	const struct cube datagrams = BITS(1, SOCK_DGRAM, 0);
	const struct cube vsock = BITS(0, AF_VSOCK & 32, 0);
	/* AF_INET and AF_INET6 differ in one bit, and only SOCK_STREAM has neither of these two. */
	const struct cube tcp = { .mask = { 63 & ~(AF_INET ^ AF_INET6), SOCK_DGRAM | SOCK_RDM },
				  .value = { AF_INET, 0 } };

	if ((traps & (B4NS_TRAP_UDP | B4NS_TRAP_SOCKET)) &&
	    (cubes_move(passed, caught, &datagrams) < 0 || cubes_move(passed, caught, &vsock) < 0))
		return -E2BIG;
	return traps & B4NS_TRAP_EARLY ? cubes_move(passed, caught, &tcp) : 0;
}

int trap_divide(const struct trap *trap, unsigned traps, struct cubes *caught, struct cubes *passed)
{
	/* Start from passing everything. */
	caught->count = 0;
	passed->count = 1;
	passed->items[0] = (struct cube){ 0 };

	if (trap->kind == SYSCALL_SETSOCKOPT || trap->kind == SYSCALL_GETSOCKOPT)
		return divide_options(trap, traps, caught, passed);
	if (trap->kind == SYSCALL_SOCKET)
		return divide_socket(traps, caught, passed);
	if (trap->group == B4NS_TRAP_DUP)
		return divide_dup(caught, passed);

	int r = cubes_move(passed, caught, &trap->when);
	if (r < 0 || !trap->or_when.mask[0])
		return r;
	return cubes_move(passed, caught, &trap->or_when);
}

int traps_check(unsigned traps, struct b4ns_error *error)
{
	if ((traps & B4NS_TRAP_CORE) && !(traps & ~TRAPS_ALL))
		return 0;
	return error_set(error, -EINVAL,
			 "cannot make a filter of traps %#x: use what b4ns_policy_traps returns",
			 traps);
}
