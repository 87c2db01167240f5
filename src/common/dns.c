/* SPDX-License-Identifier: MIT */
#include "dns.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cleanup.h"
#include "dns_link.h"
#include "fdpass.h"
#include "helper.h"
#include "log.h"

#define PATIENCE_MS 5000
#define MEMBERS_MAX 64
#define STARTS_MAX 64	  /* a container can take the pod's name, and hang up again and again */
#define ROUTE_HEADING 128 /* the length of the first line of /proc/net/route */

/* What a member of a pod asks of the worker that has the relay. The answer is one byte. */
struct clash {
	struct b4ns_endpoint local;
	int type, release;
};

struct dns {
	int events;
	struct relay *relay; /* NULL in a member, and with nothing to serve */
	int pod;	     /* with the relay a listener, and otherwise a connection to that */
	int container[2];    /* what b4ns-dns needs: kept by a member, in order to take over */
	unsigned starts;
	size_t member_count;
	bool starved; /* accepting has failed, so the listener is not watched */
};

static int watch(const struct dns *dns, int fd)
{
	struct epoll_event event = { EPOLLIN, { .fd = fd } };

	return or_errno(epoll_ctl(dns->events, EPOLL_CTL_ADD, fd, &event));
}

static void hang_up(const struct dns *dns, int fd)
{
	epoll_ctl(dns->events, EPOLL_CTL_DEL, fd, NULL);
	close(fd);
}

static bool answers_in_time(int sock)
{
	return poll(&(struct pollfd){ sock, POLLIN }, 1, PATIENCE_MS) > 0;
}

/* Consumes the sockets. */
static int start_relay(struct dns *dns, const int *sockets, size_t count,
		       const struct resolvers *hosts)
{
	int r = relay_new(&dns->relay);

	for (size_t i = 0; i < count; i++) {
		if (r >= 0)
			r = relay_serve(dns->relay, sockets[i], hosts);
		else
			close(sockets[i]);
	}
	return r < 0 ? r : watch(dns, relay_fd(dns->relay));
}

static int ask_helper(const struct dns *dns, struct dns_answer *answer, int *fds, size_t *count)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	cleanup_close int link = pair[0];
	int pid = fdpass_send(link, "", 1, dns->container, dns->container[1] < 0 ? 1 : 2);

	if (pid >= 0)
		pid = helper_start_linked(DNS_PROGRAM, pair[1]);
	close(pair[1]);
	if (pid < 0)
		return pid;
	/* A file system of the container's can hold it even past this signal, so we do not wait. */
	if (!answers_in_time(link)) {
		kill(pid, SIGKILL);
		return -ETIMEDOUT;
	}

	int r = fdpass_receive(link, answer, sizeof(*answer), fds, count, 0);

	waitpid(pid, NULL, 0);
	return r;
}

static void forget_container(struct dns *dns)
{
	close_fd(&dns->container[0]);
	close_fd(&dns->container[1]);
}

static void start(struct dns *dns)
{
	struct dns_answer answer = { 0 };
	int fds[1 + RELAY_SOCKETS_MAX] = { -1 };
	size_t count = ARRAY_SIZE(fds);

	if (dns->starts++ == STARTS_MAX) {
		log_warning("names may not resolve: gave up after %d attempts to join its pod's "
			    "relay, which may be full: restart the container",
			    STARTS_MAX);
		forget_container(dns);
		return;
	}

	int r = ask_helper(dns, &answer, fds, &count);

	if (r == sizeof(answer) && count) {
		dns->pod = fds[0];
		r = answer.first ? start_relay(dns, fds + 1, count - 1, &answer.hosts) : 0;
		if (r >= 0)
			r = watch(dns, dns->pod);
	}
	if (r < 0)
		log_warning("names may not resolve: cannot start the relay with " DNS_PROGRAM
			    ": %s",
			    strerror(-r));
	if (dns->relay || dns->pod < 0)
		forget_container(dns);
}

static int open_in_proc(pid_t pid, const char *name, int flags)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return open(path, flags | O_CLOEXEC);
}

