/* SPDX-License-Identifier: MIT */
/*
 * b4ns-relay: relays a container's DNS queries, UDP and ICMP echo. Packets are hostile input and
 * can come in floods, so they have a process of their own, which holds no power over the container.
 * See src/relay/relay_protocol.h.
 */
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "base/allowlist.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/events.h"
#include "base/fdpass.h"
#include "base/netlink.h"
#include "base/sock.h"
#include "cli/flags.h"
#include "cli/privileges.h"
#include "datagrams.h"
#include "grants.h"
#include "policy/policy.h"
#include "queries.h"
#include "reports.h"
#include "rules.h"

#define OTHER_DESCRIPTORS (2 * QUERIES_MAX + RELAY_DNS_SOCKETS_MAX + 16)
#define FLOW_SOCKETS_MIN 16
#define DRAIN_ROUNDS 256

static const struct program program = {
	.name = RELAY_PROGRAM,
	.is_helper = true,
	.usage = "[FLAGS] [CONTAINER]\n"
		 "Relay the DNS queries, UDP and ping of a container that has no other network. A\n"
		 "b4ns worker starts it, with a socket as standard input. CONTAINER is a name for "
		 "ps.\n",
	.examples = "  b4ns-relay --debug web <&3\n",
};

extern const struct sock_fprog relay_allowlist; /* from relay.syscalls */

/* An event's data is the address of one of these members, or else a struct port. */
struct service {
	int events;
	bool paused, awaits_hosts; /* with either, only the worker's requests are handled */
	rlim_t descriptor_limit;
	struct flag_buffer flags;
	struct b4ns_policy *first, *rules; /* the first has the ports */
	struct filter filter;
	struct stat host_resolv_conf;
	struct dns_listen_socket listeners[RELAY_DNS_SOCKETS_MAX];
	struct queries queries;
	struct datagrams datagrams;
};

static int set_rules(struct service *service, struct b4ns_error *error)
{
	struct b4ns_policy *fresh = NULL;
	int r = flag_buffer_parse(&service->flags, &fresh, error);

	if (service->rules != service->first)
		b4ns_policy_free(service->rules);
	service->first = service->first ?: fresh;
	service->rules = fresh;
	if (r < 0)
		return r;
	service->filter.rules = fresh;
	if (service->filter.lookups)
		grants_drop_permanent(service->filter.lookups);
	service->awaits_hosts = true;
	return 0;
}

static int set_device(struct service *service, const int fds[2],
		      const struct relay_request *request, struct b4ns_error *error)
{
	struct datagrams *datagrams = &service->datagrams;
	const rlim_t taken = policy_port_count(service->first) + OTHER_DESCRIPTORS;
	const rlim_t spare = service->descriptor_limit - MIN(taken, service->descriptor_limit);

	datagrams->tun = fds[0];
	datagrams->diag = fds[1];
	datagrams->closed = request->device.closed;
	datagrams->is_replacement = request->device.is_replacement;
	datagrams->flows.socket_limit = MAX(MIN(spare, FLOW_SOCKETS_MAX), FLOW_SOCKETS_MIN);

	int r = datagrams_publish(datagrams, service->first, error);

	if (r < 0)
		return r;
	r = privileges_keep(0, 0);
	if (r == 0)
		r = events_add(service->events, datagrams->tun, EPOLLIN, &datagrams->tun);
	return r;
}

static int set_listener(struct service *service, unsigned slot, int sock)
{
	struct dns_listen_socket *listener = &service->listeners[slot];

	queries_stop_listening(&service->queries, listener);
	return sock < 0 ? 0 : queries_listen(&service->queries, listener, sock);
}

static void add_hosts_entry(const struct filter *filter, const struct hosts_entry *entry)
{
	if (policy_pattern_for(filter->rules, entry->name))
		grants_add(filter->lookups, filter->rules, &entry->ip, entry->name,
			   LOOKUP_PERMANENT);
}

/* Within a bound, since a daemon may go on sending. */
static void drain_device(struct datagrams *datagrams)
{
	struct pollfd device = for_reading(datagrams->tun);

	for (int i = 0; i < DRAIN_ROUNDS && poll(&device, 1, 0) > 0; i++)
		datagrams_on_device(datagrams);
}

static int carry_out(struct service *service, const struct relay_request *request, const int fds[2],
		     struct b4ns_error *error)
{
	switch (request->kind) {
	case RELAY_FLAGS:
		return flag_buffer_append(&service->flags, request->flags.bytes,
					  request->flags.length);
	case RELAY_RULES:
		return set_rules(service, error);
	case RELAY_LOOKUPS:
		service->filter.lookups = lookups_map(fds[0]);
		return service->filter.lookups ? or_errno(close(fds[0])) : -errno;
	case RELAY_HOSTS_ENTRY:
		add_hosts_entry(&service->filter, &request->entry);
		return 0;
	case RELAY_HOSTS_END:
		service->awaits_hosts = false;
		datagrams_review(&service->datagrams);
		return 0;
	case RELAY_LOCK:
		return 0;
	case RELAY_RESOLVERS:
		queries_set_resolvers(&service->queries, &request->resolvers.host,
				      &request->resolvers.container);
		return 0;
	case RELAY_DNS_LISTEN:
	case RELAY_DNS_CLOSE:
		return set_listener(service, request->slot, fds[0]);
	case RELAY_ADDRESSES:
		service->datagrams.addresses = request->addresses;
		datagrams_review(&service->datagrams);
		return 0;
	case RELAY_DEVICE:
		return set_device(service, fds, request, error);
	case RELAY_REPORTS:
		reports_choose(request->reports);
		return 0;
	case RELAY_DRAIN:
		drain_device(&service->datagrams);
		return 0;
	case RELAY_CONFIRM:
		report_send(&(struct relay_report){ .kind = RELAY_CONFIRMED });
		return 0;
	case RELAY_RESUME:
		service->paused = false;
		return 0;
	}
	return -EPROTO;
}

