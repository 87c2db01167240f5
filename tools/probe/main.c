/* SPDX-License-Identifier: MIT */
/*
 * b4ns-probe: the worker's helper for traffic between containers. It relays connections to the
 * container's published ports (relays.h), and finds shortcuts to its peers (discovery.h). The
 * protocol with the worker is in peers/probe_protocol.h.
 */
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/events.h"
#include "base/fdpass.h"
#include "base/sock.h"
#include "cli/flags.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "discovery.h"
#include "peers/probe_protocol.h"
#include "peers/token.h"
#include "relays.h"

#define WORKER_SOCKET STDIN_FILENO
#define MESSAGES_PER_TURN 64
#define TABLE_RETRY_MS 20
#define FINISH_MS 2000

static const char help[] =
	"Usage: b4ns-probe [--debug] [CONTAINER]\n"
	"\n"
	"Relays connections to a container's published ports, announces them, and finds\n"
	"shortcuts to its neighbours. A b4ns worker starts it, with a socket as standard\n"
	"input. CONTAINER is a name for the log.\n"
	"\n"
	"  --debug    log each shortcut that is found or withdrawn\n"
	"  --help     show this text\n"
	"  --version  show the version\n"
	"\n"
	"Example, with a SOCK_SEQPACKET socket as descriptor 3:\n"
	"  b4ns-probe --debug web <&3\n";

extern const struct sock_fprog probe_allowlist; /* from probe.syscalls */

enum {
	POLL_WORKER,
	POLL_RELAYS,
	POLL_DISCOVERY,
	POLL_FDS = POLL_DISCOVERY + DISCOVERY_FDS
};

struct probe {
	struct pollfd fds[POLL_FDS];
	bool started; /* PROBE_START has come */
	int keeper;   /* a pidfd, or -1 */
	struct relays relays;
	struct discovery discovery;
};

static int handle_start(struct probe *probe, const struct probe_message *message, int *fds)
{
	struct discovery *discovery = &probe->discovery;

	if (probe->started || (message->flags && fds[PROBE_FD_PEERS_DIR] < 0))
		return -EPROTO;
	probe->started = true;
	/* Relaying needs no capability. Discovery drops them once it has its raw sockets. */
	if (!message->flags)
		return privileges_keep(0, 0);
	discovery->flags = message->flags;
	discovery->token = message->token;
	discovery->proc_dir = take_fd(&fds[PROBE_FD_PROC_DIR]);
	discovery->netns_id = take_fd(&fds[PROBE_FD_NETNS_ID]);
	discovery->peers_dir = take_fd(&fds[PROBE_FD_PEERS_DIR]);
	return 0;
}

/* Takes the descriptors that it keeps out of fds. -EMFILE: a connection has been turned away. */
static int handle_message(struct probe *probe, const struct probe_message *message, int *fds)
{
	switch (message->kind) {
	case PROBE_START:
		return handle_start(probe, message, fds);
	case PROBE_KEEPER:
		close_fd(&probe->keeper);
		probe->keeper = take_fd(&fds[0]);
		return 0;
	case PROBE_LISTENER_OPEN:
		discovery_set_listener(&probe->discovery, &message->local, &message->host);
		return 0;
	case PROBE_LISTENER_CLOSED:
		discovery_set_listener(&probe->discovery, &message->local, NULL);
		return 0;
	case PROBE_RELAY:
		if (fds[1] < 0)
			return -EPROTO;
		if (relays_add(&probe->relays, take_fd(&fds[0]), take_fd(&fds[1])) < 0)
			return -EMFILE;
		return 0;
	default:
		return -EPROTO;
	}
}

/* -ECONNRESET once the worker has gone. */
static int read_message(struct probe *probe)
{
	struct probe_message message;
	int fds[PROBE_START_FDS] = { -1, -1, -1 }; /* no other message has more */
	size_t count = ARRAY_SIZE(fds);
	int length =
		fdpass_receive(WORKER_SOCKET, &message, sizeof(message), fds, &count, MSG_DONTWAIT);

	if (length == 0)
		return -ECONNRESET;
	if (length < 0)
		return length;

	int r = length == sizeof(message) ? handle_message(probe, &message, fds) : -EPROTO;

	for (size_t i = 0; i < count; i++)
		close_fd(&fds[i]);
	return r;
}

static int read_messages(struct probe *probe)
{
	for (int i = 0; i < MESSAGES_PER_TURN; i++) {
		int r = read_message(probe);

		if (r == -EAGAIN)
			break;
		if (r == -EMFILE)
			log_warning(
				"refused a connection, with %zu being relayed: the limit is %d, "
				"or half of RLIMIT_NOFILE",
				probe->relays.count, RELAYS_MAX);
		else if (r < 0)
			return r;
	}
	return 0;
}

