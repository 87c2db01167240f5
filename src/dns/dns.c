/* SPDX-License-Identifier: MIT */
/* When to run b4ns-dns, and the requests between the workers of a pod. See dns_protocol.h. */
#include "dns.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/events.h"
#include "base/file.h"
#include "base/procfs.h"
#include "cli/log.h"
#include "dns_helper.h"
#include "relay/tick.h"

#define POD_TIMEOUT_MS 2000
#define MEMBERS_MAX 64
#define STARTS_MAX 64	  /* a container can bind the pod's socket, and keep hanging up */
#define ROUTE_HEADING 128 /* the length of the first line of /proc/net/route */

/*
 * A member passes b4ns_clash_fn's arguments to the worker with the relay. The answer is one byte.
 */
struct pod_request {
	struct b4ns_endpoint local;
	int type, release;
};

struct dns {
	relay_getter *get_relay;
	void *data;
	int events;
	struct tick tick;
	bool polls_host; /* the container may be reading the host's own resolv.conf */

	struct dns_helper helper;
	int netns, root; /* the container's, for the helper */
	bool helper_due;
	unsigned helper_starts; /* since the host's resolv.conf last changed */

	struct relay *relay; /* NULL in a member, and if there is nothing to serve */
	struct stat host_resolv_conf;
	struct resolvers host, container;

	int pod; /* with the relay, the listener; in a member, the connection to it */
	size_t member_count;
	bool accept_paused;  /* accept has failed, so the listener is not watched */
	bool answer_overdue; /* a member's last request has timed out */
};

static int watch(const struct dns *dns, int fd)
{
	return events_add_fd(dns->events, fd, EPOLLIN);
}

/*
 * Most resolver libraries connect or bind first, and dns_takes looks at the host's resolv.conf
 * then. But a program that shares that file may read a new one and only call sendto, so for such a
 * container we poll it.
 */
static void update_tick(struct dns *dns)
{
	bool helper_pending = dns->helper.link >= 0 || dns->helper_due;

	tick_set_running(&dns->tick,
			 helper_pending || dns->accept_paused || (dns->relay && dns->polls_host));
}

static void warn_of_failure(int code)
{
	log_warning("names may not resolve: cannot start the relay with " DNS_PROGRAM ": %s",
		    strerror(-code));
}

static int start_relay(struct dns *dns)
{
	int r = dns->get_relay(dns->data, &dns->relay);

	if (r < 0)
		return r;
	relay_share_lock(dns->relay, dns->pod);
	resolvers_changed(&dns->host_resolv_conf);
	resolvers_read(&dns->host);
	return 0;
}

static void update_relay(struct dns *dns)
{
	relay_set_resolvers(dns->relay, &dns->host, &dns->container);
}

static void close_all(const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		close(fds[i]);
}

/* Starts the relay if need be. Consumes the sockets. */
static int serve_sockets(struct dns *dns, const int *sockets, size_t count)
{
	int r = dns->relay ? 0 : start_relay(dns);

	if (r < 0) {
		close_all(sockets, count);
		return r;
	}
	update_relay(dns);
	for (size_t i = 0; i < count; i++) {
		r = relay_serve(dns->relay, sockets[i]);
		if (r < 0) {
			close_all(sockets + i + 1, count - i - 1);
			return r;
		}
	}
	return 0;
}

static int take_result(struct dns *dns, const struct dns_result *result)
{
	dns->container = result->answer.container;
	if (dns->relay) /* the request was DNS_FOLLOW */
		return serve_sockets(dns, result->fds, result->count);
	if (result->count == 0)
		return -EPROTO;
	dns->pod = result->fds[0];
	dns->answer_overdue = false;

	int r = result->answer.first ? serve_sockets(dns, result->fds + 1, result->count - 1) : 0;

	return r < 0 ? r : watch(dns, dns->pod);
}

static void start_helper_if_due(struct dns *dns)
{
	if (!dns->helper_due || dns->helper.link >= 0)
		return;
	dns->helper_due = false;
	if (dns->helper_starts++ >= STARTS_MAX) {
		log_warning(
			"names may not resolve: gave up after %d attempts to start the relay or "
			"to join its pod's, which may be full: restart the container",
			STARTS_MAX);
		return;
	}

	int r = dns_helper_start(&dns->helper, dns->relay ? DNS_FOLLOW : DNS_JOIN, dns->netns,
				 dns->root);

	/* With no event asked for, only the hang-up at its exit wakes us. */
	if (r == 0)
		r = events_add_fd(dns->events, dns->helper.link, 0);
	if (r < 0)
		warn_of_failure(r);
	if (r == -EAGAIN || r == -EMFILE || r == -ENOMEM)
		dns->helper_due = true;
}

