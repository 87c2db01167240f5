/* SPDX-License-Identifier: MIT */
#include "dns.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "dns_helper.h"

#define POD_PATIENCE_MS 2000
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
	int timer;
	bool ticking;
	bool under_launcher; /* the command reads the host's own resolv.conf */
	int netns, root;     /* the container's, for b4ns-dns */
	struct dns_helper helper;
	bool helper_due;
	unsigned starts;     /* since the host's file last changed */
	struct relay *relay; /* NULL in a member, and with nothing to serve */
	struct stat hosts_file;
	struct resolvers hosts, containers;
	int pod;	 /* with the relay a listener, and otherwise a connection to that */
	bool unanswered; /* a member's last question */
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

/*
 * A resolver connects or binds before it asks, and dns_takes looks at the host's file then.
 * A program that reads the file and only calls sendto has to be anticipated.
 */
static void set_timer(struct dns *dns)
{
	bool ticking =
		dns->helper.link >= 0 || dns->helper_due || (dns->relay && dns->under_launcher);
	const struct itimerspec period = { { .tv_sec = ticking }, { .tv_sec = ticking } };

	if (dns->ticking != ticking)
		timerfd_settime(dns->timer, 0, &period, NULL);
	dns->ticking = ticking;
}

static void warn_of_failure(int code)
{
	log_warning("names may not resolve: cannot start the relay with " DNS_PROGRAM ": %s",
		    strerror(-code));
}

static int start_relay(struct dns *dns)
{
	int r = relay_new(&dns->relay);

	resolvers_changed(&dns->hosts_file);
	/* The launcher has given the warnings. */
	if (dns->under_launcher)
		resolvers_read_under(&dns->hosts, AT_FDCWD);
	else
		resolvers_read(&dns->hosts);
	return r < 0 ? r : watch(dns, relay_fd(dns->relay));
}

static void tell_relay(struct dns *dns)
{
	relay_set_resolvers(dns->relay, &dns->hosts,
			    dns->under_launcher ? &dns->hosts : &dns->containers);
}

/* Consumes the sockets. */
static int serve_sockets(struct dns *dns, const int *sockets, size_t count)
{
	bool is_new = !dns->relay;
	int r = is_new ? start_relay(dns) : 0;

	if (r >= 0)
		tell_relay(dns);
	for (size_t i = 0; i < count; i++) {
		if (r >= 0)
			r = relay_serve(dns->relay, sockets[i]);
		else
			close(sockets[i]);
	}
	/* The file may have changed since the sockets were opened. */
	if (r >= 0 && is_new && dns->under_launcher)
		dns->helper_due = !relay_is_complete(dns->relay);
	return r;
}

static int take_result(struct dns *dns, const struct dns_result *result)
{
	dns->containers = result->answer.containers;
	if (dns->relay)
		return serve_sockets(dns, result->fds, result->count);
	if (!result->count)
		return -EPROTO;
	dns->pod = result->fds[0];
	dns->unanswered = false;

	int r = result->answer.first ? serve_sockets(dns, result->fds + 1, result->count - 1) : 0;

	return r < 0 ? r : watch(dns, dns->pod);
}

static void start_helper(struct dns *dns)
{
	if (!dns->helper_due || dns->helper.link >= 0)
		return;
	dns->helper_due = false;
	if (dns->starts++ >= STARTS_MAX) {
		log_warning(
			"names may not resolve: gave up after %d attempts to start the relay or "
			"to join its pod's, which may be full: restart the container",
			STARTS_MAX);
		return;
	}

	int r = dns_helper_start(&dns->helper, dns->relay ? DNS_FOLLOW : DNS_JOIN, dns->netns,
				 dns->root);

	/* No event is asked for, so only its end wakes us. */
	if (r >= 0)
		r = or_errno(epoll_ctl(dns->events, EPOLL_CTL_ADD, dns->helper.link,
				       &(struct epoll_event){ 0, { .fd = dns->helper.link } }));
	if (r < 0)
		warn_of_failure(r);
	if (r == -EAGAIN || r == -EMFILE || r == -ENOMEM)
		dns->helper_due = true;
}

