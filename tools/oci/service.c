/* SPDX-License-Identifier: MIT */
/* Checks a container's flags, and starts its server. */
#include "service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "cli/runtime_dir.h"
#include "cli/server_options.h"
#include "cli/settings.h"
#include "engine/reserving.h"
#include "supervisor.h"
#include "text.h"

#define LOG_NAME "b4ns.log"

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
		snprintf(name, sizeof(name), "b4ns/oci-%016" PRIx64 ".sock", token);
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

static int start_server(struct service *service, struct b4ns_policy *policy, const char *bundle,
			const struct reservation *reservation, struct b4ns_error *error)
{
	cleanup_free char *log = text_format("%s/" LOG_NAME, bundle);
	cleanup_free char *traits =
		text_format("none%s%s%s", reservation->net_admin ? ",net-admin" : "",
			    reservation->no_network ? ",no-network" : "",
			    reservation->pod_infra ? ",pod-infra" : "");

	if (!log || !traits)
		return error_set(error, -ENOMEM, "%m");
	service->log =
		open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (service->log < 0)
		return error_set(error, -errno, "cannot write %s: %m", log);

	/* A label and no id: ids are unique only within one state directory of one runtime. */
	const char *const options[] = {
		SERVER_OPTIONS,	 "--engine", "--traits", traits, "--label",
		reservation->id, "--stderr", log,	 NULL,
	};
	int r = b4ns_server_start(&service->server, policy, NULL, options, error);

	if (r < 0)
		return r;
	r = listen_socket_bind(&service->listener);
	if (r < 0)
		return error_set(error, r, "cannot listen on %s: %m",
				 service->listener.address.sun_path);
	return (int)b4ns_server_traps(service->server);
}

static int reserve_here(struct service *service, struct b4ns_policy *policy, const char *bundle,
			const struct reservation *reservation, struct b4ns_error *error)
{
	int r = flags_parse_metadata(reservation->flags, RESERVATION_SYSCTL, policy, error);

	if (r < 0)
		return r;
	r = reservation_admit(reservation, policy, error);
	if (r < 0)
		return r;
	if (reservation->dry_run)
		return (int)reservation_traps(policy);
	return start_server(service, policy, bundle, reservation, error);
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
	if (service->by_supervisor)
		return supervisor_reserve(&service->connection, reservation, error);

	struct b4ns_policy *policy;
	int r = settings_new_policy(&policy);

	if (r < 0)
		error_set(error, r, "%m");
	else
		r = reserve_here(service, policy, bundle, reservation, error);
	b4ns_policy_free(policy);
	return r;
}

void service_close(struct service *service)
{
	b4ns_server_free(take_pointer(service->server));
	close_fd(&service->log);
	close_fd(&service->connection);
	if (service->listener.sock < 0)
		return;
	close_fd(&service->listener.sock);
	listen_socket_remove_stale(service->listener.address.sun_path);
}
