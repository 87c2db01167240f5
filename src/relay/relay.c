/* SPDX-License-Identifier: MIT */
/* What a worker has given to b4ns-relay, and the replacement of a process that has failed. */
#include "relay.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/events.h"
#include "cli/log.h"
#include "dns_sockets.h"
#include "process.h"
#include "tick.h"

#define BIND_TIMEOUT_MS 30000 /* for thousands of ports, on a busy machine */
#define RESTART_PAUSE_MS 1000 /* between two replacements */

struct relay {
	struct relay_process process;
	int events;
	struct tick tick; /* runs while a replacement is due */
	int64_t next_restart_ms;

	const struct b4ns_policy *policy, *rules;
	int lookups, lock;
	struct resolvers host, container;
	struct dns_sockets dns;
	int tun, diag;
	bool closed;
	bool is_replacement; /* the next process is not the container's first */
	struct interface_addresses addresses;
};

static void send_lock(struct relay *relay)
{
	const struct relay_request request = { .kind = RELAY_LOCK };

	if (relay->lock >= 0)
		relay_process_send(&relay->process, &request, &relay->lock, 1);
}

static void send_hosts_entry(void *data, const struct hosts_entry *entry)
{
	const struct relay_request request = { .kind = RELAY_HOSTS_ENTRY, .entry = *entry };

	relay_process_send(data, &request, NULL, 0);
}

static void send_rules(struct relay *relay)
{
	struct relay_process *process = &relay->process;
	const bool has_names = b4ns_policy_has_names(relay->rules);

	relay_process_send_rules(process, relay->rules);
	if (has_names)
		hosts_read(send_hosts_entry, process);
	relay_process_send(process, &(struct relay_request){ .kind = RELAY_HOSTS_END }, NULL, 0);
	/* The worker reads the entries from the table of lookups too. */
	if (has_names)
		relay_process_confirm(process);
}

static void send_resolvers(struct relay *relay)
{
	const struct relay_request request = {
		.kind = RELAY_RESOLVERS,
		.resolvers = { .host = relay->host, .container = relay->container },
	};

	relay_process_send(&relay->process, &request, NULL, 0);
}

static void send_dns_socket(struct relay *relay, unsigned slot)
{
	const int sock = relay->dns.slots[slot].sock;
	const struct relay_request request = {
		.kind = sock < 0 ? RELAY_DNS_CLOSE : RELAY_DNS_LISTEN,
		.slot = slot,
	};

	relay_process_send(&relay->process, &request, &sock, sock < 0 ? 0 : 1);
}

static void send_addresses(struct relay *relay)
{
	const struct relay_request request = { .kind = RELAY_ADDRESSES,
					       .addresses = relay->addresses };

	relay_process_send(&relay->process, &request, NULL, 0);
}

static void send_device(struct relay *relay)
{
	const struct relay_request request = {
		.kind = RELAY_DEVICE,
		.device = { .closed = relay->closed, .is_replacement = relay->is_replacement }
	};
	const int fds[] = { relay->tun, relay->diag };

	if (relay->tun < 0)
		return;
	send_addresses(relay);
	relay_process_send(&relay->process, &request, fds, ARRAY_SIZE(fds));
}

static void start(struct relay *relay)
{
	struct relay_process *process = &relay->process;

	relay_process_start(process);
	if (!process->failure && events_add_fd(relay->events, process->link, EPOLLIN) < 0)
		relay_process_fail(process, -errno, "cannot watch");
	if (relay->lookups >= 0)
		relay_process_send(process, &(struct relay_request){ .kind = RELAY_LOOKUPS },
				   &relay->lookups, 1);
	if (relay->rules != relay->policy)
		relay_process_send_rules(process, relay->policy);
	send_rules(relay);
	send_lock(relay);
	send_resolvers(relay);
	for (size_t slot = 0; slot < relay->dns.count; slot++)
		send_dns_socket(relay, slot);
	send_device(relay);
}

static void stop(struct relay *relay)
{
	if (relay->process.link >= 0)
		events_remove(relay->events, relay->process.link);
	relay_process_stop(&relay->process);
}

/* After each exchange with the process. One that has missed a request must not go on. */
static void settle(struct relay *relay)
{
	struct relay_process *process = &relay->process;

	if (process->paused)
		relay_process_send(process, &(struct relay_request){ .kind = RELAY_RESUME }, NULL,
				   0);
	process->paused = false;
	while (process->failure) {
		stop(relay);
		if (now_ms() < relay->next_restart_ms)
			break;
		log_warning("starting another relay: %s", process->error.message);
		start(relay);
		relay->next_restart_ms = now_ms() + RESTART_PAUSE_MS;
	}
	tick_set_running(&relay->tick, process->failure);
}

