/* SPDX-License-Identifier: MIT */
/* Runs b4ns-probe, sends it listeners and connections, and receives its tables of shortcuts. */
#include "probe_client.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/events.h"
#include "base/fdpass.h"
#include "base/tcp.h"
#include "cli/helper_programs.h"
#include "cli/log.h"
#include "peers/probe_protocol.h"

#define START_INTERVAL_MS 1000
#define RELAY_QUEUE_MAX 4096

/* It stays listed while open, for a restarted probe, and once closed until the probe is told. */
struct published_listener {
	struct published_listener *next;
	struct b4ns_endpoint local, host;
	bool open;
	bool open_in_probe; /* what the running probe was last told */
	bool changed;	    /* since then: it may have reopened on another host address */
};

/* Waits in the queue until it is sent to the probe. */
struct relayed_connection {
	struct relayed_connection *next;
	int inside, host;
};

/* ---- The queue of connections ---- */

static void dequeue(struct probe_client *client)
{
	struct relayed_connection *connection = client->queue_head;

	client->queue_head = connection->next;
	client->queue_length--;
	close(connection->inside);
	close(connection->host);
	free(connection);
}

/* After an orderly close, the peer would take the end of file for an empty reply. */
static void reset_and_dequeue(struct probe_client *client)
{
	tcp_reset_on_close(client->queue_head->inside);
	tcp_reset_on_close(client->queue_head->host);
	dequeue(client);
}

static void reset_queue(struct probe_client *client)
{
	while (client->queue_head)
		reset_and_dequeue(client);
}

static int enqueue(struct probe_client *client, int inside, int host)
{
	if (client->queue_length == RELAY_QUEUE_MAX)
		return -ENOBUFS;

	struct relayed_connection *connection = malloc(sizeof(*connection));

	if (!connection)
		return -ENOMEM;
	*connection = (struct relayed_connection){ .inside = inside, .host = host };
	if (client->queue_head)
		client->queue_tail->next = connection;
	else
		client->queue_head = connection;
	client->queue_tail = connection;
	client->queue_length++;
	return 0;
}

/* ---- The probe's process ---- */

static int send_config(int sock, const struct probe_config *config)
{
	const struct probe_message start = {
		.kind = PROBE_START,
		.flags = config->flags,
		.token = config->token,
	};
	const struct probe_message keeper = { .kind = PROBE_KEEPER };
	const int fds[PROBE_START_FDS] = {
		[PROBE_FD_PROC_DIR] = config->proc_dir,
		[PROBE_FD_NETNS_ID] = config->netns_id,
		[PROBE_FD_PEERS_DIR] = config->peers_dir,
	};
	size_t fd_count = config->flags ? PROBE_START_FDS : PROBE_START_FDS - 1;
	int r = fdpass_send(sock, &start, sizeof(start), fds, fd_count);

	if (r < 0)
		return r;
	return fdpass_send(sock, &keeper, sizeof(keeper), &config->keeper, 1);
}

static int start_probe(struct probe_client *client)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int ours = pair[0];
	cleanup_close int theirs = pair[1];
	int r = send_config(ours, client->config);

	if (r < 0)
		return r;
	if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
		return -errno;
	r = events_add(client->events, ours, EPOLLIN, NULL);
	if (r < 0)
		return r;
	client->pid = helper_start_linked(PROBE_PROGRAM, theirs);
	if (client->pid < 0)
		return client->pid;
	client->sock = take_fd(&ours);
	return 0;
}

static void reap_probe(struct probe_client *client)
{
	log_warning(PROBE_PROGRAM " %d has ended, and its connections with it", client->pid);
	events_close_fd(client->events, &client->sock);
	kill(client->pid, SIGKILL);
	child_wait(client->pid);
	/* Nothing would withdraw its shortcuts if a firewall changed. */
	shortcuts_unmap(&client->shortcuts);
	for (struct published_listener *l = client->listeners; l; l = l->next)
		l->open_in_probe = false;
}

static int set_timer(struct probe_client *client, int64_t at_ms)
{
	const struct itimerspec when = {
		.it_value = { .tv_sec = at_ms / 1000, .tv_nsec = at_ms % 1000 * NSEC_PER_MSEC },
	};

	if (client->timer < 0) {
		cleanup_close int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

		/* Edge-triggered, so that it need not be read. */
		if (timer < 0 || events_add(client->events, timer, EPOLLIN | EPOLLET, NULL) < 0)
			return -errno;
		client->timer = take_fd(&timer);
	}
	return or_errno(timerfd_settime(client->timer, TFD_TIMER_ABSTIME, &when, NULL));
}