static _Noreturn void fail(int code, const struct b4ns_error *error)
{
	struct relay_report report = { .kind = RELAY_FAILED, .code = code, .text = *error };

	if (!*error->message)
		error_set(&report.text, code, RELAY_PROGRAM " cannot go on: %m");
	report_send(&report);
	_exit(EXIT_FAILURE);
}

/* Returns whether there was one. */
static bool take_request(struct service *service)
{
	struct b4ns_error error = { .message = "" };
	struct relay_request request;
	int fds[2] = { -1, -1 };
	size_t count = ARRAY_SIZE(fds);
	int r = fdpass_receive(WORKER_LINK, &request, sizeof(request), fds, &count, MSG_DONTWAIT);

	if (r == -EAGAIN)
		return false;
	if (r == 0 || r == -ECONNRESET)
		_exit(EXIT_SUCCESS);
	if (r > 0)
		r = r == sizeof(request) ? carry_out(service, &request, fds, &error) : -EPROTO;
	if (r < 0)
		fail(r, &error);
	return true;
}

static void take_requests(struct service *service)
{
	struct pollfd link = for_reading(WORKER_LINK);

	for (;;) {
		if (take_request(service))
			continue;
		if (!service->paused && !service->awaits_hosts)
			return;
		poll(&link, 1, -1);
	}
}

/* We can see that the host's resolv.conf has changed, but only the worker can read it. */
static void follow_resolv_conf(struct service *service)
{
	if (!resolvers_changed(&service->host_resolv_conf))
		return;
	report_send(&(struct relay_report){ .kind = RELAY_PAUSED });
	service->paused = true;
	take_requests(service);
}

static void handle(struct service *service, const struct epoll_event *event)
{
	struct datagrams *datagrams = &service->datagrams;
	void *source = event->data.ptr;

	if (source == &datagrams->tun) {
		datagrams_on_device(datagrams);
	} else if (source == &datagrams->tick) {
		datagrams_on_tick(datagrams);
	} else if (source == &service->queries) {
		follow_resolv_conf(service);
		queries_dispatch(&service->queries);
	} else if (source == &service->flags) {
		take_requests(service);
	} else {
		datagrams_on_port(datagrams, source, event->events);
	}
}

static int open_events(struct service *service)
{
	struct datagrams *datagrams = &service->datagrams;

	datagrams->filter = &service->filter;
	service->events = datagrams->events = events_open();

	int r = service->events < 0 ? service->events
				    : queries_init(&service->queries, &service->filter);

	if (r < 0)
		return r;
	r = tick_open(&datagrams->tick);
	if (r < 0)
		return r;
	r = events_add(service->events, WORKER_LINK, EPOLLIN, &service->flags);
	if (r < 0)
		return r;
	r = events_add(service->events, service->queries.events, EPOLLIN, &service->queries);
	if (r < 0)
		return r;
	return events_add(service->events, datagrams->tick.fd, EPOLLIN, &datagrams->tick);
}

static int confine(void)
{
	descriptors_silence(STDOUT_FILENO);
	descriptors_silence(STDERR_FILENO);

	/* For published ports, until they are bound. */
	int r = privileges_keep(CAPABILITY(NET_BIND_SERVICE), 0);

	if (r < 0)
		return r;
	/* It holds the container's ports, so it must end even if it is stopped. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return -errno;
	return allowlist_enter(&relay_allowlist);
}

static int set_up(struct service *service)
{
	uint64_t *seed = &service->datagrams.flows.seed;
	struct rlimit limit;

	for (size_t i = 0; i < RELAY_DNS_SOCKETS_MAX; i++)
		service->listeners[i].sock = -1;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || getrandom(seed, sizeof(*seed), 0) < 0)
		return -errno;
	service->descriptor_limit = limit.rlim_cur;
	service->datagrams.routes = netlink_open(NETLINK_ROUTE, 0);
	if (service->datagrams.routes < 0)
		return service->datagrams.routes;

	int r = open_events(service);

	return r < 0 ? r : confine();
}

int main(int argc, char **argv)
{
	static struct service service; /* large, and mostly never touched */

	(void)argc;
	flags_parse(&program, argv, NULL);
	if (sock_get(WORKER_LINK, SOL_SOCKET, SO_TYPE) != SOCK_SEQPACKET)
		flags_usage_error(&program, "standard input is not a worker's socket");

	int r = set_up(&service);

	if (r < 0)
		fail(r, &(struct b4ns_error){ .message = "" });
	/* One event at a time, since a handler may close the socket of another. */
	for (;;) {
		struct epoll_event event;

		if (epoll_wait(service.events, &event, 1, -1) == 1)
			handle(&service, &event);
	}
}