static int open_events(struct relay *relay)
{
	relay->events = events_open();
	if (relay->events < 0)
		return relay->events;

	int r = tick_open(&relay->tick);

	return r < 0 ? r : events_add_fd(relay->events, relay->tick.fd, EPOLLIN);
}

int relay_new(struct relay **result, const struct b4ns_policy *policy,
	      const struct b4ns_policy *rules, int lookups, bool is_replacement)
{
	struct relay *relay = malloc(sizeof(*relay));

	if (!relay)
		return -ENOMEM;
	*relay = (struct relay){
		.process.link = -1,
		.tick.fd = -1,
		.policy = policy,
		.rules = rules,
		.lookups = lookups,
		.is_replacement = is_replacement,
		.lock = -1,
		.tun = -1,
		.diag = -1,
	};

	int r = open_events(relay);

	if (r < 0) {
		relay_free(relay);
		return r;
	}
	start(relay);
	settle(relay);
	*result = relay;
	return 0;
}

void relay_free(struct relay *relay)
{
	if (!relay)
		return;
	/* The last messages may say why the container has ended. */
	relay_process_receive(&relay->process);
	stop(relay);
	dns_sockets_close(&relay->dns);
	close_fd(&relay->tun);
	close_fd(&relay->diag);
	close_fd(&relay->tick.fd);
	close_fd(&relay->events);
	free(relay);
}

void relay_flush(struct relay *relay)
{
	if (!relay)
		return;
	if (relay->tun >= 0)
		relay_process_send(&relay->process, &(struct relay_request){ .kind = RELAY_DRAIN },
				   NULL, 0);
	relay_process_confirm(&relay->process);
	settle(relay);
}

void relay_reload(struct relay *relay, const struct b4ns_policy *rules)
{
	relay->rules = rules;
	send_rules(relay);
	relay_process_confirm(&relay->process);
	settle(relay);
}

void relay_share_lock(struct relay *relay, int lock)
{
	relay->lock = lock;
	send_lock(relay);
	settle(relay);
}

int relay_fd(const struct relay *relay)
{
	return relay->events;
}

void relay_dispatch(struct relay *relay)
{
	if (relay->tick.running)
		tick_consume(&relay->tick);
	relay_process_receive(&relay->process);
	settle(relay);
}

void relay_set_resolvers(struct relay *relay, const struct resolvers *host,
			 const struct resolvers *container)
{
	relay->host = *host;
	relay->container = *container;
	send_resolvers(relay);
	settle(relay);
}

int relay_serve(struct relay *relay, int sock)
{
	int slot = dns_sockets_add(&relay->dns, sock, &relay->container);

	if (slot < 0)
		return slot;
	send_dns_socket(relay, slot);
	settle(relay);
	return 0;
}

bool relay_conflicts(const struct relay *relay, const struct address *local, int type)
{
	for (size_t slot = 0; slot < relay->dns.count; slot++)
		if (dns_socket_conflicts(&relay->dns.slots[slot], local, type))
			return true;
	return false;
}

void relay_close_conflicting(struct relay *relay, const struct address *local, int type)
{
	for (size_t slot = 0; slot < relay->dns.count; slot++) {
		if (!dns_socket_conflicts(&relay->dns.slots[slot], local, type))
			continue;
		close_fd(&relay->dns.slots[slot].sock);
		send_dns_socket(relay, slot);
	}
	relay_process_confirm(&relay->process);
	settle(relay);
}

static bool publishes_udp(const struct b4ns_policy *policy)
{
	struct b4ns_port port;

	for (size_t i = 0; b4ns_policy_port(policy, i, &port) > 0; i++)
		if (port.protocol == IPPROTO_UDP)
			return true;
	return false;
}

int relay_set_device(struct relay *relay, int tun, int diag, bool closed,
		     const struct interface_addresses *addresses, struct b4ns_error *error)
{
	relay->tun = tun;
	relay->diag = diag;
	relay->closed = closed;
	relay->addresses = *addresses;
	send_device(relay);
	relay->is_replacement = true;
	/* Otherwise the container starts while the process does. The device queues its packets. */
	if (publishes_udp(relay->policy))
		relay_process_confirm_within(&relay->process, BIND_TIMEOUT_MS);

	int r = relay->process.failure;

	if (r < 0) {
		*error = relay->process.error;
		relay->next_restart_ms = now_ms() + RESTART_PAUSE_MS;
	}
	settle(relay);
	return r;
}

void relay_set_addresses(struct relay *relay, const struct interface_addresses *addresses)
{
	relay->addresses = *addresses;
	send_addresses(relay);
	settle(relay);
}
