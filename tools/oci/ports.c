/* SPDX-License-Identifier: MIT */
/* The taker's side of engine/port_offer.h. Until PORTS_RELEASE, any failure leaves all as it is. */
#include "ports.h"

#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "cli/listen_socket.h"
#include "container.h"
#include "engine/netns_members.h"
#include "text.h"

#define HELPERS_DIRECTORY ".config/b4ns/podman/helpers" /* b4nsctl enable podman makes it */
#define DESCRIPTORS_PER_PORT 6 /* its reservation and lock, and listeners outside and inside */

const char *ports_netns_path(const cJSON *config)
{
	return json_text(container_namespace(config, "network"), "path");
}

bool ports_come_later(const cJSON *config)
{
	const char *manager = json_text(json_get(config, "annotations"), "io.container.manager");

	/* Podman cannot make a network namespace for a user namespace that is still to come. */
	if (strcmp(manager, "libpod") != 0 || *ports_netns_path(config) ||
	    !container_namespace(config, "user"))
		return false;

	cleanup_free char *helpers = text_format("%s/" HELPERS_DIRECTORY, getenv("HOME") ?: "");

	return helpers && access(helpers, F_OK) == 0;
}

static bool receive(int sock, void *data, size_t length)
{
	return TEMP_FAILURE_RETRY(recv(sock, data, length, MSG_WAITALL)) == (ssize_t)length;
}

static bool send_request(const struct ports *ports, enum port_request request)
{
	const char byte = (char)request;

	return fdpass_send(ports->sock, &byte, 1, NULL, 0) == 1;
}

static void note_all_stay(struct ports *ports, const char *reason)
{
	snprintf(ports->note, sizeof(ports->note), "all ports, as %s", reason);
}

static bool receive_offer(int sock, struct port_offer *offer, char **values)
{
	if (!receive(sock, offer, sizeof(*offer)) || offer->protocol != PORT_OFFER_PROTOCOL)
		return false;
	offer->netns[sizeof(offer->netns) - 1] = '\0';
	offer->note[sizeof(offer->note) - 1] = '\0';
	if (!offer->length)
		return true;
	*values = malloc(offer->length);
	return *values && receive(sock, *values, offer->length) && !(*values)[offer->length - 1];
}

/* A pod's containers join by /proc/PID, but --network=ns: can give the first one's very path. */
static bool joins_another(const char *netns, const struct port_offer *offer)
{
	const struct status_traits no_traits = { 0 };
	struct netns_members members;
	struct stat st;

	if (strcmp(netns, offer->netns) != 0 || strncmp(netns, "/proc/", strlen("/proc/")) == 0 ||
	    stat(netns, &st) < 0)
		return true;
	netns_members_of_inode(&members, &no_traits, st.st_ino);
	return members.any_pid != 0;
}

void ports_read_offer(struct ports *ports, const char *netns, bool made_by_container)
{
	if (!port_offer_address(&ports->address, netns))
		return;

	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	cleanup_free char *values = NULL;
	struct port_offer offer;

	if (sock < 0 || !port_offer_set_timeouts(sock) ||
	    connect(sock, (const struct sockaddr *)&ports->address, sizeof(ports->address)) < 0)
		return;
	if (!receive_offer(sock, &offer, &values)) {
		note_all_stay(ports, "b4ns-ports does not answer, or is of another version");
		return;
	}
	snprintf(ports->note, sizeof(ports->note), "%s", offer.note);
	if (!values)
		return;
	ports->sock = take_fd(&sock);
	ports->values = take_pointer(values);
	ports->length = offer.length;
	/* A restart policy may have kept a network whose forwarder is still without its ports. */
	if (!made_by_container && joins_another(netns, &offer))
		ports_refuse(ports, "they belong to a pod, or to another container in its network");
}

bool ports_are_pastas(const struct ports *ports)
{
	/* Only rootlessport's ports take any family, and those with a host address too. */
	return ports->values && !strstr(ports->values, "/any");
}

/* A worker that ran out of descriptors would leave the last ports dead. */
static bool has_descriptors_for(const struct b4ns_policy *policy)
{
	struct rlimit limit = { 0 };
	struct b4ns_port port;

	/* Half of them are left for the container's calls. */
	getrlimit(RLIMIT_NOFILE, &limit);
	return !b4ns_policy_port(policy, limit.rlim_max / 2 / DESCRIPTORS_PER_PORT, &port);
}

int ports_apply(const struct ports *ports, struct b4ns_policy *policy, struct b4ns_error *error)
{
	const char *end = ports->values + ports->length;
	struct b4ns_port first;

	for (const char *value = ports->values; value < end; value += strlen(value) + 1) {
		int r = b4ns_policy_set(policy, "forward", value, error);

		if (r < 0)
			return r;
	}
	/* Under that flag, a policy has no ports. */
	if (!b4ns_policy_port(policy, 0, &first))
		return error_set(error, -EINVAL, "it has --ignore-bind");
	if (!has_descriptors_for(policy))
		return error_set(error, -EMFILE, "there are too many for the hard ulimit -n");
	return 0;
}

static int receive_answer(const struct ports *ports, struct b4ns_error *error)
{
	struct port_answer answer;

	if (!receive(ports->sock, &answer, sizeof(answer)))
		return error_set(
			error, -EPIPE,
			"b4ns-ports has stopped answering, and may have left the container "
			"without its forwarder: start the container again");
	if (answer.code < 0)
		return error_set(error, answer.code, "cannot start the forwarder again: %.450s",
				 answer.error.message);
	return 0;
}

int ports_release(struct ports *ports, struct b4ns_error *error)
{
	if (!send_request(ports, PORTS_RELEASE))
		return 0;

	int r = receive_answer(ports, error);

	/* From here on, silence means that the forwarder may be gone. */
	ports->answer_due = true;
	return r < 0 ? r : 1;
}

void ports_confirm(const struct ports *ports)
{
	send_request(ports, PORTS_CONFIRM);
}

void ports_refuse(struct ports *ports, const char *reason)
{
	note_all_stay(ports, reason);
	free(take_pointer(ports->values));
	ports->answer_due |= send_request(ports, PORTS_REFUSE);
}

int ports_await_forwarder(struct ports *ports, struct b4ns_error *error)
{
	if (!ports->answer_due)
		return 0;
	ports->answer_due = false;
	return receive_answer(ports, error);
}

void ports_close(struct ports *ports)
{
	close_fd(&ports->sock);
	free(take_pointer(ports->values));
	if (ports->address.sun_path[0])
		listen_socket_remove_stale(ports->address.sun_path);
}
