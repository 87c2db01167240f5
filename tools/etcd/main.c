/* SPDX-License-Identifier: MIT */
/*
 * b4ns-etcd: writes this node's published ports to etcd, and those of other nodes to a table for
 * the workers. Each supervisor starts an instance. One is active, and the others stand by.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "cli/flags.h"
#include "cli/out_of_memory.h"
#include "cli/privileges.h"
#include "exports.h"
#include "gateway.h"
#include "lease.h"
#include "mirror.h"
#include "peers/token.h"

#define LOCK_FILE "etcd.lock"
#define LOCK_RETRY_MS 200
#define SHUTDOWN_MS 1000

/* The bytes of the lock file that are locked. Its contents are the lease's id. */
enum {
	BYTE_PRESENT, /* every instance holds a read lock */
	BYTE_ACTIVE,  /* the active one holds a write lock */
};

/* Indexes into the array for poll. */
enum {
	FD_SIGNALS,
	FD_EXIT,
	FD_ANNOUNCEMENTS,
	FD_COUNT,
};

extern const struct sock_fprog etcd_allowlist; /* from etcd.syscalls */

static struct servers servers;
static const char *endpoints, *host_address;
static int exit_fd = -1;
static bool check_only;

static const struct flag flags[] = {
	{ "endpoints", 0, FLAG_TEXT, &endpoints, "URL[,URL...]",
	  "the members of the etcd cluster" },
	{ "host-address", 0, FLAG_TEXT, &host_address, "ADDR",
	  "the IPv4 address at which other nodes reach this one" },
	{ "cacert", 0, FLAG_TEXT, &servers.cacert, "FILE", "trust only these authorities (PEM)" },
	{ "cert", 0, FLAG_TEXT, &servers.cert, "FILE", "the client certificate (PEM)" },
	{ "key", 0, FLAG_TEXT, &servers.key, "FILE", "its private key (PEM)" },
	{ "exit-fd", 0, FLAG_FD, &exit_fd, "FD",
	  "exit when FD is readable or its other end closes" },
	{ "check", 0, FLAG_BOOL, &check_only, NULL, "only check the flags, and exit" },
	{ 0 },
};

static const struct program program = {
	.name = "b4ns-etcd",
	.usage = "--endpoints URL[,URL...] --host-address ADDR [FLAGS]\n\n"
		 "Shares containers' published ports with other nodes, through etcd.\n",
	.examples = "  b4ns-etcd --endpoints http://192.0.2.9:2379 --host-address 192.0.2.1\n",
	.flags = flags,
};

/* White space around the address is allowed. */
static struct in6_addr parse_host_address(void)
{
	cleanup_free char *copy = exit_if_null(strdup(host_address));
	char *rest = NULL;
	const char *word = strtok_r(copy, " \t\r\n", &rest);
	bool one_word = word && !strtok_r(NULL, " \t\r\n", &rest);
	struct in6_addr ip;

	if (!one_word || !ip_parse(&ip, word) || !host_ip_is_allowed(&ip))
		flags_usage_error(&program,
				  "--host-address: '%s' is not an IPv4 address at which other "
				  "nodes could reach this one",
				  host_address);
	return ip;
}

static void parse_flags(char **argv)
{
	static char *names; /* the servers point into it */
	char **operands = flags_parse(&program, argv, NULL);
	const char *const files[] = { servers.cacert, servers.cert, servers.key };
	struct b4ns_error error;

	if (*operands)
		flags_usage_error(&program, "'%s' is not a flag", *operands);
	if (!endpoints || !host_address)
		flags_usage_error(&program, "--endpoints and --host-address are both required");
	if (!servers.cert != !servers.key)
		flags_usage_error(&program, "--cert and --key go together");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (files[i] && access(files[i], R_OK) < 0)
			flags_usage_error(&program, "cannot read %s: %m", files[i]);
	names = exit_if_null(strdup(endpoints));
	if (servers_parse(&servers, names, &error) < 0)
		flags_usage_error(&program, "--endpoints: %s", error.message);
}

static int open_signals(void)
{
	sigset_t set;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGINT);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return or_errno(signalfd(-1, &set, SFD_CLOEXEC));
}

static int lock_byte(int file, int command, short type, off_t byte)
{
	struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };

	return or_errno(fcntl(file, command, &lock));
}