static void finish_helper(struct dns *dns)
{
	struct dns_result result;

	epoll_ctl(dns->events, EPOLL_CTL_DEL, dns->helper.link, NULL);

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

/* Before a call that may be part of a lookup. A killed helper gets one successor at once. */
static void await_helper(struct dns *dns)
{
	for (int i = 0; i < 2; i++) {
		start_helper(dns);
		if (dns->helper.link < 0 || !dns_helper_await(&dns->helper))
			break;
		finish_helper(dns);
	}
	set_timer(dns);
}

/* The container's file may be the same one, and the host may have gained an address family. */
static void follow_host(struct dns *dns)
{
	if (!dns->relay || !resolvers_changed(&dns->hosts_file))
		return;
	resolvers_read(&dns->hosts);
	tell_relay(dns);
	dns->helper_due = true;
	dns->starts = 0;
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

	dns->netns = fcntl(netns_fd, F_DUPFD_CLOEXEC, 0);
	if (!dns->under_launcher)
		dns->root = open_in_proc(caller, "root", O_PATH);
	dns->helper_due = true;
	await_helper(dns);
}

void dns_enter(struct dns *dns, int netns_fd, pid_t caller)
{
	cleanup_close int routes = open_in_proc(caller, "net/route", O_RDONLY);
	char text[ROUTE_HEADING + 1];

	/* This spares nearly every container that has a network the start of a program. */
	if (read(routes, text, sizeof(text)) <= ROUTE_HEADING)
		open_inside(dns, netns_fd, caller);
}

static bool pod_answers(struct dns *dns, int timeout, char *ours)
{
	dns->unanswered = poll(&(struct pollfd){ dns->pod, POLLIN }, 1, timeout) < 1;
	return !dns->unanswered && recv(dns->pod, ours, 1, 0) == 1;
}

/* A worker that is late with one answer is not waited for again until it has given that. */
static bool ask_pod(struct dns *dns, const struct b4ns_endpoint *local, int type, int release)
{
	struct clash clash;
	char ours;

	if (dns->pod < 0 || (dns->unanswered && !pod_answers(dns, 0, &ours)))
		return false;
	memset(&clash, 0, sizeof(clash)); /* the padding too: the peer may be the container */
	clash.local = *local;
	clash.type = type;
	clash.release = release;
	return send(dns->pod, &clash, sizeof(clash), MSG_NOSIGNAL) > 0 &&
	       pod_answers(dns, POD_PATIENCE_MS, &ours) && ours;
}

static void catch_up(struct dns *dns)
{
	follow_host(dns);
	await_helper(dns);
}

int dns_clash(void *data, const struct b4ns_endpoint *local, int type, int release)
{
	struct dns *dns = data;

	if (local->port != DNS_PORT)
		return 0;
	catch_up(dns);
	return dns->relay ? relay_yield(dns->relay, local, type, release)
			  : ask_pod(dns, local, type, release);
}

static int dns_takes(void *data, const struct b4ns_endpoint *to, int type)
{
	if (to)
		return dns_clash(data, to, type, false);
	catch_up(data);
	return 0;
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
		bool ours = dns_clash(dns, &clash.local, clash.type, clash.release);

		send(member, &ours, 1, MSG_NOSIGNAL);
	} else {
		hang_up(dns, member);
		dns->member_count--;
	}
}

static void on_tick(struct dns *dns)
{
	uint64_t ticks;

	(void)!read(dns->timer, &ticks, sizeof(ticks));
	if (dns->helper.link >= 0)
		dns_helper_check(&dns->helper);
	follow_host(dns);
	start_helper(dns);
}

/* In a member: a late answer, or the container that had the relay has ended. */
static void on_pod(struct dns *dns)
{
	char ours;

	if (dns->unanswered && pod_answers(dns, 0, &ours))
		return;
	hang_up(dns, take_fd(&dns->pod));
	dns->helper_due = true;
	start_helper(dns);
}

bool dns_dispatch(void *data)
{
	struct dns *dns = data;
	struct epoll_event event;

	if (epoll_wait(dns->events, &event, 1, 0) < 1)
		return true;
	if (dns->starved)
		dns->starved = watch(dns, dns->pod) < 0;
	if (event.data.fd == dns->timer) {
		on_tick(dns);
	} else if (event.data.fd == dns->helper.link) {
		finish_helper(dns);
	} else if (!dns->relay) {
		on_pod(dns);
	} else if (event.data.fd == relay_fd(dns->relay)) {
		follow_host(dns);
		relay_dispatch(dns->relay);
	} else if (event.data.fd == dns->pod) {
		admit_member(dns);
	} else {
		answer_member(dns, event.data.fd);
	}
	set_timer(dns);
	return true;
}

int dns_new(struct dns **result, struct b4ns_context *context)
{
	struct dns *dns = *result = malloc(sizeof(*dns));

	if (!dns)
		return -ENOMEM;
	*dns = (struct dns){ .netns = -1, .root = -1, .helper.link = -1, .pod = -1 };
	dns->events = epoll_create1(EPOLL_CLOEXEC);
	dns->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (dns->events < 0 || dns->timer < 0)
		return -errno;
	b4ns_context_set_service(context, dns_takes, dns);
	return watch(dns, dns->timer);
}

int dns_for_launcher(struct dns **result, struct b4ns_context *context, const int *sockets,
		     size_t count)
{
	int r = dns_new(result, context);
	struct dns *dns = *result;

	if (r < 0)
		return r;
	dns->under_launcher = true;
	dns->root = open("/", O_PATH | O_CLOEXEC);
	if (dns->root < 0)
		return -errno;
	b4ns_context_set_network(context, count ? NULL : open_inside, dns_clash, dns);
	if (!count)
		return 0;
	dns->netns = ioctl(sockets[0], SIOCGSKNS);
	if (dns->netns < 0)
		return -errno;
	r = serve_sockets(dns, sockets, count);
	set_timer(dns);
	return r;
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
	dns_helper_abandon(&dns->helper);
	relay_free(dns->relay);
	close_fd(&dns->pod);
	close_fd(&dns->events);
	close_fd(&dns->timer);
	close_fd(&dns->netns);
	close_fd(&dns->root);
	free(dns);
}
