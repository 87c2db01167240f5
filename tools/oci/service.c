/* SPDX-License-Identifier: MIT */
/* Checks a container's flags, and starts its server. */
#include "service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/procfs.h"
#include "bridge.h"
#include "cli/runtime_dir.h"
#include "cli/server_options.h"
#include "cli/settings.h"
#include "engine/reserving.h"
#include "supervisor.h"
#include "text.h"

#define LOG_NAME "b4ns.log"
#define OWN_LISTENER "b4ns/oci-" /* in the runtime directory, and then a token */

int service_locate(struct service *service, bool by_supervisor, struct b4ns_error *error)
{
	cleanup_close int directory = runtime_dir_open(NULL, error);
	struct sockaddr_un *address = &service->listener.address;
	char name[32] = SUPERVISOR_SOCKET;
	uint64_t token;

	if (directory < 0)
		return directory;
	if (!by_supervisor) {
		if (getrandom(&token, sizeof(token), 0) < 0)
			return error_set(error, -errno, "cannot name a socket: %m");
		snprintf(name, sizeof(name), OWN_LISTENER "%016" PRIx64 ".sock", token);
	}
	service->by_supervisor = by_supervisor;
	address->sun_family = AF_UNIX;

	size_t length = snprintf(address->sun_path, sizeof(address->sun_path), "%s/%s",
				 getenv("XDG_RUNTIME_DIR"), name);

	if (length >= sizeof(address->sun_path))
		return error_set(error, -ENAMETOOLONG,
				 "XDG_RUNTIME_DIR is too long for a socket: shorten it");
	return 0;
}

bool service_has_own_server(const char *listener)
{
	return strstr(listener, "/" OWN_LISTENER) != NULL;
}

static int start_server(struct service *service, struct b4ns_policy *policy,
			struct b4ns_error *error)
{
	const struct reservation *reservation = service->reservation;
	const char *note = service->ports.note;
	cleanup_free char *log = text_format("%s/" LOG_NAME, service->bundle);
	bool pasta_ports = policy == service->forwarding && ports_are_pastas(&service->ports);
	cleanup_free char *traits = text_format(
		"none%s%s%s%s", reservation->net_admin ? ",net-admin" : "",
		reservation->no_network ? ",no-network" : "",
		reservation->pod_infra ? ",pod-infra" : "", pasta_ports ? ",pasta-ports" : "");

	if (!log || !traits)
		return error_set(error, -ENOMEM, "%m");
	if (service->log < 0)
		service->log =
			open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
			     0600);
	if (service->log < 0)
		return error_set(error, -errno, "cannot write %s: %m", log);

	const char *options[SERVER_OPTIONS_SIZE + 12] = { "--engine" };
	const char **end = server_options(options + 1);

	end = server_option(end, "--traits", traits);
	/* A label and no id: ids are unique only within one state directory of one runtime. */
	end = server_option(end, "--label", reservation->id);
	end = server_option(end, "--stderr", log);
	end = server_option(end, "--bundle", service->bundle);
	server_option(end, "--forwarder-note", *note ? note : NULL);
	return b4ns_server_start(&service->server, policy, NULL, options, error);
}

/* Why the container is to take no ports from its forwarder, or NULL. */
static const char *reason_to_refuse(const struct reservation *reservation)
{
	if (reservation->pod_infra)
		return "they belong to a pod";
	/* Its firewall would not see the connections. */
	if (reservation->net_admin)
		return "it has CAP_NET_ADMIN";
	return NULL;
}

/* Returns 1 with a server that has the ports on offer, or 0 once they have been refused. */
static int start_with_ports(struct service *service, struct b4ns_error *error)
{
	struct ports *ports = &service->ports;
	const char *reason = reason_to_refuse(service->reservation);

	if (reason || ports_apply(ports, service->forwarding, error) < 0) {
		ports_refuse(ports, reason ?: error->message);
		return 0;
	}

	int r = ports_release(ports, error);

	if (r < 0)
		return r;
	if (r == 0 || start_server(service, service->forwarding, error) < 0) {
		ports_refuse(ports, r == 0 ? "b4ns-ports has ended" : error->message);
		return 0;
	}
	ports_confirm(ports);
	return 1;
}

static int serve(struct service *service, struct b4ns_error *error)
{
	int r = service->ports.values ? start_with_ports(service, error) : 0;

	return r == 0 ? start_server(service, service->policy, error) : r;
}

