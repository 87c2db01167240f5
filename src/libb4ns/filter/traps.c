/* SPDX-License-Identifier: MIT */
#include "traps.h"

#include <linux/audit.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "sockopts/option_table.h"

#define BITS(arg, set, clear)                                                                      \
	{                                                                                          \
		.mask[arg] = (set) | (clear), .value[arg] = (set)                                  \
	}

const struct trap trap_table[] = {
	/*
	 * Its arguments are in memory, so it is trapped whole. It comes first:
	 * libseccomp copies each later socket rule onto it, with conditions on
	 * the wrong registers, unless it has an unconditional rule.
	 */
	{ "socketcall", B4NS_TRAP_CORE, SYSCALL_SOCKETCALL },
	{ "connect", B4NS_TRAP_CORE, SYSCALL_CONNECT },
	{ "bind", B4NS_TRAP_CORE, SYSCALL_BIND },
	{ "listen", B4NS_TRAP_CORE, SYSCALL_LISTEN },
	{ "setsockopt", B4NS_TRAP_CORE, SYSCALL_SETSOCKOPT }, /* see divide_options */
	{ "epoll_create", B4NS_TRAP_CORE, SYSCALL_EPOLL_CREATE },
	{ "epoll_create1", B4NS_TRAP_CORE, SYSCALL_EPOLL_CREATE1 },
	/*
	 * A runtime does not wait for us, and we must see the container's network
	 * namespace before it can move to a new one. CLONE_NEWNET makes it wait.
	 */
	{ "clone", B4NS_TRAP_CORE, SYSCALL_CLONE_FILES, .when = BITS(0, CLONE_FILES, CLONE_THREAD),
	  .also = BITS(0, CLONE_NEWNET, 0) },
	{ "unshare", B4NS_TRAP_CORE, SYSCALL_PASS_THROUGH, .when = BITS(0, CLONE_NEWNET, 0) },
	{ "landlock_create_ruleset", B4NS_TRAP_CORE, SYSCALL_LANDLOCK_CREATE_RULESET },
	{ "getsockname", B4NS_TRAP_NAMES, SYSCALL_GETSOCKNAME },
	{ "getpeername", B4NS_TRAP_NAMES, SYSCALL_GETPEERNAME },
	{ "accept", B4NS_TRAP_UNIX, SYSCALL_ACCEPT },
	{ "accept4", B4NS_TRAP_UNIX, SYSCALL_ACCEPT4 },
	{ "getsockopt", B4NS_TRAP_UNIX, SYSCALL_GETSOCKOPT }, /* see divide_options */
	/*
	 * SOCK_RAW and SOCK_PACKET have the bit of SOCK_DGRAM too. One bit of the family
	 * tells AF_VSOCK from those in daily use, and keeps the rules few.
	 */
	{ "socket", B4NS_TRAP_UDP | B4NS_TRAP_SOCKET, SYSCALL_SOCKET,
	  .when = BITS(1, SOCK_DGRAM, 0), .also = BITS(0, AF_VSOCK & 32, 0) },
	{ "dup2", B4NS_TRAP_DUP, SYSCALL_DUP2 }, /* see divide_numbers */
	{ "dup3", B4NS_TRAP_DUP, SYSCALL_DUP3 },
	/* A fast open connects. This errno is that of a kernel where it is turned off. */
	{ "sendto", B4NS_TRAP_CORE, .refusal = EOPNOTSUPP, .when = BITS(3, MSG_FASTOPEN, 0) },
	{ "sendmsg", B4NS_TRAP_CORE, .refusal = EOPNOTSUPP, .when = BITS(2, MSG_FASTOPEN, 0) },
	{ "sendmmsg", B4NS_TRAP_CORE, .refusal = EOPNOTSUPP, .when = BITS(3, MSG_FASTOPEN, 0) },
	/* No filter sees a ring's operations or clone3's flags. Programs fall back on ENOSYS. */
	{ "io_uring_setup", B4NS_TRAP_CORE, .refusal = ENOSYS },
	{ "io_uring_enter", B4NS_TRAP_CORE, .refusal = ENOSYS },
	{ "io_uring_register", B4NS_TRAP_CORE, .refusal = ENOSYS },
	{ "clone3", B4NS_TRAP_CORE, .refusal = ENOSYS },
	/* Once our listener is gone, the kernel would let the container answer its own calls. */
	{ "seccomp", B4NS_TRAP_CORE, .refusal = EBUSY,
	  .when = BITS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0) },
	{ NULL },
};

