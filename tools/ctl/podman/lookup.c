/* SPDX-License-Identifier: MIT */
/* Follows Podman's search for its runtime and its helpers. */
#include "lookup.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "command.h"

#define VERSION_SECONDS 10
#define BINDIR "$BINDIR"

static struct path on_path(const char *name)
{
	cleanup_free char *found = command_find(name);

	return path_format("%s", found ?: "");
}

static struct path in_builtin_directories(const char *name)
{
	static const char *const directories[] = {
		"/usr/bin", "/usr/sbin", "/usr/local/bin",	     "/usr/local/sbin",
		"/sbin",    "/bin",	 "/usr/lib/cri-o-runc/sbin", "/run/current-system/sw/bin",
	};

	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		const struct path path = path_format("%s/%s", directories[i], name);

		if (command_is_executable(path.text))
			return path;
	}
	return on_path(name);
}

static struct path runtime_path(const struct config *config, const char *name)
{
	const cJSON *paths = json_get(config->runtimes, name), *path;

	if (*name == '/')
		return path_format("%s", name);
	if (!paths)
		return in_builtin_directories(name);
	cJSON_ArrayForEach (path, paths)
		if (*path->valuestring == '/' && command_is_executable(path->valuestring))
			return path_format("%s", path->valuestring);
	return on_path(name);
}

/* If the user has made b4ns-oci the default by hand, this is the runtime that it stands for. */
static const char *runtime_name(const struct config *config)
{
	const char *name = basename(config->runtime ?: "b4ns-oci");

	if (strcmp(name, "b4ns-oci") == 0)
		return *in_builtin_directories("crun").text ? "crun" : "runc";
	if (strncmp(name, RUNTIME_PREFIX, strlen(RUNTIME_PREFIX)) == 0)
		return name + strlen(RUNTIME_PREFIX);
	return config->runtime;
}

/* A runtime may have any name, so this goes by what it calls itself. */
static int find_kind(struct runtime *runtime, struct b4ns_error *error)
{
	const char *const argv[] = { runtime->path.text, "--version", NULL };
	cleanup_free char *version = NULL;
	int r = command_run(argv, VERSION_SECONDS, &version, error);

	for (const char *const *kind = runtime_kinds; r == 0 && *kind; kind++) {
		const struct path start = path_format("%s version ", *kind);

		if (strncmp(version, start.text, strlen(start.text)) == 0)
			runtime->kind = *kind;
	}
	return r;
}

int lookup_runtime(struct runtime *runtime, const struct config *config, struct b4ns_error *error)
{
	const char *name = runtime_name(config);

	*runtime = (struct runtime){ .name = basename(name), .path = runtime_path(config, name) };
	if (!*runtime->path.text)
		return error_set(error, -ENOENT, "cannot find Podman's runtime, %s: install it",
				 name);

	int r = find_kind(runtime, error);

	if (r < 0)
		return r;
	/* krun calls itself crun, but its containers make their calls in a virtual machine. */
	if (!runtime->kind || json_lists(config->lists[LIST_KVM].items, runtime->name))
		return error_set(error, -ENOTSUP,
				 "Podman's runtime, %s, is neither crun nor runc, and b4ns works "
				 "with no other: change `runtime` in containers.conf",
				 runtime->path.text);
	return 0;
}

/* $BINDIR is the directory of Podman's executable. */
static struct path helper_in(const char *directory, const char *name, const struct setup *setup)
{
	if (strncmp(directory, BINDIR, strlen(BINDIR)) != 0)
		return path_format("%s/%s", directory, name);

	cleanup_free char *podman = realpath(setup->podman.text, NULL);

	if (!podman)
		return (struct path){ .text = "" };
	*strrchr(podman, '/') = '\0';
	return path_format("%s%s/%s", podman, directory + strlen(BINDIR), name);
}

/* b4ns-ports must never be sent to itself. */
static bool is_real_helper(const char *path)
{
	cleanup_free char *file = realpath(path, NULL);

	return *path == '/' && file && command_is_executable(file) &&
	       strcmp(basename(file), "b4ns-ports") != 0;
}

struct path lookup_helper(const char *name, const struct config *config, const struct setup *setup)
{
	const cJSON *directory;
	struct path path;

	cJSON_ArrayForEach (directory, config->lists[LIST_HELPERS].items) {
		path = helper_in(directory->valuestring, name, setup);
		if (is_real_helper(path.text))
			return path;
	}
	path = on_path(name);
	if (strcmp(name, "pasta") != 0 || !is_real_helper(path.text))
		*path.text = '\0';
	return path;
}
