/* SPDX-License-Identifier: MIT */
/* An epoll set of the listener, and of each connection whose hand-over is not whole yet. */
#include "handovers.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/events.h"
#include "cli/log.h"
#include "cli/privileges.h"
#include "engine/inspect.h"

#define ACCEPT_PAUSE_MS 1000

struct connection {
	int sock;
	struct b4ns_handover *handover;
};

static void connection_free(const struct handovers *handovers, struct connection *connection)
{
	events_close_fd(handovers->events, &connection->sock);
	b4ns_handover_free(connection->handover);
	free(connection);
}

static int accept_connection(const struct handovers *handovers)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return -ENOMEM;
	connection->sock = or_errno(accept4(handovers->service->listener.sock, NULL, NULL,
					    SOCK_NONBLOCK | SOCK_CLOEXEC));

	int r = connection->sock < 0 ? connection->sock : b4ns_handover_new(&connection->handover);

	if (r == 0)
		r = events_add(handovers->events, connection->sock, EPOLLIN, connection);
	if (r < 0)
		connection_free(handovers, connection);
	return r; /* NOLINT(clang-analyzer-unix.Malloc): the epoll set has it */
}

static int attach(struct handovers *handovers, struct b4ns_handover *handover,
		  struct b4ns_error *error)
{
	cleanup_close int notify = b4ns_handover_take_fd(handover);

	if (strcmp(b4ns_handover_id(handover), handovers->id) != 0)
		return error_set(error, -EINVAL, "the hand-over is that of container '%.200s'",
				 b4ns_handover_id(handover));

	unsigned traps = b4ns_handover_traps(handover);
	pid_t pid = b4ns_handover_pid(handover);
	int r = b4ns_server_attach(handovers->service->server, notify, traps, pid, error);

	if (r < 0 || !handovers->service->ports_at_start)
		return r;
	if (handovers->started) {
		/* An exec before `start` would lose its server if that were replaced. */
		handovers->service->ports_at_start = false;
		return 0;
	}
	handovers->first.notify = take_fd(&notify);
	handovers->first.traps = traps;
	handovers->first.pid = pid;
	return 0;
}

/* Only a container of another uid takes CAP_KILL, so the kill is worth a try without it. */
static void kill_container(pid_t pid)
{
	privileges_set_effective(CAPABILITY(KILL), true);
	kill(pid, SIGKILL);
	privileges_set_effective(CAPABILITY(KILL), false);
}

/* An image can provoke a refusal through its annotations, and must not escape its rules so. */
static void refuse(const struct handovers *handovers, pid_t pid, const struct b4ns_error *error)
{
	log_error("refused%s: %s", handovers->started ? " an exec" : "", error->message);
	if (!handovers->started && pid > 0 && process_is_filtered(pid))
		kill_container(pid);
}

static void read_connection(struct handovers *handovers, struct connection *connection)
{
	struct b4ns_error error;
	int r = b4ns_handover_read(connection->handover, connection->sock, &error);

	if (r == 0)
		return;
	if (r > 0)
		r = attach(handovers, connection->handover, &error);
	if (r == 0)
		handovers->started = true;
	else if (r != -ENODATA && r != -ESRCH)
		refuse(handovers, b4ns_handover_pid(connection->handover), &error);
	connection_free(handovers, connection);
}

/* Returns false if nothing was ready, or if accept fails. */
static bool dispatch(struct handovers *handovers)
{
	struct epoll_event event;

	if (!events_next(handovers->events, &event))
		return false;
	if (event.data.ptr) {
		read_connection(handovers, event.data.ptr);
		return true;
	}

	int r = accept_connection(handovers);

	if (r == 0 || r == -EAGAIN || r == -ECONNABORTED)
		return true;
	/* Without descriptors or memory the listener stays readable, and we would spin. */
	log_failure(r, "cannot accept a hand-over: %m");
	poll(NULL, 0, ACCEPT_PAUSE_MS);
	return false;
}

int handovers_open(struct handovers *handovers, struct service *service, const char *id)
{
	*handovers = (struct handovers){
		.service = service,
		.id = id,
		.events = events_open(),
		.first.notify = -1,
	};
	if (handovers->events < 0)
		return handovers->events;
	if (!service->server)
		return 0;
	return events_add(handovers->events, service->listener.sock, EPOLLIN, NULL);
}

bool handovers_forward(struct handovers *handovers, int process, int other)
{
	struct pollfd fds[] = { for_reading(process), for_reading(other),
				for_reading(handovers->events) };

	while (!fds[0].revents && !fds[1].revents) {
		TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
		while (dispatch(handovers))
			continue;
	}
	return !fds[0].revents;
}

int handovers_repeat_first(const struct handovers *handovers, struct b4ns_error *error)
{
	if (handovers->first.notify < 0)
		return 0;
	return b4ns_server_attach(handovers->service->server, handovers->first.notify,
				  handovers->first.traps, handovers->first.pid, error);
}