const struct trap_arch trap_arches[] = {
#if defined(__x86_64__) && defined(__LP64__)
	{ "SCMP_ARCH_X86_64", SCMP_ARCH_X86_64, AUDIT_ARCH_X86_64, false },
	{ "SCMP_ARCH_X86", SCMP_ARCH_X86, AUDIT_ARCH_I386, true },
	{ "SCMP_ARCH_X32", SCMP_ARCH_X32, AUDIT_ARCH_X86_64, true },
#elif defined(__AARCH64EL__)
	{ "SCMP_ARCH_AARCH64", SCMP_ARCH_AARCH64, AUDIT_ARCH_AARCH64, false },
	{ "SCMP_ARCH_ARM", SCMP_ARCH_ARM, AUDIT_ARCH_ARM, true },
#else
#error "b4ns knows the system call entries of x86_64 and aarch64 only"
#endif
	{ NULL },
};

bool cube_intersect(struct cube *cube, const struct cube *other)
{
	for (int arg = 0; arg < CUBE_ARGS; arg++)
		if ((cube->value[arg] ^ other->value[arg]) & cube->mask[arg] & other->mask[arg])
			return false;
	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		cube->mask[arg] |= other->mask[arg];
		cube->value[arg] |= other->value[arg];
	}
	return true;
}

static int cubes_add(struct cubes *cubes, const struct cube *cube)
{
	if (cubes->count == ARRAY_SIZE(cubes->items))
		return -E2BIG;
	cubes->items[cubes->count++] = *cube;
	return 0;
}

/* Fixes the bits of region in cube one at a time. Each splits off a half that lies outside. */
static int add_outside(struct cubes *cubes, struct cube cube, const struct cube *region)
{
	for (int arg = 0; arg < CUBE_ARGS; arg++) {
		for (uint32_t bit = 1U << 31; bit; bit >>= 1) {
			if (!(bit & region->mask[arg] & ~cube.mask[arg]))
				continue;
			cube.mask[arg] |= bit;
			cube.value[arg] |= bit & ~region->value[arg];
			if (cubes_add(cubes, &cube) < 0)
				return -E2BIG;
			cube.value[arg] ^= bit;
		}
	}
	return 0;
}

int cubes_move(struct cubes *from, struct cubes *to, const struct cube *region)
{
	for (size_t i = from->count; i-- > 0;) {
		struct cube whole = from->items[i], inside = whole;

		if (!cube_intersect(&inside, region))
			continue;
		from->items[i] = from->items[--from->count];
		if (add_outside(from, whole, region) < 0 || (to && cubes_add(to, &inside) < 0))
			return -E2BIG;
	}
	return 0;
}

static bool catches_option(const struct trap *trap, unsigned traps, int level, int name)
{
	if ((traps & B4NS_TRAP_UNIX) && option_needs_tcp(level, name))
		return true;
	return trap->kind == SYSCALL_SETSOCKOPT &&
	       !(b4ns_sockopts_classify(level, name, NULL) & B4NS_SOCKOPT_READ_BACK);
}

/*
 * Catches the options of a TCP socket that we must record or answer. Eight bits
 * of level and name keep the rules few: a larger level is only trapped
 * needlessly, and a larger name that passes is no option of these levels.
 */
static int divide_options(const struct trap *trap, unsigned traps, struct cubes *caught,
			  struct cubes *passed)
{
	static const int levels[] = { SOL_SOCKET, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP };
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(levels) && r == 0; i++) {
		struct cube option = { .mask[1] = UINT8_MAX, .value[1] = levels[i] };
		bool most = catches_option(trap, traps, levels[i], UINT8_MAX);

		r = most ? cubes_move(passed, caught, &option) : 0;
		option.mask[2] = UINT8_MAX;
		for (int name = 0; name <= UINT8_MAX && r == 0; name++) {
			option.value[2] = name;
			if (catches_option(trap, traps, levels[i], name) != most)
				r = cubes_move(most ? caught : passed, most ? passed : caught,
					       &option);
		}
	}
	return r;
}

