/* SPDX-License-Identifier: MIT */
#include "bundle.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "raw_json.h"
#include "text.h"

#define CONFIG_MAX (16 << 20)
#define SAVED "b4ns"

int bundle_read_file(const char *path, char **text)
{
	cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	if (st.st_size > CONFIG_MAX)
		return -EFBIG;
	*text = calloc(1, st.st_size + 1);
	return *text ? or_errno(read(fd, *text, st.st_size)) : -ENOMEM;
}

/* Podman refuses an = in a sysctl's value, so -> stands for one. */
static char *decode_flags(const char *json)
{
	cleanup_json cJSON *value = cJSON_Parse(json ?: "\"\"");
	char *flags = cJSON_IsString(value) ? strdup(value->valuestring) : NULL;

	for (char *at = flags; at && (at = strstr(at, "->"));) {
		*at++ = '=';
		memmove(at, at + 1, strlen(at));
	}
	return flags;
}

/* Fills `saved`. What has been put in the file since an earlier edit replaces what that kept. */
static bool set_aside(struct bundle *bundle)
{
	const cJSON *seccomp = json_get(json_get(bundle->config, "linux"), "seccomp");
	const char *listener = json_text(json_get(bundle->config, SAVED), "listenerPath");
	const char *flags = object_get(bundle->sysctl, RESERVATION_SYSCTL);
	/* nerdctl's own profile names the listener that ours keeps, but records no traps. */
	bool edited = *listener && !strcmp(listener, json_text(seccomp, "listenerPath")) &&
		      *json_text(seccomp, "listenerMetadata");

	return (edited ||
		object_set(bundle->saved, "seccomp", object_get(bundle->platform, "seccomp"))) &&
	       (!flags || object_set(bundle->saved, "flags", flags)) &&
	       object_set(bundle->sysctl, RESERVATION_SYSCTL, NULL);
}

int bundle_read(struct bundle *bundle, const char *directory, const char *name,
		struct b4ns_error *error)
{
	cleanup_free char *text = NULL;

	*bundle = (struct bundle){ *name == '/' ? strdup(name)
						: text_format("%s/%s", directory, name) };

	int r = bundle->path ? bundle_read_file(bundle->path, &text) : -ENOMEM;

	if (r < 0 || !text)
		return describe_failure(error, r, "cannot read %s: %m", bundle->path ?: name);
	bundle->config = cJSON_ParseWithOpts(text, NULL, true);
	if (!cJSON_IsObject(json_get(bundle->config, "linux")))
		return describe_failure(error, -EINVAL,
					"%s is not the JSON configuration of a Linux container",
					bundle->path);
	bundle->top = object_split(strchr(text, '{'));
	bundle->platform = object_split(object_get(bundle->top, "linux"));
	bundle->saved = object_split(object_get(bundle->top, SAVED));
	bundle->sysctl = object_split(object_get(bundle->platform, "sysctl"));
	if (!bundle->top || !bundle->platform || !set_aside(bundle))
		return describe_failure(error, -ENOMEM, "%m");
	bundle->flags = decode_flags(object_get(bundle->saved, "flags"));
	if (!bundle->flags)
		return describe_failure(error, -EINVAL,
					"%s: " RESERVATION_SYSCTL " must be a string",
					bundle->path);
	return 0;
}

void bundle_clear(struct bundle *bundle)
{
	cJSON_Delete(bundle->config);
	cJSON_Delete(bundle->top);
	cJSON_Delete(bundle->platform);
	cJSON_Delete(bundle->saved);
	cJSON_Delete(bundle->sysctl);
	free(bundle->path);
	free(bundle->flags);
}

static const cJSON *find_namespace(const cJSON *platform, const char *type)
{
	const cJSON *namespace;

	cJSON_ArrayForEach (namespace, json_get(platform, "namespaces"))
		if (!strcmp(json_text(namespace, "type"), type))
			return namespace;
	return NULL;
}

