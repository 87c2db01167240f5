/* SPDX-License-Identifier: MIT */
#include "bpf.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mman.h>

#include "sockopts/option_table.h"

#define X32_BIT 0x40000000
#define LAST_NUMBER 560

static const uint32_t arches[] = { SCMP_ARCH_X86_64, SCMP_ARCH_X86, SCMP_ARCH_X32,
				   SCMP_ARCH_AARCH64, SCMP_ARCH_ARM };

scmp_filter_ctx bpf_context(uint32_t default_action)
{
	/* The program is never loaded, so it may have actions that this kernel lacks. */
	if (seccomp_api_get() < 6)
		assert_int_equal(seccomp_api_set(6), 0);

	scmp_filter_ctx ctx = seccomp_init(default_action);

	assert_non_null(ctx);
	foreach (arch, arches)
		if (*arch != seccomp_arch_native())
			assert_int_equal(seccomp_arch_add(ctx, *arch), 0);
	return ctx;
}

void bpf_compile(struct program *program, scmp_filter_ctx ctx)
{
	cleanup_close int fd = memfd_create("bpf", 0);

	assert_int_equal(seccomp_export_bpf(ctx, fd), 0);
	seccomp_release(ctx);
	assert_in_range(lseek(fd, 0, SEEK_CUR), 1, sizeof(program->code));
	program->length =
		pread(fd, program->code, sizeof(program->code), 0) / sizeof(*program->code);
}

uint32_t bpf_run(const struct program *program, const struct call *call, bool *cacheable)
{
	bool number_only = true;
	uint32_t a = 0;

	for (size_t pc = 0; pc < program->length; pc++) {
		const struct sock_filter *op = &program->code[pc];

		switch (op->code) {
		case BPF_LD | BPF_W | BPF_ABS:
			memcpy(&a, (const char *)&call->data + op->k, sizeof(a));
			number_only &= op->k <= offsetof(struct seccomp_data, arch);
			break;
		case BPF_ALU | BPF_AND | BPF_K:
			a &= op->k;
			break;
		case BPF_JMP | BPF_JA:
			pc += op->k;
			break;
		case BPF_JMP | BPF_JEQ: /* BPF_K is 0 */
			pc += a == op->k ? op->jt : op->jf;
			break;
		case BPF_JMP | BPF_JGE:
			pc += a >= op->k ? op->jt : op->jf;
			break;
		case BPF_JMP | BPF_JGT:
			pc += a > op->k ? op->jt : op->jf;
			break;
		case BPF_RET:
			if (cacheable)
				*cacheable = number_only;
			return op->k;
		default:
			fail_msg("unknown BPF instruction %#x", op->code);
		}
	}
	fail_msg("the BPF program runs past its end");
	return 0;
}