/* Stands by until no other instance is active. -ECANCELED: we were told to exit first. */
static int become_active(int lock, struct pollfd *fds)
{
	int r = lock_byte(lock, F_OFD_SETLKW, F_RDLCK, BYTE_PRESENT);

	if (r < 0)
		return r;
	r = lock_byte(lock, F_OFD_SETLK, F_WRLCK, BYTE_ACTIVE);
	if (r == -EAGAIN)
		log_debug("another instance is at work: waiting to take over");
	while (r == -EAGAIN) {
		if (poll(fds, FD_COUNT, LOCK_RETRY_MS) > 0)
			return -ECANCELED;
		r = lock_byte(lock, F_OFD_SETLK, F_WRLCK, BYTE_ACTIVE);
	}
	return r;
}

/* One round of the main loop. Returns false once we are told to exit. */
static bool run_once(struct pollfd *fds)
{
	struct curl_waitfd waits[FD_COUNT];
	unsigned count = 0;

	lease_step();
	exports_step();
	mirror_step();
	for (size_t i = 0; i < FD_COUNT; i++)
		if (fds[i].fd >= 0)
			waits[count++] =
				(struct curl_waitfd){ .fd = fds[i].fd, .events = CURL_WAIT_POLLIN };
	gateway_wait(waits, count);

	/* curl_multi_poll returns for POLLHUP, but does not report it, so ask again. */
	if (poll(fds, FD_COUNT, 0) <= 0)
		return true;
	if (fds[FD_ANNOUNCEMENTS].revents)
		exports_schedule_scan();
	return !fds[FD_SIGNALS].revents && !fds[FD_EXIT].revents;
}

/*
 * Deletes the keys of containers that have just ended. The others stay for the
 * next instance, or expire: the lease is never revoked.
 */
static void shut_down(int lock, struct pollfd *fds)
{
	int64_t deadline = now_ms() + SHUTDOWN_MS;

	fds[FD_SIGNALS].fd = -1;
	fds[FD_EXIT].fd = -1;
	exports_schedule_scan();
	while (!exports_are_settled() && !gateway_timer_expired(deadline))
		run_once(fds);
	/* This succeeds only if no other instance is present. */
	if (lock_byte(lock, F_OFD_SETLK, F_WRLCK, BYTE_PRESENT) == 0)
		mirror_abandon();
}

static int run_active(int directory, int lock, struct pollfd *fds, const struct in6_addr *host_ip)
{
	int r = gateway_open(&servers);

	if (r < 0)
		return r;
	fds[FD_ANNOUNCEMENTS].fd = exports_open(host_ip, mirror_refresh);
	if (fds[FD_ANNOUNCEMENTS].fd < 0)
		return fds[FD_ANNOUNCEMENTS].fd;

	/* There is no other thread yet, and nothing has come from the network. */
	r = allowlist_enter(&etcd_allowlist);
	if (r < 0)
		return log_failure(r, "cannot restrict its own system calls: %m");

	/* A cluster that has lost the lease may have lost its history too. */
	lease_open(lock, mirror_restart);
	mirror_open(directory, host_ip);
	log_limit_rate();
	while (run_once(fds))
		;
	shut_down(lock, fds);
	return 0;
}

static int run(const struct in6_addr *host_ip)
{
	struct pollfd fds[FD_COUNT] = {
		[FD_SIGNALS] = { .fd = open_signals(), .events = POLLIN },
		[FD_EXIT] = { .fd = exit_fd, .events = POLLIN },
		[FD_ANNOUNCEMENTS] = { .fd = -1, .events = POLLIN },
	};
	struct b4ns_error error;

	if (fds[FD_SIGNALS].fd < 0)
		return log_failure(fds[FD_SIGNALS].fd, "cannot receive signals: %m");

	cleanup_close int directory = runtime_dir_open(NULL, &error);

	if (directory < 0)
		return log_failure(directory, "%s", error.message);

	cleanup_close int lock =
		openat(directory, LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (lock < 0)
		return log_failure(-errno,
				   "cannot open " LOCK_FILE " in the runtime directory: %m");

	int r = become_active(lock, fds);

	if (r == -ECANCELED)
		return 0;
	if (r < 0)
		return log_failure(r, "cannot lock " LOCK_FILE ": %m");
	return run_active(directory, lock, fds, host_ip);
}

static int prepare_process(void)
{
	int r = descriptors_fill_standard();

	return r < 0 ? r : privileges_keep(0, 0);
}

int main(int argc, char **argv)
{
	(void)argc;
	parse_flags(argv);

	const struct in6_addr host_ip = parse_host_address();

	if (check_only)
		return EXIT_SUCCESS;

	int r = prepare_process();

	if (r < 0) {
		log_failure(r, "cannot start: %m");
		return EXIT_FAILURE;
	}
	return run(&host_ip) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
