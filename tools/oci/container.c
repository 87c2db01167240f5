/* SPDX-License-Identifier: MIT */
/* Questions about config.json. An image can set annotations, so none earns an exemption. */
#include "container.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/same_file.h"
#include "cli/log.h"

const cJSON *container_namespace(const cJSON *config, const char *type)
{
	const cJSON *namespace;

	cJSON_ArrayForEach (namespace, json_get(json_get(config, "linux"), "namespaces"))
		if (strcmp(json_text(namespace, "type"), type) == 0)
			return namespace;
	return NULL;
}

/* `own` is the path of our namespace of that type. */
static bool shares_our_namespace(const cJSON *config, const char *type, const char *own)
{
	const cJSON *namespace = container_namespace(config, type);

	if (!namespace)
		return true;
	/* It may join ours by a path, as in a pod with --network=host. */
	return same_file(json_text(namespace, "path"), own);
}

/*
 * --privileged is known by its effects, and not by the engine's annotation. Having no profile
 * is not enough: seccomp=unconfined gives that too.
 */
static bool is_privileged(const cJSON *config)
{
	const cJSON *capabilities = json_get(json_get(config, "process"), "capabilities");
	const cJSON *bounding = json_get(capabilities, "bounding");
	const cJSON *masked = json_get(json_get(config, "linux"), "maskedPaths");

	return json_lists(bounding, "CAP_SYS_ADMIN") && json_lists(bounding, "CAP_SYS_MODULE") &&
	       cJSON_GetArraySize(masked) == 0;
}

const char *container_exemption(const cJSON *config)
{
	if (shares_our_namespace(config, "network", "/proc/self/ns/net"))
		return "it uses the host's network";
	if (is_privileged(config))
		return "it is privileged";
	return NULL;
}

bool process_has_capability(const cJSON *process, const char *name)
{
	const cJSON *set;

	cJSON_ArrayForEach (set, json_get(process, "capabilities"))
		if (json_lists(set, name))
			return true;
	return false;
}

bool container_shares_our_user_namespace(const cJSON *config)
{
	return shares_our_namespace(config, "user", "/proc/self/ns/user");
}

bool container_can_trace_us(const cJSON *config)
{
	return process_has_capability(json_get(config, "process"), "CAP_SYS_PTRACE") &&
	       container_shares_our_user_namespace(config);
}

bool container_is_pod_infra(const cJSON *config)
{
	const cJSON *args = json_get(json_get(config, "process"), "args");
	const char *program = cJSON_GetStringValue(cJSON_GetArrayItem(args, 0)) ?: "";

	return strcmp(program, "/pause") == 0 ||
	       (strcmp(program, "/catatonit") == 0 && json_lists(args, "-P"));
}

pid_t container_network_owner(const cJSON *config)
{
	const char *path = json_text(container_namespace(config, "network"), "path");
	char *end;

	if (strncmp(path, "/proc/", strlen("/proc/")) != 0)
		return 0;

	long pid = strtol(path + strlen("/proc/"), &end, 10);

	return strcmp(end, "/ns/net") == 0 && pid > 0 && pid <= INT_MAX ? (pid_t)pid : 0;
}

static bool has_mount(const cJSON *config, const char *destination)
{
	const cJSON *mount;

	cJSON_ArrayForEach (mount, json_get(config, "mounts"))
		if (strcmp(json_text(mount, "destination"), destination) == 0)
			return true;
	return false;
}

/* Only for Podman can we tell. If an image's annotation misleads us, the worker finds out. */
bool container_has_no_network(const cJSON *config)
{
	const char *manager = json_text(json_get(config, "annotations"), "io.container.manager");

	if (strcmp(manager, "libpod") != 0)
		return false;
	/* Podman names a network that it has set up by a path. */
	if (*json_text(container_namespace(config, "network"), "path"))
		return false;
	/* With its own user namespace it gets the network later, but a resolv.conf now. */
	return !(container_namespace(config, "user") && has_mount(config, "/etc/resolv.conf"));
}

void container_describe(const cJSON *config, struct reservation *reservation)
{
	const char *netns_path = json_text(container_namespace(config, "network"), "path");
	struct stat netns;

	reservation->net_admin =
		process_has_capability(json_get(config, "process"), "CAP_NET_ADMIN");
	reservation->pod_infra = container_is_pod_infra(config);
	reservation->no_network = container_has_no_network(config);
	reservation->netns = stat(netns_path, &netns) == 0 ? netns.st_ino : 0;
}

int container_check_annotations(const cJSON *config, struct b4ns_error *error)
{
	static const char *const names[] = { "run.oci.seccomp_bpf_data", "run.oci.seccomp.receiver",
					     "run.oci.seccomp.plugins" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (json_get(json_get(config, "annotations"), names[i]))
			return error_set(
				error, -EINVAL,
				"the annotation %s would take the container's seccomp filter away "
				"from b4ns: take it out of the image or the container",
				names[i]);
	return 0;
}
