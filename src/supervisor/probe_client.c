/* SPDX-License-Identifier: MIT */
#include "probe_client.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/fdpass.h"
#include "base/tcp.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "peers/probe_protocol.h"

#define START_INTERVAL_MS 1000
#define VISITS_MAX 4096

/* A published listener. It is kept until it is closed and the probe knows that. */
struct port {
	struct port *next;
	struct b4ns_endpoint local, host;
	bool open, probe_has_it;
	bool changed; /* since the probe was told: it may have reopened on another host address */
};

/* A connection to relay. */
struct visit {
	struct visit *next;
	int ends[2];
};

/* An orderly close would pass for an empty answer. */
static void reset(int sock)
{
	tcp_reset_on_close(sock);
	close(sock);
}

static void forget_visit(struct prober *prober, bool delivered)
{
	cleanup_free struct visit *visit = prober->first;

	prober->first = visit->next;
	prober->visit_count--;
	for (size_t i = 0; i < ARRAY_SIZE(visit->ends); i++) {
		if (delivered)
			close(visit->ends[i]);
		else
			reset(visit->ends[i]);
	}
}

static void turn_visits_away(struct prober *prober)
{
	while (prober->first)
		forget_visit(prober, false);
}

static int watch(const struct prober *prober, int operation, int fd, unsigned events)
{
	return or_errno(epoll_ctl(prober->events, operation, fd, &(struct epoll_event){ events }));
}

static int tell(int link, struct probe_message message, const int *fds, size_t count)
{
	return fdpass_send(link, &message, sizeof(message), fds, count);
}

static int start(struct prober *prober)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int ours = pair[0], theirs = pair[1];
	int r = tell(ours, (struct probe_message){ PROBE_START, prober->flags, prober->token },
		     prober->start_fds, prober->flags ? 3 : 2);

	if (r >= 0)
		r = tell(ours, (struct probe_message){ PROBE_KEEPER }, &prober->keeper, 1);
	if (r >= 0)
		r = or_errno(fcntl(ours, F_SETFL, O_NONBLOCK));
	if (r >= 0)
		r = watch(prober, EPOLL_CTL_ADD, ours, EPOLLIN);
	if (r >= 0)
		r = prober->pid = helper_start_linked(PROBE_PROGRAM, theirs);
	if (r >= 0)
		prober->link = take_fd(&ours);
	return r;
}

/* Its shortcuts go with it: nobody would take them back when the firewall changes. */
static void bury(struct prober *prober)
{
	log_warning(PROBE_PROGRAM " %d has ended, and its connections with it", prober->pid);
	watch(prober, EPOLL_CTL_DEL, prober->link, 0);
	close_fd(&prober->link);
	kill(prober->pid, SIGKILL);
	waitpid(prober->pid, NULL, 0);
	shortcuts_unmap(&prober->shortcuts);
	for (struct port *port = prober->ports; port; port = port->next)
		port->probe_has_it = false;
}

static int wake_at(struct prober *prober, int64_t ms)
{
	const struct itimerspec when = { .it_value = { ms / 1000, ms % 1000 * 1000000 } };

	if (prober->timer < 0) {
		prober->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
		/* Edge-triggered, so it need not be read. */
		if (watch(prober, EPOLL_CTL_ADD, prober->timer, EPOLLIN | EPOLLET) < 0)
			close_fd(&prober->timer);
	}
	return or_errno(timerfd_settime(prober->timer, TFD_TIMER_ABSTIME, &when, NULL));
}

static void start_when_due(struct prober *prober)
{
	int64_t now = now_ms();

	if (now >= prober->start_after) {
		int r = start(prober);

		prober->start_after = now + START_INTERVAL_MS;
		if (r >= 0)
			return;
		log_failure(r, "cannot start " PROBE_PROGRAM
			       ", so neighbours cannot reach published ports: %m");
		turn_visits_away(prober);
	}
	if (wake_at(prober, prober->start_after) < 0)
		turn_visits_away(prober);
}

static int send_ports(struct prober *prober)
{
	for (struct port **link = &prober->ports, *port; (port = *link);) {
		const struct probe_message message = {
			port->open ? PROBE_LISTENER_OPEN : PROBE_LISTENER_CLOSED,
			.local = port->local,
			.host = port->host,
		};
		int r = port->open == port->probe_has_it && !port->changed
				? 0
				: tell(prober->link, message, NULL, 0);

		if (r < 0)
			return r;
		port->probe_has_it = port->open;
		port->changed = false;
		if (port->open) {
			link = &port->next;
		} else {
			*link = port->next;
			free(port);
		}
	}
	return 0;
}

static int send_visits(struct prober *prober)
{
	while (prober->first) {
		int r = tell(prober->link, (struct probe_message){ PROBE_RELAY },
			     prober->first->ends, 2);

		if (r == -EAGAIN || r == -EPIPE || r == -ECONNRESET)
			return r; /* for this probe later, or for its successor */
		if (r < 0)
			log_failure(r, "cannot relay a neighbour's connection: %m");
		forget_visit(prober, r >= 0);
	}
	return 0;
}

static void send_pending(struct prober *prober)
{
	if (prober->link < 0 && (prober->flags || prober->first))
		start_when_due(prober);
	if (prober->link < 0)
		return;

	int r = send_ports(prober) ?: send_visits(prober);

	watch(prober, EPOLL_CTL_MOD, prober->link, r == -EAGAIN ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void prober_announce(void *data, const struct b4ns_endpoint *local,
		     const struct b4ns_endpoint *host)
{
	struct prober *prober = data;
	struct port **link = &prober->ports;

	while (*link && memcmp(&(*link)->local, local, sizeof(*local)) != 0)
		link = &(*link)->next;
	if (!*link && host)
		*link = calloc(1, sizeof(**link));

	struct port *port = *link;

	if (!port)
		return;
	port->local = *local;
	port->open = host;
	port->changed = true;
	if (host) {
		port->host = *host;
	} else if (!port->probe_has_it) {
		*link = port->next;
		free(port);
	}
	send_pending(prober);
}

void prober_relay(void *data, int inside, int host)
{
	struct prober *prober = data;
	struct visit *visit = prober->visit_count < VISITS_MAX ? malloc(sizeof(*visit)) : NULL;

	if (!visit) {
		log_warning("turned a neighbour away: " PROBE_PROGRAM " does not keep up");
		reset(inside);
		reset(host);
		return;
	}
	*visit = (struct visit){ NULL, { inside, host } };
	*(prober->first ? &prober->last->next : &prober->first) = visit;
	prober->last = visit;
	prober->visit_count++;
	send_pending(prober);
}

static void receive(struct prober *prober)
{
	struct probe_message message = { 0 };
	cleanup_close int table = -1;
	size_t count = 1;
	int r = fdpass_receive(prober->link, &message, sizeof(message), &table, &count, 0);

	if (r == -EAGAIN)
		return;
	if (!count)
		table = -1;
	if (r == 0 || r == -ECONNRESET)
		bury(prober);
	else if (message.kind != PROBE_SHORTCUTS || shortcuts_map(&prober->shortcuts, table) < 0)
		shortcuts_unmap(&prober->shortcuts); /* whatever was lost, it outdated these */
}

void prober_attend(struct prober *prober)
{
	if (prober->link >= 0)
		receive(prober);
	send_pending(prober);
}

void prober_release(struct prober *prober)
{
	turn_visits_away(prober);
	while (prober->ports) {
		cleanup_free struct port *port = prober->ports;

		prober->ports = port->next;
	}
	shortcuts_unmap(&prober->shortcuts);
	close_fd(&prober->link);
	close_fd(&prober->timer);
}