/* Returns whether the worker has been sent the current table. */
static bool send_shortcuts(const struct candidates *candidates)
{
	const struct probe_message message = { .kind = PROBE_SHORTCUTS };
	cleanup_close int table = candidates_table(candidates);

	if (table >= 0 && fdpass_send(WORKER_SOCKET, &message, sizeof(message), &table, 1) >= 0)
		return true;
	/* The old table may allow what is now forbidden, so withdraw it. */
	fdpass_send(WORKER_SOCKET, &message, sizeof(message), NULL, 0);
	return false;
}

/* Returns 0 once the worker has gone. */
static int serve_worker(struct probe *probe)
{
	struct candidates *candidates = &probe->discovery.candidates;
	int64_t wake = INT64_MAX;

	for (;;) {
		int timeout = wake == INT64_MAX ? -1 : (int)MAX(wake - now_ms(), 0);

		if (poll(probe->fds, POLL_FDS, timeout) < 0 && errno != EINTR)
			return -errno;

		int r = probe->fds[POLL_WORKER].revents ? read_messages(probe) : 0;

		if (r < 0)
			return r == -ECONNRESET ? 0 : r;
		if (probe->fds[POLL_RELAYS].revents)
			relays_dispatch(&probe->relays);
		wake = discovery_run(&probe->discovery);
		if (!candidates->changed)
			continue;
		if (send_shortcuts(candidates))
			candidates->changed = false;
		else
			wake = MIN(wake, now_ms() + TABLE_RETRY_MS);
	}
}

static void stop_discovery(struct probe *probe)
{
	if (probe->discovery.peers_dir >= 0)
		token_remove_files(probe->discovery.peers_dir, probe->discovery.token);
	for (int i = POLL_DISCOVERY; i < POLL_FDS; i++)
		close_fd(&probe->fds[i].fd);
}

/* If the worker has died, its keeper replaces it, and the container's connections carry on. */
static void relay_while_keeper_lives(struct probe *probe)
{
	struct pollfd fds[] = {
		{ .fd = probe->keeper, .events = POLLIN },
		{ .fd = probe->relays.events, .events = POLLIN },
	};

	while (probe->keeper >= 0 && probe->relays.count) {
		if (poll(fds, ARRAY_SIZE(fds), -1) <= 0 || fds[0].revents)
			return;
		relays_dispatch(&probe->relays);
	}
}

/* Exits after --help and --version, and on bad usage. */
static void parse_command_line(int argc, char **argv)
{
	static const struct option options[] = {
		{ .name = "debug", .val = 'd' },
		{ .name = "help", .val = 'h' },
		{ .name = "version", .val = 'v' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) >= 0) {
		switch (option) {
		case 'd':
			log_enable_debug();
			break;
		case 'h':
			exit(fputs(help, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
		case 'v':
			exit(puts(PROBE_PROGRAM " version " B4NS_VERSION) < 0 ? EXIT_FAILURE
									      : EXIT_SUCCESS);
		default:
			errx(EXIT_USAGE, "see --help");
		}
	}
	if (argc - optind > 1)
		errx(EXIT_USAGE, "expected at most one container name (see --help)");
	if (sock_get(WORKER_SOCKET, SOL_SOCKET, SO_TYPE) != SOCK_SEQPACKET)
		errx(EXIT_USAGE, "standard input is not a worker's socket (see --help)");
	log_set_container(argv[optind]);
}

static int set_up(struct probe *probe)
{
	prctl(PR_SET_NAME, PROBE_PROGRAM, 0, 0, 0);
	log_set_program(PROBE_PROGRAM);
	log_limit_rate();
	signal(SIGPIPE, SIG_IGN); /* the reader of the log may go away */
	descriptors_raise_limit();
	/* We hold host sockets, and will be where the container's root has every capability. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || fcntl(WORKER_SOCKET, F_SETFL, O_NONBLOCK) < 0)
		return -errno;
	probe->relays.events = events_open();
	if (probe->relays.events < 0)
		return probe->relays.events;

	for (int i = 0; i < POLL_FDS; i++)
		probe->fds[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	probe->fds[POLL_WORKER].fd = WORKER_SOCKET;
	probe->fds[POLL_RELAYS].fd = probe->relays.events;
	probe->keeper = -1;
	probe->discovery.fds = &probe->fds[POLL_DISCOVERY];
	probe->discovery.peers_dir = -1;
	return allowlist_enter(&probe_allowlist);
}

int main(int argc, char **argv)
{
	static struct probe probe; /* too large for the stack */

	parse_command_line(argc, argv);

	int r = set_up(&probe);

	if (r < 0) {
		log_failure(r, "cannot start: %m");
		return EXIT_FAILURE;
	}
	r = serve_worker(&probe);
	if (r < 0) {
		log_failure(r, "cannot serve the worker: %m");
		relays_finish(&probe.relays, 0);
		return EXIT_FAILURE;
	}
	stop_discovery(&probe);
	relay_while_keeper_lives(&probe);
	relays_finish(&probe.relays, FINISH_MS);
	return EXIT_SUCCESS;
}
