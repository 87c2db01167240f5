/* SPDX-License-Identifier: MIT */
/*
 * A pod's flags are read from its infra container's bundle. A member names that container twice:
 * by an annotation, and by the process whose network namespace it joins. An image can supply the
 * annotation, so flags are inherited only where the two agree. Either alone can only refuse.
 */
#include "pod.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "base/procfs.h"
#include "container.h"
#include "text.h"

#define INFRA_ANNOTATION "io.kubernetes.cri-o.SandboxID"
#define COMMAND_LINE_MAX (1 << 20)
#define PODS_FLAGS "the pod's " RESERVATION_SYSCTL

#define cleanup_bundle __attribute__((cleanup(bundle_clear)))

/* What Podman has told conmon, the parent of a runtime and then of its container. */
struct conmon {
	char id[NAME_MAX];
	char bundle[PATH_MAX];
};

/* False if the parent of pid is not conmon. */
static bool read_conmon(pid_t pid, struct conmon *conmon)
{
	cleanup_free char *words = NULL;
	struct proc_stat process;

	*conmon = (struct conmon){ 0 };
	if (pid <= 0 || proc_stat_read(pid, &process) < 0)
		return false;

	int length = file_read_at(AT_FDCWD, proc_path(process.parent, "cmdline").text, 0,
				  COMMAND_LINE_MAX, &words);

	if (length <= 0 || !strstr(basename(words), "conmon"))
		return false;
	for (const char *word = words, *next; (next = strchr(word, '\0') + 1) < words + length;
	     word = next) {
		if (strcmp(word, "-c") == 0 && !*conmon->id)
			snprintf(conmon->id, sizeof(conmon->id), "%s", next);
		if (strcmp(word, "-b") == 0 && !*conmon->bundle)
			snprintf(conmon->bundle, sizeof(conmon->bundle), "%s", next);
	}
	return *conmon->id && *conmon->bundle;
}

static bool has_flags(const struct bundle *bundle)
{
	return bundle->flags && bundle->flags[strspn(bundle->flags, SPACE)] != '\0';
}

/* If word is that flag, returns its value, which may be the next word. Otherwise NULL. */
static const char *value_of(const char *flag, const char *word, char **rest)
{
	size_t length = strlen(flag);
	bool is_short = flag[1] != '-';

	if (strncmp(word, flag, length) != 0)
		return NULL;
	if (word[length] == '\0')
		return strtok_r(NULL, SPACE, rest);
	if (word[length] == '=')
		return word + length + 1;
	return is_short ? word + length : NULL;
}

/* Every member reads the file too, and would claim its ports. */
static int check_file(const char *path, struct b4ns_error *error)
{
	struct b4ns_policy *policy;
	struct b4ns_port port;
	int r = b4ns_policy_new(&policy);

	if (r < 0)
		return error_set(error, r, "%m");
	/* A bad file is reported with the other flags. */
	if (b4ns_policy_set(policy, "config", path, NULL) == 0 &&
	    b4ns_policy_port(policy, 0, &port) > 0)
		r = error_set(error, -EINVAL,
			      "a pod cannot publish ports in %s: give them with -p in " PODS_FLAGS,
			      path);
	b4ns_policy_free(policy);
	return r;
}

/* Copies one flag of the pod's to `out`, as its infra container or a member is to have it. */
static int copy_flag(FILE *out, const char *word, char **rest, bool for_infra,
		     struct b4ns_error *error)
{
	const char *file = value_of("--config", word, rest);

	if (file) {
		fprintf(out, "--config %s ", file);
		return for_infra ? check_file(file, error) : 0;
	}

	const char *ports = value_of("-p", word, rest) ?: value_of("--publish", word, rest);

	if (!ports && (ports = value_of("-vp", word, rest)))
		fputs("-v ", out);
	if (!ports)
		ports = value_of("--forward", word, rest);
	if (!ports) {
		fprintf(out, "%s ", word);
		return 0;
	}
	if (strcasestr(ports, "/udp") || strcasestr(ports, "unix:"))
		return error_set(
			error, -EINVAL,
			"cannot publish %.200s for a pod, which takes only TCP ports: give "
			"it to the container that listens",
			ports);
	if (for_infra)
		fprintf(out, "--forward %s ", ports);
	return 0;
}