bool is_one_of(const char *name, const char *spaced_names)
{
	size_t length = strlen(name);

	for (const char *at = spaced_names; (at = strstr(at, name)); at++)
		if ((at == spaced_names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

/* Small numbers, sparse flags or noise, half of them with garbage in the upper 32 bits. */
static uint64_t random_argument(void)
{
	static const uint32_t flags[] = { CLONE_FILES,
					  CLONE_THREAD,
					  CLONE_NEWUSER,
					  CLONE_NEWNET,
					  MSG_FASTOPEN,
					  MSG_OOB,
					  SECCOMP_FILTER_FLAG_NEW_LISTENER };
	const uint32_t flag = random_item(flags);
	const uint32_t lows[] = { random_bits() % 21, flag | random_item(flags), random_bits() };

	return random_item(lows) | (random_bits() % 2 ? random_bits() << 32 : 0);
}

static void visit_randomly(struct call *call, void (*visit)(const struct call *call), int times)
{
	while (times--) {
		foreach (arg, call->data.args)
			*arg = random_argument();
		visit(call);
	}
}

static void visit_options(struct call *call, void (*visit)(const struct call *call))
{
	static const int levels[] = { SOL_SOCKET,  IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP,
				      IPPROTO_UDP, SOL_TLS,    SOL_NETLINK };

	foreach (level, levels) {
		for (uint64_t i = 0; i < 512; i++) {
			uint64_t garbage = i % 2 ? random_bits() << 32 : 0;

			call->data.args[1] = garbage | *level;
			call->data.args[2] = garbage | i / 2;
			visit(call);
		}
	}
}

static void visit_sockets(struct call *call, void (*visit)(const struct call *call))
{
	static const int protocols[] = { 0, NETLINK_AUDIT };

	/* Also past the numbers whose low six bits are a family's. */
	for (uint64_t i = 0; i < 2ULL * (64 + AF_MAX); i++) {
		for (uint64_t type = 0; type <= SOCK_PACKET; type++) {
			call->data.args[0] = (i % 2 ? random_bits() << 32 : 0) | i / 2;
			call->data.args[1] =
				type | (random_bits() & (SOCK_CLOEXEC | SOCK_NONBLOCK));
			foreach (protocol, protocols) {
				call->data.args[2] = *protocol;
				visit(call);
			}
		}
	}
}

void for_each_call(void (*visit)(const struct call *call))
{
	foreach (arch, arches) {
		for (int nr = 0; nr <= LAST_NUMBER; nr++) {
			bool x32 = *arch == SCMP_ARCH_X32;
			struct call call = { .arch = *arch,
					     .data.arch = x32 ? SCMP_ARCH_X86_64 : *arch,
					     .data.nr = x32 ? nr | X32_BIT : nr };
			cleanup_free char *name =
				seccomp_syscall_resolve_num_arch(*arch, call.data.nr);

			call.name = name;
			if (!name)
				continue;
			visit_randomly(&call, visit, 2);
			if (is_one_of(name,
				      "clone unshare seccomp sendto sendmsg sendmmsg setsockopt "
				      "socketcall socket connect personality dup2 dup3"))
				visit_randomly(&call, visit, 300);
			if (is_one_of(name, "setsockopt getsockopt"))
				visit_options(&call, visit);
			if (!strcmp(name, "socket"))
				visit_sockets(&call, visit);
		}
	}
}

static bool option_is_trapped(uint8_t level, uint8_t name)
{
	return (level == SOL_SOCKET || level == IPPROTO_IP || level == IPPROTO_IPV6 ||
		level == IPPROTO_TCP) &&
	       !(b4ns_sockopts_classify(level, name, NULL) & B4NS_SOCKOPT_READ_BACK);
}

/* The calls in which a Unix socket would show that it is no TCP socket. */
static bool unix_is_trapped(const char *name, uint8_t level, uint8_t option)
{
	if (!is_one_of(name, "setsockopt getsockopt"))
		return is_one_of(name, "accept accept4");
	if (level == SOL_SOCKET)
		return option == SO_DOMAIN || option == SO_PROTOCOL || option == SO_REUSEPORT ||
		       option == SO_TXREHASH;
	return level == IPPROTO_IP || level == IPPROTO_IPV6 || level == IPPROTO_TCP;
}

static bool dup_is_trapped(uint8_t from, uint16_t to)
{
	return to >= 10 || (to >= 3 && from >= 3 && from < 10);
}

/* The kernel refuses the families and types that are trapped besides. */
static bool may_be_tcp(uint64_t family, uint64_t type)
{
	return (family % 64 == AF_INET || family % 64 == AF_INET6) && type % 8 <= SOCK_STREAM;
}

uint32_t expected_action(const struct call *call, unsigned traps)
{
	const __u64 *args = call->data.args;
	const char *name = call->name;

	if (is_one_of(name, "connect bind listen epoll_create epoll_create1 socketcall") ||
	    is_one_of(name, "landlock_create_ruleset") ||
	    (is_one_of(name, "getsockname getpeername") && (traps & B4NS_TRAP_NAMES)) ||
	    (unix_is_trapped(name, args[1], args[2]) && (traps & B4NS_TRAP_UNIX)) ||
	    (is_one_of(name, "socket") && ((args[1] & SOCK_DGRAM) || (args[0] & 32)) &&
	     (traps & (B4NS_TRAP_UDP | B4NS_TRAP_SOCKET))) ||
	    (is_one_of(name, "socket") && may_be_tcp(args[0], args[1]) &&
	     (traps & B4NS_TRAP_EARLY)) ||
	    (is_one_of(name, "dup2 dup3") && dup_is_trapped(args[0], args[1]) &&
	     (traps & B4NS_TRAP_DUP)) ||
	    (is_one_of(name, "clone unshare") && (args[0] & CLONE_NEWNET)) ||
	    (is_one_of(name, "clone") && (args[0] & CLONE_FILES) && !(args[0] & CLONE_THREAD)) ||
	    (is_one_of(name, "setsockopt") && option_is_trapped(args[1], args[2])))
		return SCMP_ACT_NOTIFY;
	if ((is_one_of(name, "sendto sendmmsg") && (args[3] & MSG_FASTOPEN)) ||
	    (is_one_of(name, "sendmsg") && (args[2] & MSG_FASTOPEN)))
		return SCMP_ACT_ERRNO(EOPNOTSUPP);
	if (is_one_of(name, "io_uring_setup io_uring_enter io_uring_register clone3"))
		return SCMP_ACT_ERRNO(ENOSYS);
	if (is_one_of(name, "seccomp") && (args[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER))
		return SCMP_ACT_ERRNO(EBUSY);
	return SCMP_ACT_ALLOW;
}