/* A container may join the engine's namespace by a path, as in a pod with --network=host. */
static bool shares_ours(const cJSON *platform, const char *type, const char *own)
{
	const cJSON *namespace = find_namespace(platform, type);
	struct stat its, ours;

	return !namespace ||
	       (stat(json_text(namespace, "path"), &its) == 0 && stat(own, &ours) == 0 &&
		its.st_dev == ours.st_dev && its.st_ino == ours.st_ino);
}

/*
 * Known by its effects, since an image can set annotations. Having no profile
 * is not enough: seccomp=unconfined gives that too.
 */
static bool is_privileged(const cJSON *process, const cJSON *platform)
{
	const cJSON *bounding = json_get(json_get(process, "capabilities"), "bounding");

	return json_lists(bounding, "CAP_SYS_ADMIN") && json_lists(bounding, "CAP_SYS_MODULE") &&
	       !cJSON_GetArraySize(json_get(platform, "maskedPaths"));
}

const char *bundle_exemption(const struct bundle *bundle)
{
	const cJSON *platform = json_get(bundle->config, "linux");

	if (shares_ours(platform, "network", "/proc/self/ns/net"))
		return "it uses the host's network";
	return is_privileged(json_get(bundle->config, "process"), platform) ? "it is privileged"
									    : NULL;
}

bool process_has_capability(const cJSON *process, const char *name)
{
	const cJSON *set;

	cJSON_ArrayForEach (set, json_get(process, "capabilities"))
		if (json_lists(set, name))
			return true;
	return false;
}

bool bundle_can_trace_us(const struct bundle *bundle)
{
	return process_has_capability(json_get(bundle->config, "process"), "CAP_SYS_PTRACE") &&
	       shares_ours(json_get(bundle->config, "linux"), "user", "/proc/self/ns/user");
}

static bool has_mount(const cJSON *config, const char *destination)
{
	const cJSON *mount;

	cJSON_ArrayForEach (mount, json_get(config, "mounts"))
		if (!strcmp(json_text(mount, "destination"), destination))
			return true;
	return false;
}

/*
 * Podman names a container's network by a path. One with a user namespace of its own gets its
 * network later, but a resolv.conf now. If an image misleads us here, the worker finds out.
 */
static bool has_no_network(const struct bundle *bundle)
{
	const cJSON *config = bundle->config, *platform = json_get(config, "linux");

	return !strcmp(json_text(json_get(config, "annotations"), "io.container.manager"),
		       "libpod") &&
	       !*json_text(find_namespace(platform, "network"), "path") &&
	       !(find_namespace(platform, "user") && has_mount(config, "/etc/resolv.conf"));
}

void bundle_describe(const struct bundle *bundle, struct reservation *booking)
{
	const cJSON *network = find_namespace(json_get(bundle->config, "linux"), "network");
	struct stat joined;

	booking->net_admin =
		process_has_capability(json_get(bundle->config, "process"), "CAP_NET_ADMIN");
	booking->pod_infra = bundle_is_pod_infra(bundle);
	booking->no_network = has_no_network(bundle);
	booking->netns = stat(json_text(network, "path"), &joined) == 0 ? joined.st_ino : 0;
}

const char *bundle_engines_profile(const struct bundle *bundle)
{
	return object_get(bundle->saved, "seccomp");
}

bool bundle_profile_has_flags(const struct bundle *bundle)
{
	cleanup_json cJSON *profile = cJSON_Parse(object_get(bundle->saved, "seccomp"));

	return *json_text(profile, "listenerMetadata");
}