/* Replaces bundle->flags with the pod's, followed by a member's own. */
static int set_flags(struct bundle *bundle, const char *pods, bool for_infra,
		     struct b4ns_error *error)
{
	cleanup_free char *words = strdup(pods);
	cleanup_free char *flags = NULL;
	size_t length;
	FILE *out = words ? open_memstream(&flags, &length) : NULL;
	char *rest = NULL;
	int r = 0;

	if (!out)
		return error_set(error, -ENOMEM, "%m");
	for (char *word = strtok_r(words, SPACE, &rest); word && r == 0;
	     word = strtok_r(NULL, SPACE, &rest))
		r = copy_flag(out, word, &rest, for_infra, error);
	if (!for_infra)
		fputs(bundle->flags, out);

	bool failed = ferror(out);

	if (fclose(out) != 0 || failed || !flags)
		return error_set(error, -ENOMEM, "%m");
	if (r < 0)
		return r;
	free(bundle->flags);
	bundle->flags = take_pointer(flags);
	return 0;
}

static int inherit(struct bundle *bundle, const struct bundle *infra, struct b4ns_error *error)
{
	if (!has_flags(infra))
		return 0;
	if (!container_is_pod_infra(infra->config))
		return error_set(error, -EINVAL,
				 PODS_FLAGS
				 " cannot apply, as its infra container runs neither /pause nor "
				 "/catatonit -P: leave out --infra-command and --infra-image");
	return set_flags(bundle, infra->flags, false, error);
}

/* For a container that is not in the network namespace of the infra container that it names. */
static int refuse_if_pod_has_flags(const struct invocation *call, const char *infra_id,
				   struct b4ns_error *error)
{
	/* The paths of Podman's bundles differ only in the id. */
	const char *own_id = strstr(call->bundle, call->id);

	if (!own_id || !*infra_id || infra_id[strspn(infra_id, "0123456789abcdef")] != '\0')
		return 0;

	cleanup_bundle struct bundle infra = { 0 };
	cleanup_free char *directory =
		text_format("%.*s%s%s", (int)(own_id - call->bundle), call->bundle, infra_id,
			    own_id + strlen(call->id));

	if (!directory)
		return error_set(error, -ENOMEM, "%m");

	int r = bundle_read(&infra, directory, "config.json", error);

	/* In a pod with no infra container, the annotation is the pod's own id. */
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	if (has_flags(&infra))
		return error_set(error, -EPERM,
				 PODS_FLAGS
				 " cannot apply to this container, as it does not share the pod's "
				 "network: share it, or give the flags to each container");
	return 0;
}

int pod_apply_flags(struct bundle *bundle, const struct invocation *call, struct b4ns_error *error)
{
	const char *infra_id = json_text(json_get(bundle->config, "annotations"), INFRA_ANNOTATION);
	cleanup_bundle struct bundle owner = { 0 }; /* of the network namespace that it joins */
	struct conmon conmon;
	int r;

	if (read_conmon(container_network_owner(bundle->config), &conmon)) {
		r = bundle_read(&owner, conmon.bundle, "config.json", error);
		if (r < 0)
			return r;
		if (strcmp(conmon.id, infra_id) == 0)
			return inherit(bundle, &owner, error);
		if (has_flags(&owner) && container_is_pod_infra(owner.config))
			return error_set(
				error, -EPERM,
				"this container would use a pod's network without " PODS_FLAGS
				": give --pod in place of --network");
	}
	r = refuse_if_pod_has_flags(call, infra_id, error);
	if (r < 0)
		return r;
	if (!has_flags(bundle) || !container_is_pod_infra(bundle->config))
		return 0;
	if (!read_conmon(getpid(), &conmon))
		return error_set(error, -EINVAL,
				 RESERVATION_SYSCTL " on a pod reaches its containers only under "
						    "Podman: give it to each of them");
	r = set_flags(bundle, bundle->flags, true, error);
	if (r < 0)
		return r;
	if (container_has_no_network(bundle->config) && strstr(bundle->flags, "--forward "))
		return error_set(error, -EINVAL,
				 "a pod with no network has no address to forward its ports to: "
				 "give -p to the container that listens");
	return 0;
}
