/* SPDX-License-Identifier: MIT */
/*
 * without FEATURE,... -- COMMAND
 *
 * Runs COMMAND on a kernel that looks older: a seccomp filter answers each feature's call with
 * the error of a kernel that lacks it. The filter needs no_new_privs, so COMMAND cannot use a
 * set-user-ID program such as newuidmap.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Spelled out, since the headers may be as old as the kernels that are imitated. */
#define THREAD_PIDFD O_EXCL
#define NOTIF_SET_FLAGS _IOW('!', 4, uint64_t)
#define WAIT_KILLABLE_RECV (1U << 5)
#define NETNS_COOKIE 71
#define BUF_LOCK 72

#define IS(arg, value)                                                                             \
	{                                                                                          \
		arg, SCMP_CMP_MASKED_EQ, UINT32_MAX, value                                         \
	}
#define HAS(arg, bit)                                                                              \
	{                                                                                          \
		arg, SCMP_CMP_MASKED_EQ, bit, bit                                                  \
	}

static const struct rule {
	const char *feature;
	int call;
	int error;
	unsigned int n_args;
	struct scmp_arg_cmp args[2];
} rules[] = {
	{ "buf-lock",
	  SCMP_SYS(getsockopt),
	  ENOPROTOOPT,
	  2,
	  { IS(1, SOL_SOCKET), IS(2, BUF_LOCK) } },
	{ "kcmp", SCMP_SYS(kcmp), ENOSYS },
	{ "landlock", SCMP_SYS(landlock_create_ruleset), ENOSYS },
	{ "netns-cookie",
	  SCMP_SYS(getsockopt),
	  ENOPROTOOPT,
	  2,
	  { IS(1, SOL_SOCKET), IS(2, NETNS_COOKIE) } },
	{ "notify", SCMP_SYS(seccomp), EOPNOTSUPP, 1, { IS(0, SECCOMP_GET_ACTION_AVAIL) } },
	{ "pidfd-getfd", SCMP_SYS(pidfd_getfd), ENOSYS },
	{ "pidfd-thread", SCMP_SYS(pidfd_open), EINVAL, 1, { HAS(1, THREAD_PIDFD) } },
	{ "process-vm", SCMP_SYS(process_vm_readv), ENOSYS },
	{ "process-vm", SCMP_SYS(process_vm_writev), ENOSYS },
	{ "sock-diag",
	  SCMP_SYS(socket),
	  EPROTONOSUPPORT,
	  2,
	  { IS(0, AF_NETLINK), IS(2, NETLINK_SOCK_DIAG) } },
	{ "sync-wake-up", SCMP_SYS(ioctl), EINVAL, 1, { IS(1, NOTIF_SET_FLAGS) } },
	{ "wait-killable", SCMP_SYS(seccomp), EINVAL, 1, { HAS(1, WAIT_KILLABLE_RECV) } },
};

static void check(int result, const char *what)
{
	if (result < 0)
		errx(125, "%s: %s", what, strerror(-result));
}

static void hide(scmp_filter_ctx filter, const char *feature)
{
	bool known = false;

	for (const struct rule *r = rules; r < rules + sizeof(rules) / sizeof(*rules); r++) {
		if (strcmp(r->feature, feature) != 0)
			continue;
		check(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(r->error), r->call, r->n_args,
					     r->args),
		      feature);
		known = true;
	}
	if (!known)
		errx(2, "unknown feature '%s'", feature);
}

int main(int argc, char **argv)
{
	if (argc < 4 || strcmp(argv[2], "--") != 0)
		errx(2, "usage: without FEATURE,... -- COMMAND");

	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW),
	      "other architectures");
	for (const char *feature; (feature = strsep(&argv[1], ","));)
		hide(filter, feature);
	check(seccomp_load(filter), "loading the filter");

	execvp(argv[3], argv + 3);
	err(127, "%s", argv[3]);
}
