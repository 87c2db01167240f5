/* SPDX-License-Identifier: MIT */
/* b4ns-etcd: tells etcd of this node's published ports, and the workers of other nodes'. */
#include <arpa/inet.h>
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
#define FAREWELL_MS 1000

/* Bytes of the lock file: every instance shares the first, and the one at work has the second. */
enum {
	BYTE_PRESENT,
	BYTE_WORKING
};
enum {
	FD_SIGNALS,
	FD_EXIT,
	FD_ANNOUNCEMENTS,
	FD_COUNT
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
	"b4ns-etcd",
	"--endpoints URL[,URL...] --host-address ADDR [FLAGS]\n\n"
	"Shares containers' published ports with other nodes, through etcd.\n",
	"  b4ns-etcd --endpoints http://192.0.2.9:2379 --host-address 192.0.2.1\n",
	flags,
};

static uint32_t parse_host_address(void)
{
	cleanup_free char *copy = exit_if_null(strdup(host_address));
	char *rest = copy;
	const char *word = strtok_r(rest, " \t\r\n", &rest);
	struct in_addr ip;

	if (!word || strtok_r(rest, " \t\r\n", &rest) || inet_pton(AF_INET, word, &ip) != 1 ||
	    !ip_suits_host(ntohl(ip.s_addr)))
		flags_usage_error(&program,
				  "--host-address: '%s' is not an IPv4 address at which other "
				  "nodes could reach this one",
				  host_address);
	return ntohl(ip.s_addr);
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

/* -ECANCELED: told to exit first. */
static int await_turn(int lock, struct pollfd *fds)
{
	int r = lock_byte(lock, F_OFD_SETLKW, F_RDLCK, BYTE_PRESENT);

	for (bool first = true; r == 0; first = false) {
		r = lock_byte(lock, F_OFD_SETLK, F_WRLCK, BYTE_WORKING);
		if (r != -EAGAIN)
			break;
		if (first)
			log_debug("another instance is at work: waiting to take over");
		if (poll(fds, FD_COUNT, LOCK_RETRY_MS) > 0)
			return -ECANCELED;
		r = 0;
	}
	return r < 0 ? log_failure(r, "cannot lock " LOCK_FILE ": %m") : 0;
}

/* Returns whether the program has been told to exit. */
static bool turn(struct pollfd *fds)
{
	struct curl_waitfd waits[FD_COUNT];
	unsigned count = 0;

	lease_step();
	exports_step();
	mirror_step();
	for (size_t i = 0; i < FD_COUNT; i++)
		if (fds[i].fd >= 0)
			waits[count++] = (struct curl_waitfd){ fds[i].fd, CURL_WAIT_POLLIN, 0 };
	gateway_wait(waits, count);

	/* libcurl wakes for a hang-up, but does not report it. */
	if (poll(fds, FD_COUNT, 0) <= 0)
		return false;
	if (fds[FD_ANNOUNCEMENTS].revents)
		exports_notice();
	return fds[FD_SIGNALS].revents || fds[FD_EXIT].revents;
}

/*
 * Withdraws the keys of containers that have just gone. The others stay for a
 * successor, or expire: the lease is never revoked.
 */
static void take_leave(int lock, struct pollfd *fds)
{
	int64_t deadline = now_ms() + FAREWELL_MS;

	fds[FD_SIGNALS].fd = fds[FD_EXIT].fd = -1;
	exports_notice();
	while (!exports_are_settled() && !is_due(deadline))
		turn(fds);
	if (lock_byte(lock, F_OFD_SETLK, F_WRLCK, BYTE_PRESENT) == 0)
		mirror_abandon();
}

static int run(uint32_t host_ip)
{
	struct pollfd fds[FD_COUNT] = { { open_signals(), POLLIN },
					{ exit_fd, POLLIN },
					{ -1, POLLIN } };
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

	int r = await_turn(lock, fds);

	if (r == 0)
		r = gateway_open(&servers);
	if (r == 0)
		r = fds[FD_ANNOUNCEMENTS].fd = exports_open(host_ip, mirror_refresh);
	if (r < 0)
		return r == -ECANCELED ? 0 : r;

	/* There is no other thread yet, and nothing has come from the network. */
	r = allowlist_enter(&etcd_allowlist);
	if (r < 0)
		return log_failure(r, "cannot restrict its own system calls: %m");

	/* A cluster that has lost the lease may have lost its history too. */
	lease_open(lock, mirror_restart);
	mirror_open(directory, host_ip);
	log_limit_rate();
	while (!turn(fds))
		;
	take_leave(lock, fds);
	return 0;
}

int main(int argc, char **argv)
{
	(void)argc;
	parse_flags(argv);

	uint32_t host_ip = parse_host_address();

	if (check_only)
		return EXIT_SUCCESS;

	int r = descriptors_fill_standard() ?: privileges_keep(0, 0);

	if (r < 0)
		log_failure(r, "cannot start: %m");
	return r < 0 || run(host_ip) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