/*
 * A shell redirects the numbers below 10, and dash does not try again after EINTR. So a call onto
 * one of those is caught only if both numbers are from 3 to 9. That passes the standard streams,
 * and the copies that a shell saves from 10 on. Sixteen bits of a number keep the rules few.
 */
static int divide_numbers(struct cubes *caught, struct cubes *passed)
{
	static const struct {
		uint16_t first, count;
	} three_to_nine[] = { { 3, 1 }, { 4, 4 }, { 8, 2 } };
	const struct cube below_eight = BITS(1, 0, UINT16_MAX - 7);
	const struct cube eight_or_nine = BITS(1, 8, UINT16_MAX - 9);
	const size_t count = ARRAY_SIZE(three_to_nine);

	*caught = (struct cubes){ .count = 1 };
	passed->count = 0;

	int r = cubes_move(caught, passed, &below_eight)
			?: cubes_move(caught, passed, &eight_or_nine);
	for (size_t from = 0; from < count; from++) {
		for (size_t to = 0; to < count && r == 0; to++) {
			const struct cube both = {
				.mask = { (uint16_t)-three_to_nine[from].count,
					  (uint16_t)-three_to_nine[to].count },
				.value = { three_to_nine[from].first, three_to_nine[to].first },
			};

			r = cubes_move(passed, caught, &both);
		}
	}
	return r;
}

int trap_divide(const struct trap *trap, unsigned traps, struct cubes *caught, struct cubes *passed)
{
	caught->count = 0;
	passed->count = 1;
	passed->items[0] = (struct cube){ 0 };
	if (trap->kind == SYSCALL_SETSOCKOPT || trap->kind == SYSCALL_GETSOCKOPT)
		return divide_options(trap, traps, caught, passed);
	if (trap->group == B4NS_TRAP_DUP)
		return divide_numbers(caught, passed);

	int r = cubes_move(passed, caught, &trap->when);
	return r == 0 && trap->also.mask[0] ? cubes_move(passed, caught, &trap->also) : r;
}

int traps_check(unsigned traps, struct b4ns_error *error)
{
	if ((traps & B4NS_TRAP_CORE) && !(traps & ~TRAPS_ALL))
		return 0;
	return error_set(error, -EINVAL,
			 "cannot make a filter of traps %#x: use what b4ns_policy_traps returns",
			 traps);
}

#define TRAPS_FLAG "--traps="
#define SPACES " \t\n\v\f\r"

/* Profiles are stored, so these spellings and their order cannot change. */
struct traps_word traps_word(unsigned traps)
{
	struct traps_word word;

	snprintf(word.text, sizeof(word.text), TRAPS_FLAG "core%s%s%s%s%s",
		 traps & B4NS_TRAP_NAMES ? ",names" : "", traps & B4NS_TRAP_UNIX ? ",unix" : "",
		 traps & B4NS_TRAP_UDP ? ",udp" : "", traps & B4NS_TRAP_SOCKET ? ",socket" : "",
		 traps & B4NS_TRAP_DUP ? ",dup" : "");
	return word;
}

static unsigned traps_of_word(const char *word, size_t length)
{
	for (unsigned traps = B4NS_TRAP_CORE; traps <= TRAPS_ALL; traps++) {
		const struct traps_word known = traps_word(traps);

		if ((traps & B4NS_TRAP_CORE) && strlen(known.text) == length &&
		    !memcmp(word, known.text, length))
			return traps;
	}
	return 0;
}

int traps_cut_word(char *metadata, struct b4ns_error *error)
{
	const char *word = metadata + strspn(metadata, SPACES);
	char *kept = metadata, *end = metadata;
	unsigned traps = 0;

	while (*word) {
		size_t length = strcspn(word, SPACES);
		size_t step = length + strspn(word + length, SPACES);

		if (strncmp(word, TRAPS_FLAG, strlen(TRAPS_FLAG)) != 0) {
			memmove(kept, word, step);
			end = kept + length;
			kept += step;
		} else if (traps || !(traps = traps_of_word(word, length))) {
			return error_set(error, -EINVAL,
					 "listenerMetadata has an unknown or second " TRAPS_FLAG
					 " word: make the profile again with this version of b4ns");
		}
		word += step;
	}
	*end = '\0';
	return (int)traps;
}
