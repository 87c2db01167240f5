/* SPDX-License-Identifier: MIT */
/* One taker at a time. Between two, the forwarder runs, with or without the TCP ports. */
#include "offer.h"

#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "base/pidfd.h"
#include "cli/runtime_dir.h"
#include "engine/port_offer.h"

#define EXIT_TIMEOUT_MS 2000

struct offer {
	struct forwarder *forwarder;
	enum forwarder_ports ports; /* that the forwarder has, or last had */
	bool stopped;		    /* by us */
	int holder;		    /* the connection of the taker that has the ports, or -1 */
};

bool offer_listen(struct listen_socket *listener, const char *netns)
{
	*listener = (struct listen_socket){ .sock = -1 };
	if (!netns || strlen(netns) >= PATH_MAX || !port_offer_address(&listener->address, netns))
		return false;

	cleanup_close int directory = runtime_dir_open(NULL, NULL);

	/* A restart policy may keep the namespace, and not wait for its old forwarder to exit. */
	if (directory < 0 || flock(directory, LOCK_EX) < 0)
		return false;
	unlink(listener->address.sun_path);
	close_fd(&directory);
	if (listen_socket_bind(listener) == 0)
		return true;
	offer_close(listener);
	return false;
}

void offer_close(struct listen_socket *listener)
{
	close_fd(&listener->sock);
	listen_socket_remove_stale(listener->address.sun_path);
}

bool offer_fork(struct listen_socket *listener, const struct forwarder *forwarder, int keep)
{
	const int kept[] = { listener->sock, forwarder->process, keep };

	if (fork() != 0) {
		offer_close(listener);
		return false;
	}
	setsid();
	/* Podman waits for the end of its pipes. */
	descriptors_close_others(kept, ARRAY_SIZE(kept));
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		descriptors_silence(fd);
	return true;
}

static void stop_forwarder(struct offer *offer)
{
	struct forwarder *forwarder = offer->forwarder;

	offer->stopped = true;
	if (forwarder->process < 0)
		return;
	forwarder->ask_to_exit(forwarder);
	if (!process_await_exit(forwarder->process, EXIT_TIMEOUT_MS)) {
		process_signal(forwarder->process, SIGKILL);
		process_await_exit(forwarder->process, -1);
	}
	close_fd(&forwarder->process);
	/* It is our child if it is a rootlessport that we have started. */
	waitpid(-1, NULL, WNOHANG);
}

static int run_forwarder(struct offer *offer, enum forwarder_ports ports, struct b4ns_error *error)
{
	if (!offer->stopped && offer->ports == ports)
		return 0;
	stop_forwarder(offer);
	if (ports == ALL_PORTS)
		mappings_await_free(offer->forwarder->mappings);

	int r = offer->forwarder->start(offer->forwarder, ports, error);

	if (r < 0)
		return r;
	offer->stopped = false;
	offer->ports = ports;
	return 0;
}

static int restore_ports(struct offer *offer, struct b4ns_error *error)
{
	int r = run_forwarder(offer, ALL_PORTS, error);

	/* Somebody else has one by now. pasta is also the network, which others may share. */
	if (r < 0)
		run_forwarder(offer, NO_TCP_PORTS, NULL);
	return r;
}

/* Returns whether there are ports on offer. */
static bool send_offer(const struct offer *offer, int sock)
{
	const struct mappings *mappings = offer->forwarder->mappings;
	struct port_offer head = { .protocol = PORT_OFFER_PROTOCOL };
	cleanup_free char *values = NULL;
	size_t length = 0;

	snprintf(head.netns, sizeof(head.netns), "%s", mappings->netns);
	if (mappings->obstacle[0]) {
		snprintf(head.note, sizeof(head.note), "all ports, as %s", mappings->obstacle);
	} else if (offer->holder < 0) {
		values = mappings_format(mappings, &length);
		head.length = values ? length : 0;
		if (mappings->has_udp)
			strcpy(head.note, "UDP ports, as b4ns takes only TCP");
	}
	if (fdpass_send(sock, &head, sizeof(head), NULL, 0) != sizeof(head) || !head.length)
		return false;
	return fdpass_send(sock, values, length, NULL, 0) == (int)length;
}

/* 0 if the taker has gone, or takes too long. */
static char next_request(int sock)
{
	char request;

	return TEMP_FAILURE_RETRY(recv(sock, &request, 1, 0)) == 1 ? request : '\0';
}

static void serve_taker(struct offer *offer, int listener)
{
	cleanup_close int sock = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct port_answer answer = { 0 };

	if (sock < 0 || !port_offer_set_timeouts(sock) || !send_offer(offer, sock))
		return;

	char request = next_request(sock);
	bool confirmed = false;

	if (request == PORTS_RELEASE) {
		if (offer->ports == ALL_PORTS)
			stop_forwarder(offer);
		fdpass_send(sock, &answer, sizeof(answer), NULL, 0);
		confirmed = next_request(sock) == PORTS_CONFIRM;
	}
	answer.code = confirmed ? run_forwarder(offer, NO_TCP_PORTS, &answer.error)
				: restore_ports(offer, &answer.error);
	fdpass_send(sock, &answer, sizeof(answer), NULL, 0);
	if (confirmed)
		offer->holder = take_fd(&sock);
}

/* So that the socket's file is removed. Without a signalfd, the signals keep their action. */
static int catch_termination(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGINT);

	int signals = signalfd(-1, &set, SFD_CLOEXEC);

	if (signals >= 0)
		sigprocmask(SIG_BLOCK, &set, NULL);
	return signals;
}

void offer_serve(struct listen_socket *listener, struct forwarder *forwarder)
{
	struct offer offer = { .forwarder = forwarder, .ports = ALL_PORTS, .holder = -1 };
	int signals = catch_termination();

	while (forwarder->process >= 0) {
		enum {
			FORWARDER,
			SIGNALS,
			HOLDER,
			LISTENER
		};
		struct pollfd fds[] = {
			[FORWARDER] = for_reading(forwarder->process),
			[SIGNALS] = for_reading(signals),
			[HOLDER] = for_reading(offer.holder),
			[LISTENER] = for_reading(listener->sock),
		};

		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0 ||
		    fds[FORWARDER].revents || fds[SIGNALS].revents)
			break;
		/* The ports stay free: Podman is about to start another forwarder, or container. */
		if (fds[HOLDER].revents)
			close_fd(&offer.holder);
		if (fds[LISTENER].revents)
			serve_taker(&offer, listener->sock);
	}
	offer_close(listener);
	_exit(EXIT_SUCCESS);
}