static void finish_helper(struct dns *dns)
{
	struct dns_result result;

	events_remove(dns->events, dns->helper.link);

	int r = dns_helper_finish(&dns->helper, &result);

	if (r > 0)
		r = take_result(dns, &result);
	if (r == -EINTR) {
		log_warning(DNS_PROGRAM " was killed, or had stalled: starting another");
		dns->helper_due = true;
	} else if (r < 0) {
		warn_of_failure(r);
	}
}

/* Before a call that may be part of a lookup. If the helper is killed, one more is tried. */
static void await_helper(struct dns *dns)
{
	for (int i = 0; i < 2; i++) {
		start_helper_if_due(dns);
		if (dns->helper.link < 0 || !dns_helper_await(&dns->helper))
			break;
		finish_helper(dns);
	}
	update_tick(dns);
}

static void follow_host(struct dns *dns)
{
	if (!dns->relay || !resolvers_changed(&dns->host_resolv_conf))
		return;
	resolvers_read(&dns->host);
	update_relay(dns);
	/* The container's file may be this same one, and the host may have gained a family. */
	dns->helper_due = true;
	dns->helper_starts = 0;
}

void dns_follow_host(struct dns *dns)
{
	if (!dns)
		return;
	follow_host(dns);
	update_tick(dns);
}

/* root is consumed. */
static void keep_handles(struct dns *dns, int netns_fd, int root)
{
	dns->netns = fcntl(netns_fd, F_DUPFD_CLOEXEC, 0);
	dns->root = root;
}

int dns_open(struct dns *dns, int netns_fd, int root, int link)
{
	struct dns_result result;
	int r = dns_result_receive(link, &result);

	keep_handles(dns, netns_fd, root);
	dns->polls_host = true;
	if (r <= 0) {
		dns->helper_due = true;
		await_helper(dns);
		return r;
	}
	r = take_result(dns, &result);
	/* If they read one file, it has changed since the answer was made. */
	dns->helper_due = dns->relay && !resolvers_equal(&dns->host, &dns->container);
	update_tick(dns);
	return r;
}

static bool has_ipv4_route(pid_t pid)
{
	char text[ROUTE_HEADING + 2];

	return file_read_head(AT_FDCWD, proc_path(pid, "net/route").text, text, sizeof(text)) >
	       ROUTE_HEADING;
}

void dns_enter(struct dns *dns, int netns_fd, pid_t caller, bool has_interface)
{
	/*
	 * The helper would find that it has a network. This saves starting one in most such cases.
	 */
	if (!has_interface && has_ipv4_route(caller))
		return;
	keep_handles(dns, netns_fd, proc_open(caller, O_PATH, "root"));
	dns->helper_due = true;
	await_helper(dns);
}

static bool receive_pod_answer(struct dns *dns, int timeout_ms, char *conflicts)
{
	struct pollfd readable = { .fd = dns->pod, .events = POLLIN };

	dns->answer_overdue = poll(&readable, 1, timeout_ms) < 1;
	return !dns->answer_overdue && recv(dns->pod, conflicts, 1, 0) == 1;
}

/* In a member: whether the pod's relay has a socket at this address. */
static bool ask_pod(struct dns *dns, const struct b4ns_endpoint *local, int type, int release)
{
	struct pod_request request;
	char conflicts;

	if (dns->pod < 0)
		return false;
	/* A worker that is late with one answer is not waited for again until it has given that. */
	if (dns->answer_overdue && !receive_pod_answer(dns, 0, &conflicts))
		return false;
	memset(&request, 0, sizeof(request)); /* the padding too: the peer may be the container */
	request.local = *local;
	request.type = type;
	request.release = release;
	if (send(dns->pod, &request, sizeof(request), MSG_NOSIGNAL) < 0)
		return false;
	return receive_pod_answer(dns, POD_TIMEOUT_MS, &conflicts) && conflicts;
}