int bundle_check_annotations(const struct bundle *bundle, struct b4ns_error *error)
{
	static const char *const names[] = { "run.oci.seccomp_bpf_data", "run.oci.seccomp.receiver",
					     "run.oci.seccomp.plugins" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (json_get(json_get(bundle->config, "annotations"), names[i]))
			return describe_failure(
				error, -EINVAL,
				"the annotation %s would take the container's seccomp filter away "
				"from b4ns: take it out of the image or the container",
				names[i]);
	return 0;
}

bool bundle_is_pod_infra(const struct bundle *bundle)
{
	const cJSON *args = json_get(json_get(bundle->config, "process"), "args");
	const char *program = cJSON_GetStringValue(cJSON_GetArrayItem(args, 0)) ?: "";

	return !strcmp(program, "/pause") ||
	       (!strcmp(program, "/catatonit") && json_lists(args, "-P"));
}

int bundle_profile(const char *base, char **profile, const char *listener, const char *flags,
		   unsigned traps, struct b4ns_error *error)
{
	cleanup_free char *merged = NULL;
	int r = b4ns_filter_profile(&merged, listener, traps, base, error);

	if (r < 0)
		return r;

	/* The library has refused any number that cJSON would round. */
	cleanup_json cJSON *json = cJSON_Parse(merged);
	const char *record = json_text(json, "listenerMetadata"); /* of the traps: one word */

	/* With Podman's --seccomp-policy=image, the image has written that profile. */
	if (strchr(record, ' '))
		return describe_failure(
			error, -EINVAL,
			"the seccomp profile has flags in its listenerMetadata, where an image "
			"could have put them: give them in " RESERVATION_SYSCTL);

	cleanup_free char *metadata = text_format("%s%s%s", record, *flags ? " " : "", flags);

	cJSON_DeleteItemFromObjectCaseSensitive(json, "listenerMetadata");
	if (!metadata || !cJSON_AddStringToObject(json, "listenerMetadata", metadata) ||
	    !(*profile = cJSON_PrintUnformatted(json)))
		return describe_failure(error, -ENOMEM, "%m");
	return 0;
}

static bool add_flag(cJSON *flags, const char *flag)
{
	return json_lists(flags, flag) || cJSON_AddItemToArray(flags, cJSON_CreateString(flag));
}

int bundle_add_filter_flag(char **profile, const char *flag, struct b4ns_error *error)
{
	cleanup_json cJSON *json = cJSON_Parse(*profile);
	/* For a profile that has no list, crun and runc choose SPEC_ALLOW. */
	bool has_list = cJSON_IsArray(json_get(json, "flags"));
	cJSON *flags = json_array(json, "flags");
	bool added = flags && (has_list || add_flag(flags, "SECCOMP_FILTER_FLAG_SPEC_ALLOW")) &&
		     add_flag(flags, flag);
	char *text = added ? cJSON_PrintUnformatted(json) : NULL;

	if (!text)
		return describe_failure(error, -ENOMEM, "%m");
	free(*profile);
	*profile = text;
	return 0;
}

static int replace_file(const char *path, const char *text)
{
	cleanup_free char *draft = text_format("%s.XXXXXX", path);
	cleanup_close int fd = draft ? mkostemp(draft, O_CLOEXEC) : -1;
	struct stat st;

	if (fd < 0)
		return -errno;
	if (stat(path, &st) == 0 && fchmod(fd, st.st_mode & 0777) == 0 &&
	    dprintf(fd, "%s\n", text) >= 0 && rename(draft, path) == 0)
		return 0;

	int r = -errno;

	unlink(draft);
	return r;
}

static char *print_config(struct bundle *bundle, const char *profile)
{
	cleanup_json cJSON *members = object_split(profile);
	const char *seccomp = profile ?: object_get(bundle->saved, "seccomp");
	bool done =
		members &&
		object_set(bundle->saved, "listenerPath", object_get(members, "listenerPath")) &&
		object_set(bundle->platform, "seccomp", seccomp) &&
		(!object_get(bundle->platform, "sysctl") ||
		 object_nest(bundle->platform, "sysctl", bundle->sysctl)) &&
		object_nest(bundle->top, "linux", bundle->platform) &&
		(profile ? object_nest(bundle->top, SAVED, bundle->saved)
			 : object_set(bundle->top, SAVED, NULL));

	return done ? cJSON_PrintUnformatted(bundle->top) : NULL;
}

int bundle_write(struct bundle *bundle, const char *profile, struct b4ns_error *error)
{
	if (!profile && !object_get(bundle->top, SAVED) && !object_get(bundle->saved, "flags"))
		return 0;

	cleanup_free char *text = print_config(bundle, profile);
	int r = text ? replace_file(bundle->path, text) : -ENOMEM;

	return r < 0 ? describe_failure(error, r, "cannot rewrite %s: %m", bundle->path) : 0;
}
