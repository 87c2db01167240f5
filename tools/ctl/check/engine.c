/* SPDX-License-Identifier: MIT */
/* Checks of Podman's set-up, and of the runtime that b4ns would run. */
#include "base/cleanup.h"
#include "base/error.h"
#include "check.h"
#include "command.h"
#include "container.h"
#include "podman/lookup.h"

#define ENABLE "b4nsctl enable podman"

/* The kind of runtime for which our link is Podman's default, or NULL. */
static const char *enabled_kind(const struct config *config, const struct setup *setup)
{
	const cJSON *paths = json_get(config->runtimes, config->runtime ?: "");

	for (const char *const *kind = runtime_kinds; *kind; kind++)
		if (json_lists(paths, setup_wrapper_link(setup, *kind).text))
			return *kind;
	return NULL;
}

static int check_link(struct path link, struct b4ns_error *note)
{
	if (!command_is_executable(link.text))
		return error_set(note, -ENOENT,
				 "enabled, but %s leads nowhere (run " ENABLE " again)", link.text);
	return 0;
}

static int check_links(const struct setup *setup, const char *kind, struct b4ns_error *note)
{
	int r = check_link(setup_wrapper_link(setup, kind), note);

	if (r == 0)
		r = check_link(setup_runtime_link(setup, kind), note);
	for (const char *const *name = port_helpers; r == 0 && *name; name++) {
		const struct path ours = path_format("%s/%s", setup->helpers.text, *name);

		if (!*path_read_link(ours.text).text)
			continue;
		r = check_link(ours, note);
		if (r == 0)
			r = check_link(path_format("%s/%s", setup->real.text, *name), note);
	}
	return r;
}

static int try_podman(struct trial *trial)
{
	cleanup_config struct config config = { 0 };
	struct b4ns_error *note = &trial->note;
	struct setup setup;
	int r = setup_locate(&setup, note);

	if (!*setup.podman.text)
		return error_set(note, 0, "not on PATH");
	if (r == 0)
		r = config_load(&config, &setup, CONFIG_IN_FORCE, note);
	if (r < 0)
		return r;

	const char *kind = enabled_kind(&config, &setup);
	const char *helpers =
		cJSON_GetStringValue(cJSON_GetArrayItem(config.lists[LIST_HELPERS].items, 0)) ?: "";

	if (!kind)
		return error_set(note, 0, "not enabled (" ENABLE " does that)");
	r = check_links(&setup, kind, note);
	if (r < 0)
		return r;
	if (strcmp(helpers, setup.helpers.text) != 0)
		return error_set(note, -ENOENT,
				 "enabled, but the ports of -p stay with its forwarder (" ENABLE
				 " says why)");
	return error_set(note, 0, "enabled");
}

static int try_podmans_runtime(const struct setup *setup, struct b4ns_error *note)
{
	cleanup_config struct config config;
	int r = config_load(&config, setup, CONFIG_IN_FORCE, note);
	struct runtime runtime = { .kind = enabled_kind(&config, setup) };

	if (runtime.kind)
		runtime.path = path_read_link(setup_runtime_link(setup, runtime.kind).text);
	else if (r == 0)
		r = lookup_runtime(&runtime, &config, note);
	if (r == 0)
		r = container_try(runtime.kind, runtime.path.text, note);
	return r < 0 ? r : error_set(note, 0, "served over %s", runtime.path.text);
}

static int try_runtimes_on_path(struct b4ns_error *note)
{
	struct path served = { .text = "" };

	for (const char *const *kind = runtime_kinds; *kind; kind++) {
		cleanup_free char *runtime = command_find(*kind);
		int r = runtime ? container_try(*kind, runtime, note) : 0;

		if (r < 0)
			return r;
		if (runtime)
			served = path_format("%s%s%s", served.text, *served.text ? " and " : "",
					     runtime);
	}
	if (!*served.text)
		return error_set(note, -ENOENT, "not tried: it needs crun or runc");
	return error_set(note, 0, "served over %s", served.text);
}

static int try_container(struct trial *trial)
{
	struct setup setup;

	if (!trial->can_run)
		return trial_skip(trial, "failed checks");
	if (setup_locate(&setup, NULL) == 0 && *setup.podman.text)
		return try_podmans_runtime(&setup, &trial->note);
	return try_runtimes_on_path(&trial->note);
}

const struct check engine_checks[] = {
	{ .name = "podman", .run = try_podman },
	{ .name = "container", .run = try_container },
	{ 0 },
};
