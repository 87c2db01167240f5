/* SPDX-License-Identifier: MIT */
/*
 * Connections whose hand-over is not yet whole. crun connects when it creates a
 * container and may send only when it starts it, so silence has no deadline.
 */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/log.h"
#include "engine/inspect.h"
#include "kill.h"
#include "supervisor.h"

#define STALL_SECONDS 5
#define NOTICE_SECONDS 10
#define ACCEPT_PAUSE_MS 1000

void arrivals_remove(struct supervisor *supervisor, size_t index)
{
	struct arrival *arrival = &supervisor->arrivals[index];

	close_fd(&arrival->connection);
	b4ns_handover_free(arrival->handover);
	memmove(arrival, arrival + 1, (--supervisor->arrival_count - index) * sizeof(*arrival));
}

/* An image can have its hand-over refused, and must not be rid of its rules by that. */
static void stop_container(const struct b4ns_handover *handover)
{
	pid_t pid = b4ns_handover_pid(handover);

	if (refusal_needs_kill(pid, bundle_is_an_engines(b4ns_handover_bundle(handover))))
		kill(pid, SIGKILL);
}

/* Returns whether there is more to wait for. */
static bool read_more(struct arrival *arrival, struct b4ns_handover **whole)
{
	struct b4ns_error error;
	int r = b4ns_handover_read(arrival->handover, arrival->connection, &error);

	if (r > 0) {
		*whole = take_pointer(arrival->handover);
	} else if (r == -ENODATA) {
		log_debug("process %d left without a hand-over", arrival->peer);
	} else if (r < 0) {
		log_error("refused process %d: %s", arrival->peer, error.message);
		stop_container(arrival->handover);
	} else if (!arrival->begun) {
		arrival->begun = true;
		arrival->deadline = now_ms() + STALL_SECONDS * 1000L;
	}
	return r == 0;
}

static bool within_deadline(struct arrival *arrival)
{
	if (now_ms() < arrival->deadline)
		return true;
	if (arrival->begun) {
		log_error("refused process %d: its hand-over stalled, and was not whole after %d s",
			  arrival->peer, STALL_SECONDS);
		return false;
	}
	log_notice("process %d has sent nothing for %d s; still waiting, as its container may not "
		   "have been started yet",
		   arrival->peer, NOTICE_SECONDS);
	arrival->deadline = INT64_MAX;
	return true;
}

static bool take_booking(struct supervisor *supervisor, size_t index)
{
	int *connection = &supervisor->arrivals[index].connection;
	struct reservation booking;

	if (recv(*connection, &booking, sizeof(booking), MSG_PEEK) != sizeof(booking) ||
	    memcmp(booking.magic, RESERVATION_MAGIC, sizeof(RESERVATION_MAGIC)) != 0 ||
	    recv(*connection, &booking, sizeof(booking), 0) < 0)
		return false;
	booking.id[sizeof(booking.id) - 1] = booking.flags[sizeof(booking.flags) - 1] = '\0';
	booking.exemption[sizeof(booking.exemption) - 1] = '\0';

	int taken = take_fd(connection);

	arrivals_remove(supervisor, index);
	containers_book(supervisor, &booking, taken);
	return true;
}

void arrivals_attend(struct supervisor *supervisor, size_t index, bool readable)
{
	struct arrival *arrival = &supervisor->arrivals[index];
	struct b4ns_handover *whole = NULL;

	if (readable && !arrival->begun && take_booking(supervisor, index))
		return;
	if ((readable && !read_more(arrival, &whole)) || !within_deadline(arrival))
		arrivals_remove(supervisor, index);
	if (whole)
		containers_admit(supervisor, whole);
}

void arrivals_accept(struct supervisor *supervisor)
{
	cleanup_close int connection = or_errno(
		accept4(supervisor->listener.sock, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
	struct arrival arrival = { .deadline = now_ms() + NOTICE_SECONDS * 1000L };
	struct ucred peer;
	socklen_t length = sizeof(peer);
	int r = connection;

	if (r == -EAGAIN || r == -ECONNABORTED)
		return;
	if (r >= 0)
		r = or_errno(getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length));
	/* Reading would refuse it too, but by staying silent it could crowd others out. */
	if (r >= 0 && peer.uid != geteuid()) {
		log_error("refused process %d: it belongs to another user (uid %u), who needs a "
			  "supervisor of their own",
			  peer.pid, peer.uid);
		return;
	}
	if (r >= 0)
		r = b4ns_handover_new(&arrival.handover);
	if (r < 0) {
		log_failure(r, "cannot accept a hand-over: %m");
		supervisor->accept_after = now_ms() + ACCEPT_PAUSE_MS;
		return;
	}
	if (supervisor->arrival_count == ARRIVALS_MAX) {
		log_error("dropped process %d: it is the oldest of %d connections without a "
			  "hand-over",
			  supervisor->arrivals[0].peer, ARRIVALS_MAX);
		arrivals_remove(supervisor, 0);
	}
	arrival.connection = take_fd(&connection);
	arrival.peer = peer.pid;
	supervisor->arrivals[supervisor->arrival_count++] = arrival;
}