/* Starts the probe now, or sets the timer if the last attempt was too recent. */
static void start_probe_when_due(struct probe_client *client)
{
	int64_t now = now_ms();

	if (now >= client->start_after) {
		int r = start_probe(client);

		client->start_after = now + START_INTERVAL_MS;
		if (r == 0)
			return;
		log_failure(r, "cannot start " PROBE_PROGRAM
			       ", so neighbours cannot reach published ports: %m");
		reset_queue(client);
	}
	if (set_timer(client, client->start_after) < 0)
		reset_queue(client);
}

/* ---- Messages ---- */

static int send_listener(int sock, struct published_listener *listener)
{
	const struct probe_message message = {
		.kind = listener->open ? PROBE_LISTENER_OPEN : PROBE_LISTENER_CLOSED,
		.local = listener->local,
		.host = listener->host,
	};

	if (listener->open == listener->open_in_probe && !listener->changed)
		return 0;

	int r = fdpass_send(sock, &message, sizeof(message), NULL, 0);

	if (r < 0)
		return r;
	listener->open_in_probe = listener->open;
	listener->changed = false;
	return 0;
}

static int send_listeners(struct probe_client *client)
{
	struct published_listener **link = &client->listeners;

	while (*link) {
		struct published_listener *listener = *link;
		int r = send_listener(client->sock, listener);

		if (r < 0)
			return r;
		if (listener->open) {
			link = &listener->next;
		} else {
			*link = listener->next;
			free(listener);
		}
	}
	return 0;
}

static int send_connections(struct probe_client *client)
{
	const struct probe_message message = { .kind = PROBE_RELAY };

	while (client->queue_head) {
		const int fds[] = { client->queue_head->inside, client->queue_head->host };
		int r = fdpass_send(client->sock, &message, sizeof(message), fds, ARRAY_SIZE(fds));

		/* It stays queued, for this probe or the next. */
		if (r == -EAGAIN || r == -EPIPE || r == -ECONNRESET)
			return r;
		if (r < 0) {
			log_failure(r, "cannot relay a neighbour's connection: %m");
			reset_and_dequeue(client);
		} else {
			dequeue(client);
		}
	}
	return 0;
}

static void flush(struct probe_client *client)
{
	if (client->sock < 0 && (client->config->flags || client->queue_head))
		start_probe_when_due(client);
	if (client->sock < 0)
		return;

	int r = send_listeners(client);

	if (r == 0)
		r = send_connections(client);
	events_modify(client->events, client->sock, r == -EAGAIN ? EPOLLIN | EPOLLOUT : EPOLLIN,
		      NULL);
}

static void receive(struct probe_client *client)
{
	struct probe_message message = { 0 };
	int received = -1;
	size_t fd_count = 1;
	int r = fdpass_receive(client->sock, &message, sizeof(message), &received, &fd_count, 0);
	cleanup_close int table = fd_count ? received : -1;

	if (r == -EAGAIN)
		return;
	if (r == 0 || r == -ECONNRESET) {
		reap_probe(client);
		return;
	}

	/* Every message outdates the table, even one whose replacement we could not receive. */
	shortcuts_unmap(&client->shortcuts);
	if (message.kind == PROBE_SHORTCUTS && table >= 0)
		shortcuts_map(&client->shortcuts, table);
}

/* ---- Entry points ---- */

void probe_client_init(struct probe_client *client, const struct probe_config *config, int events)
{
	*client = (struct probe_client){
		.config = config,
		.events = events,
		.sock = -1,
		.timer = -1,
	};
}

void probe_client_announce(void *data, const struct b4ns_endpoint *local,
			   const struct b4ns_endpoint *host)
{
	struct probe_client *client = data;
	struct published_listener **link = &client->listeners;

	while (*link && memcmp(&(*link)->local, local, sizeof(*local)) != 0)
		link = &(*link)->next;
	if (!*link && host)
		*link = calloc(1, sizeof(**link));

	struct published_listener *listener = *link;

	/* Without memory it goes unannounced, and peers reach it through the network. */
	if (!listener)
		return;
	listener->local = *local;
	listener->open = host != NULL;
	listener->changed = true;
	if (host) {
		listener->host = *host;
	} else if (!listener->open_in_probe) {
		*link = listener->next;
		free(listener);
	}
	flush(client);
}

void probe_client_relay(void *data, int inside, int host)
{
	struct probe_client *client = data;

	if (enqueue(client, inside, host) < 0) {
		log_warning("turned a neighbour away: " PROBE_PROGRAM " does not keep up");
		tcp_reset_on_close(inside);
		tcp_reset_on_close(host);
		close(inside);
		close(host);
		return;
	}
	flush(client);
}

void probe_client_dispatch(struct probe_client *client)
{
	if (client->sock >= 0)
		receive(client);
	flush(client);
}

void probe_client_release(struct probe_client *client)
{
	reset_queue(client);
	while (client->listeners) {
		struct published_listener *listener = client->listeners;

		client->listeners = listener->next;
		free(listener);
	}
	shortcuts_unmap(&client->shortcuts);
	close_fd(&client->sock);
	close_fd(&client->timer);
}