static int read_policy(struct b4ns_policy **policy, const struct reservation *reservation,
		       struct b4ns_error *error)
{
	int r = settings_new_policy(policy);

	if (r < 0)
		return error_set(error, r, "%m");
	r = flags_parse_trusted(reservation->flags, RESERVATION_SYSCTL, *policy, error);
	if (r == 0 && flag_learn && reservation->pod_infra)
		return error_set(error, -EINVAL,
				 "each container of the pod would replace the file of --learn: "
				 "give that flag to one container");
	return r;
}

/* A filter cannot be changed later, so this goes by what may come. */
static bool may_have_neighbours(const struct service *service)
{
	return !service->reservation->no_network &&
	       (!*service->netns || bridge_may_reach(service->netns));
}

static int prepare_for_ports(struct service *service, struct b4ns_error *error)
{
	const struct reservation *reservation = service->reservation;

	if (reservation->no_network || reason_to_refuse(reservation))
		service->ports_at_start = false;
	ports_read_offer(&service->ports, service->netns, false);
	if (service->ports.values || service->ports_at_start) {
		int r = read_policy(&service->forwarding, reservation, error);

		if (r < 0)
			return r;
	}
	if (service->ports_at_start ||
	    (reservation_publishes_tcp(service->policy) && may_have_neighbours(service)))
		return b4ns_policy_set(service->policy, "trap-accept", "true", error);
	return 0;
}

static int reserve_here(struct service *service, const char *bundle, struct b4ns_error *error)
{
	const struct reservation *reservation = service->reservation;
	int r = read_policy(&service->policy, reservation, error);

	if (r < 0)
		return r;
	r = reservation_admit(reservation, service->policy, error);
	if (r < 0)
		return r;
	if (reservation->dry_run)
		return (int)reservation_traps(service->policy);
	service->bundle = realpath(bundle, NULL);
	if (!service->bundle)
		return error_set(error, -errno, "cannot use %s: %m", bundle);
	r = prepare_for_ports(service, error);
	if (r < 0)
		return r;
	r = serve(service, error);
	if (r < 0)
		return r;
	r = listen_socket_bind(&service->listener);
	if (r < 0)
		return error_set(error, r, "cannot listen on %s: %m",
				 service->listener.address.sun_path);
	return (int)b4ns_server_traps(service->server);
}

int service_reserve(struct service *service, const char *bundle, const char *id, const char *flags,
		    struct reservation *reservation, struct b4ns_error *error)
{
	strcpy(reservation->magic, RESERVATION_MAGIC);
	if (!memccpy(reservation->id, id, '\0', sizeof(reservation->id)))
		return error_set(error, -ENAMETOOLONG,
				 "a container's id may have at most %zu bytes",
				 sizeof(reservation->id) - 1);
	if (!memccpy(reservation->flags, flags, '\0', sizeof(reservation->flags)))
		return error_set(error, -E2BIG,
				 "the flags may have at most %zu bytes: put them in a file, "
				 "and give --config FILE",
				 sizeof(reservation->flags) - 1);
	service->reservation = reservation;
	if (service->by_supervisor || reservation->dry_run)
		service->ports_at_start = false;
	if (!service->by_supervisor)
		return reserve_here(service, bundle, error);
	reservation->may_have_neighbours = may_have_neighbours(service);
	return supervisor_reserve(&service->connection, reservation, error);
}

int service_take_ports(struct service *service, pid_t pid, struct b4ns_error *error)
{
	ports_read_offer(&service->ports, proc_path(pid, "ns/net").text, true);
	if (!service->ports.values && !service->ports.note[0])
		return 0;
	b4ns_server_stop(service->server);
	b4ns_server_free(take_pointer(service->server));

	int r = serve(service, error);

	if (r < 0)
		return r;
	/* A worker looks for the forwarder when it gets its container. */
	r = ports_await_forwarder(&service->ports, error);
	return r < 0 ? r : 1;
}

void service_close(struct service *service)
{
	b4ns_server_free(take_pointer(service->server));
	b4ns_policy_free(take_pointer(service->policy));
	b4ns_policy_free(take_pointer(service->forwarding));
	free(take_pointer(service->bundle));
	ports_close(&service->ports);
	close_fd(&service->log);
	close_fd(&service->connection);
	if (service->listener.sock < 0)
		return;
	close_fd(&service->listener.sock);
	listen_socket_remove_stale(service->listener.address.sun_path);
}