static void bring_up_to_date(struct dns *dns)
{
	follow_host(dns);
	await_helper(dns);
}

int dns_clash(void *data, const struct b4ns_endpoint *local, int type, int release)
{
	const struct address address = address_from_endpoint(local);
	struct dns *dns = data;

	if (address.port != DNS_PORT)
		return false;
	bring_up_to_date(dns);
	if (!dns->relay)
		return ask_pod(dns, local, type, release);
	if (!relay_conflicts(dns->relay, &address, type))
		return false;
	if (release)
		relay_close_conflicting(dns->relay, &address, type);
	return true;
}

int dns_takes(void *data, const struct b4ns_endpoint *to, int type)
{
	if (to)
		return dns_clash(data, to, type, false);
	bring_up_to_date(data);
	return false;
}

static bool has_our_uid(int sock)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	return getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
	       peer.uid == geteuid();
}

static void accept_member(struct dns *dns)
{
	int member = or_errno(accept4(dns->pod, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

	if (member == -EAGAIN)
		return;
	/* After EMFILE the listener stays readable. So as not to spin, retry at the next tick. */
	if (member < 0) {
		dns->accept_paused = events_remove(dns->events, dns->pod) == 0;
		return;
	}
	if (has_our_uid(member) && dns->member_count < MEMBERS_MAX && watch(dns, member) == 0)
		dns->member_count++;
	else
		close(member);
}

/* The container's root can connect too. At most it can close the relay, as it could with a bind. */
static void answer_member(struct dns *dns, int member)
{
	struct pod_request request;

	if (recv(member, &request, sizeof(request), 0) != sizeof(request)) {
		events_close_fd(dns->events, &member);
		dns->member_count--;
		return;
	}

	bool conflicts = dns_clash(dns, &request.local, request.type, request.release);

	send(member, &conflicts, 1, MSG_NOSIGNAL);
}

static void on_tick(struct dns *dns)
{
	tick_consume(&dns->tick);
	if (dns->helper.link >= 0)
		dns_helper_check(&dns->helper);
	follow_host(dns);
	start_helper_if_due(dns);
}

/* In a member: an overdue answer has come, or else the worker with the relay has ended. */
static void on_pod_connection(struct dns *dns)
{
	char discarded;

	if (dns->answer_overdue && receive_pod_answer(dns, 0, &discarded))
		return;
	events_close_fd(dns->events, &dns->pod);
	dns->helper_due = true;
	start_helper_if_due(dns);
}

bool dns_dispatch(void *data)
{
	struct dns *dns = data;
	struct epoll_event event;

	if (!events_next(dns->events, &event))
		return true;
	if (dns->accept_paused)
		dns->accept_paused = watch(dns, dns->pod) < 0;
	if (event.data.fd == dns->tick.fd) {
		on_tick(dns);
	} else if (event.data.fd == dns->helper.link) {
		finish_helper(dns);
	} else if (!dns->relay) {
		on_pod_connection(dns);
	} else if (event.data.fd == dns->pod) {
		accept_member(dns);
	} else {
		answer_member(dns, event.data.fd);
	}
	update_tick(dns);
	return true;
}

int dns_new(struct dns **result, struct b4ns_context *context, relay_getter *get_relay, void *data)
{
	struct dns *dns = malloc(sizeof(*dns));

	*result = dns;
	if (!dns)
		return -ENOMEM;
	*dns = (struct dns){
		.get_relay = get_relay,
		.data = data,
		.events = events_open(),
		.tick.fd = -1,
		.helper.link = -1,
		.netns = -1,
		.root = -1,
		.pod = -1,
	};
	if (dns->events < 0)
		return dns->events;

	int r = tick_open(&dns->tick);

	if (r < 0)
		return r;
	b4ns_context_set_service(context, dns_takes, dns);
	return watch(dns, dns->tick.fd);
}

int dns_fd(const struct dns *dns)
{
	return dns->events;
}

/*
 * The members' connections stay open until the worker exits. So when members see the hang-up, the
 * pod's socket and port 53 are free for one of them.
 */
void dns_free(struct dns *dns)
{
	if (!dns)
		return;
	dns_helper_abandon(&dns->helper);
	close_fd(&dns->pod);
	close_fd(&dns->events);
	close_fd(&dns->tick.fd);
	close_fd(&dns->netns);
	close_fd(&dns->root);
	free(dns);
}