static void open_inside(void *data, int netns_fd, pid_t caller)
{
	struct dns *dns = data;

	dns->container[0] = fcntl(netns_fd, F_DUPFD_CLOEXEC, 0);
	dns->container[1] = open_in_proc(caller, "root", O_PATH);
	start(dns);
}

void dns_enter(struct dns *dns, int netns_fd, pid_t caller)
{
	cleanup_close int routes = open_in_proc(caller, "net/route", O_RDONLY);
	char text[ROUTE_HEADING + 1];

	/* This spares nearly every container that has a network the start of a program. */
	if (read(routes, text, sizeof(text)) <= ROUTE_HEADING)
		open_inside(dns, netns_fd, caller);
}

int dns_clash(void *data, const struct b4ns_endpoint *local, int type, int release)
{
	const struct dns *dns = data;
	struct clash clash;
	char ours;

	if (dns->relay)
		return relay_yield(dns->relay, local, type, release);
	memset(&clash, 0, sizeof(clash)); /* the padding too: the peer may be the container */
	clash.local = *local;
	clash.type = type;
	clash.release = release;
	return local->port == DNS_PORT && send(dns->pod, &clash, sizeof(clash), MSG_NOSIGNAL) > 0 &&
	       answers_in_time(dns->pod) && recv(dns->pod, &ours, 1, 0) == 1 && ours;
}

static void admit_member(struct dns *dns)
{
	int member = or_errno(accept4(dns->pod, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
	struct ucred peer = { .uid = -1 };

	/*
	 * Out of descriptors, the listener would stay readable. Its queue waits for
	 * another event.
	 */
	if (member < 0 && member != -EAGAIN)
		dns->starved = epoll_ctl(dns->events, EPOLL_CTL_DEL, dns->pod, NULL) == 0;
	getsockopt(member, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	if (peer.uid == geteuid() && dns->member_count < MEMBERS_MAX && watch(dns, member) == 0)
		dns->member_count++;
	else
		close_fd(&member);
}

/* The container's root can connect too, and can at most close the relay, as by a bind. */
static void answer_member(struct dns *dns, int member)
{
	struct clash clash;

	if (recv(member, &clash, sizeof(clash), 0) == sizeof(clash)) {
		bool ours = relay_yield(dns->relay, &clash.local, clash.type, clash.release);

		send(member, &ours, 1, MSG_NOSIGNAL);
	} else {
		hang_up(dns, member);
		dns->member_count--;
	}
}

bool dns_attend(void *data)
{
	struct dns *dns = data;
	struct epoll_event event;

	if (epoll_wait(dns->events, &event, 1, 0) < 1)
		return true;
	if (dns->starved)
		dns->starved = watch(dns, dns->pod) < 0;
	if (!dns->relay) {
		/* The container that had the relay has ended. */
		hang_up(dns, take_fd(&dns->pod));
		start(dns);
	} else if (event.data.fd == relay_fd(dns->relay)) {
		relay_dispatch(dns->relay);
	} else if (event.data.fd == dns->pod) {
		admit_member(dns);
	} else {
		answer_member(dns, event.data.fd);
	}
	return true;
}

int dns_new(struct dns **result)
{
	struct dns *dns = *result = malloc(sizeof(*dns));

	if (!dns)
		return -ENOMEM;
	*dns = (struct dns){ epoll_create1(EPOLL_CLOEXEC), .pod = -1, .container = { -1, -1 } };
	return dns->events < 0 ? -errno : 0;
}

int dns_for_launcher(struct dns **result, struct b4ns_context *context, const int *sockets,
		     size_t count)
{
	int r = dns_new(result);

	if (r < 0)
		return r;
	b4ns_context_set_network(context, count ? NULL : open_inside, dns_clash, *result);
	return count ? start_relay(*result, sockets, count, NULL) : 0;
}

int dns_fd(const struct dns *dns)
{
	return dns->events;
}

/* The members' connections close with the worker, when the name and the port are free. */
void dns_free(struct dns *dns)
{
	if (!dns)
		return;
	relay_free(dns->relay);
	close_fd(&dns->pod);
	close_fd(&dns->events);
	forget_container(dns);
	free(dns);
}
