/* SPDX-License-Identifier: MIT */
/* b4ns-probe: a worker's hands in its container's network. See probe_link.h for what it is told. */
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/allowlist.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/fdpass.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "discovery.h"
#include "peers/probe_protocol.h"
#include "peers/token.h"
#include "relays.h"

#define LINK STDIN_FILENO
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
	POLL_LINK,
	POLL_RELAYS,
	POLL_AGENT,
	POLL_FDS = POLL_AGENT + AGENT_FDS
};

struct probe {
	struct pollfd fds[POLL_FDS];
	bool started;
	int keeper;
	struct relays relays;
	struct agent agent;
};

static int start(struct probe *probe, const struct probe_message *message, int *fds)
{
	struct agent *agent = &probe->agent;

	if (probe->started || (message->flags && fds[2] < 0))
		return -EPROTO;
	probe->started = true;
	if (!message->flags)
		return privileges_keep(0, 0);
	agent->flags = message->flags;
	agent->token = message->token;
	agent->process = take_fd(&fds[0]);
	agent->identity = take_fd(&fds[1]);
	agent->directory = take_fd(&fds[2]);
	return 0;
}

static int obey(struct probe *probe, const struct probe_message *message, int *fds)
{
	switch (message->kind) {
	case PROBE_START:
		return start(probe, message, fds);
	case PROBE_KEEPER:
		close_fd(&probe->keeper);
		probe->keeper = take_fd(&fds[0]);
		return 0;
	case PROBE_LISTENER_OPEN:
		agent_set_listener(&probe->agent, &message->local, &message->host);
		return 0;
	case PROBE_LISTENER_CLOSED:
		agent_set_listener(&probe->agent, &message->local, NULL);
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
static int read_link(struct probe *probe)
{
	for (int i = 0; i < MESSAGES_PER_TURN; i++) {
		struct probe_message message;
		int fds[3] = { -1, -1, -1 };
		size_t count = ARRAY_SIZE(fds);
		int r = fdpass_receive(LINK, &message, sizeof(message), fds, &count, MSG_DONTWAIT);

		if (r == 0)
			return -ECONNRESET;
		if (r > 0)
			r = r == sizeof(message) ? obey(probe, &message, fds) : -EPROTO;
		while (count)
			close_fd(&fds[--count]);
		if (r == -EMFILE)
			log_warning(
				"refused a connection, with %zu being relayed: the limit is %d, "
				"or half of RLIMIT_NOFILE",
				probe->relays.count, RELAYS_MAX);
		else if (r < 0)
			return r == -EAGAIN ? 0 : r;
	}
	return 0;
}

static void send_shortcuts(struct candidates *candidates)
{
	const struct probe_message message = { PROBE_SHORTCUTS };
	cleanup_close int table = candidates_table(candidates);

	if (table >= 0 && fdpass_send(LINK, &message, sizeof(message), &table, 1) >= 0)
		candidates->changed = false;
	else /* The old table may allow what is now forbidden. A message with none withdraws it. */
		fdpass_send(LINK, &message, sizeof(message), NULL, 0);
}

static int serve(struct probe *probe)
{
	struct candidates *candidates = &probe->agent.candidates;

	for (int64_t wake = INT64_MAX;;) {
		int timeout = wake == INT64_MAX ? -1 : (int)MAX(wake - now_ms(), 0);
		int r = or_errno(poll(probe->fds, POLL_FDS, timeout));

		if (r > 0 && probe->fds[POLL_LINK].revents)
			r = read_link(probe);
		if (r < 0 && r != -EINTR)
			return r;
		if (probe->fds[POLL_RELAYS].revents)
			relays_dispatch(&probe->relays);
		wake = agent_run(&probe->agent);
		if (candidates->changed)
			send_shortcuts(candidates);
		if (candidates->changed)
			wake = MIN(wake, now_ms() + TABLE_RETRY_MS);
	}
}

/* A worker that has died is replaced, and its container's connections carry on. */
static void outlast_worker(struct probe *probe)
{
	struct pollfd fds[] = { { probe->keeper, POLLIN }, { probe->relays.events, POLLIN } };

	for (int i = POLL_AGENT; i < POLL_FDS; i++)
		close_fd(&probe->fds[i].fd);
	while (probe->keeper >= 0 && probe->relays.count && poll(fds, ARRAY_SIZE(fds), -1) > 0 &&
	       !fds[0].revents)
		relays_dispatch(&probe->relays);
}

static void parse_arguments(int argc, char **argv)
{
	static const struct option options[] = {
		{ "debug", .val = 'd' }, { "help", .val = 'h' }, { "version", .val = 'v' }, { 0 }
	};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) >= 0;) {
		if (option == 'h')
			exit(fputs(help, stdout) < 0);
		if (option == 'v')
			exit(puts("b4ns-probe version " B4NS_VERSION) < 0);
		if (option != 'd')
			errx(2, "see --help");
		log_enable_debug();
	}
	if (argc - optind > 1)
		errx(2, "expected at most one container name (see --help)");
	log_set_container(argv[optind]);
}

int main(int argc, char **argv)
{
	static struct probe probe = { .keeper = -1 };
	int type = 0;

	parse_arguments(argc, argv);
	getsockopt(LINK, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	if (type != SOCK_SEQPACKET)
		errx(2, "standard input is not a worker's socket (see --help)");
	log_set_program("b4ns-probe");
	log_limit_rate();
	signal(SIGPIPE, SIG_IGN); /* whoever reads the log may go */
	descriptors_raise_limit();
	/* We hold host sockets, and will be where the container's root has every capability. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || fcntl(LINK, F_SETFL, O_NONBLOCK) < 0 ||
	    (probe.relays.events = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    allowlist_enter(&probe_allowlist) < 0)
		err(1, "cannot start");

	for (int i = 0; i < POLL_FDS; i++)
		probe.fds[i] = (struct pollfd){ -1, POLLIN };
	probe.fds[POLL_LINK].fd = LINK;
	probe.fds[POLL_RELAYS].fd = probe.relays.events;
	probe.agent.fds = &probe.fds[POLL_AGENT];
	probe.agent.directory = -1;

	int r = serve(&probe);

	if (r != -ECONNRESET) {
		log_failure(r, "cannot serve the worker: %m");
		relays_finish(&probe.relays, 0);
		return EXIT_FAILURE;
	}
	if (probe.agent.directory >= 0)
		token_remove_files(probe.agent.directory, probe.agent.token);
	outlast_worker(&probe);
	relays_finish(&probe.relays, FINISH_MS);
	return EXIT_SUCCESS;
}
