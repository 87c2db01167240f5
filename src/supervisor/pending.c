/* SPDX-License-Identifier: MIT */
/* Accepts connections, and reads a hand-over or a reservation from each without blocking. */
#include "pending.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/log.h"
#include "containers.h"
#include "engine/inspect.h"
#include "serve/kill.h"
#include "supervisor.h"

#define STALL_SECONDS 5
#define NOTICE_SECONDS 10
#define ACCEPT_PAUSE_MS 1000

static void remove_connection(struct supervisor *supervisor, size_t index)
{
	struct pending_connection *pending = &supervisor->pending[index];

	close_fd(&pending->sock);
	b4ns_handover_free(pending->handover);
	supervisor->pending_count--;
	memmove(pending, pending + 1, (supervisor->pending_count - index) * sizeof(*pending));
}

/* b4ns-oci sends a reservation in one write, so it is either here whole or not one at all. */
static bool receive_reservation(int sock, struct reservation *reservation)
{
	if (recv(sock, reservation, sizeof(*reservation), MSG_PEEK) != sizeof(*reservation))
		return false;
	if (memcmp(reservation->magic, RESERVATION_MAGIC, sizeof(RESERVATION_MAGIC)) != 0)
		return false;
	if (recv(sock, reservation, sizeof(*reservation), 0) < 0)
		return false;
	reservation->id[sizeof(reservation->id) - 1] = '\0';
	reservation->flags[sizeof(reservation->flags) - 1] = '\0';
	reservation->exemption[sizeof(reservation->exemption) - 1] = '\0';
	return true;
}

/* An image can provoke a refusal through its annotations, and must not escape its rules so. */
static void kill_refused_container(const struct b4ns_handover *handover)
{
	pid_t pid = b4ns_handover_pid(handover);

	if (kill_is_needed(pid, bundle_belongs_to_engine(b4ns_handover_bundle(handover))))
		kill(pid, SIGKILL);
}

/* Returns 1 once the hand-over is complete, 0 if more is to come, or a negative errno. */
static int read_handover(struct pending_connection *pending)
{
	struct b4ns_error error;
	int r = b4ns_handover_read(pending->handover, pending->sock, &error);

	if (r == -ENODATA) {
		log_debug("process %d left without a hand-over", pending->client);
	} else if (r < 0) {
		log_error("refused process %d: %s", pending->client, error.message);
		kill_refused_container(pending->handover);
	} else if (!pending->has_sent) {
		pending->has_sent = true;
		pending->deadline = now_ms() + STALL_SECONDS * 1000L;
	}
	return r;
}

static int check_deadline(struct pending_connection *pending)
{
	if (now_ms() < pending->deadline)
		return 0;
	if (pending->has_sent)
		return log_failure(
			-ETIMEDOUT,
			"refused process %d: its hand-over stalled, and was not whole after %d s",
			pending->client, STALL_SECONDS);
	log_notice("process %d has sent nothing for %d s; still waiting, as its container may not "
		   "have been started yet",
		   pending->client, NOTICE_SECONDS);
	pending->deadline = INT64_MAX;
	return 0;
}

/*
 * The connection leaves the list before containers.c sees its message: that may fork a keeper,
 * which releases whatever is still listed.
 */
void pending_dispatch(struct supervisor *supervisor, size_t index, short revents)
{
	struct pending_connection *pending = &supervisor->pending[index];
	struct reservation reservation;

	if (revents && !pending->has_sent && receive_reservation(pending->sock, &reservation)) {
		int sock = take_fd(&pending->sock);

		remove_connection(supervisor, index);
		containers_reserve(supervisor, &reservation, sock);
		return;
	}

	int r = revents ? read_handover(pending) : 0;

	if (r > 0) {
		struct b4ns_handover *handover = take_pointer(pending->handover);

		remove_connection(supervisor, index);
		containers_hand_over(supervisor, handover);
		return;
	}
	if (r < 0 || check_deadline(pending) < 0)
		remove_connection(supervisor, index);
}

/* Returns the new socket. */
static int accept_client(int listener, struct ucred *client)
{
	cleanup_close int sock = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	socklen_t length = sizeof(*client);

	if (sock < 0 || getsockopt(sock, SOL_SOCKET, SO_PEERCRED, client, &length) < 0)
		return -errno;
	return take_fd(&sock);
}

/* Without descriptors or memory the listener stays readable, and the loop would spin. */
static void pause_accepting(struct supervisor *supervisor, int error)
{
	log_failure(error, "cannot accept a hand-over: %m");
	supervisor->accept_after = now_ms() + ACCEPT_PAUSE_MS;
}

void pending_accept(struct supervisor *supervisor)
{
	struct ucred client = { 0 };
	struct b4ns_handover *handover;
	cleanup_close int sock = accept_client(supervisor->listener.sock, &client);

	if (sock == -EAGAIN || sock == -ECONNABORTED)
		return;
	if (sock < 0) {
		pause_accepting(supervisor, sock);
		return;
	}
	/* b4ns_handover_read checks the uid too, but a silent client could crowd others out. */
	if (client.uid != geteuid()) {
		log_error("refused process %d: it belongs to another user (uid %u), who needs a "
			  "supervisor of their own",
			  client.pid, client.uid);
		return;
	}

	int r = b4ns_handover_new(&handover);

	if (r < 0) {
		pause_accepting(supervisor, r);
		return;
	}
	if (supervisor->pending_count == PENDING_CONNECTIONS_MAX) {
		log_error("dropped process %d: it is the oldest of %d connections without a "
			  "hand-over",
			  supervisor->pending[0].client, PENDING_CONNECTIONS_MAX);
		remove_connection(supervisor, 0);
	}
	supervisor->pending[supervisor->pending_count++] = (struct pending_connection){
		.sock = take_fd(&sock),
		.client = client.pid,
		.handover = handover,
		.deadline = now_ms() + NOTICE_SECONDS * 1000L,
	};
}

void pending_release(struct supervisor *supervisor)
{
	while (supervisor->pending_count)
		remove_connection(supervisor, supervisor->pending_count - 1);
}
