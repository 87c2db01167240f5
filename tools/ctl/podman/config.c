/* SPDX-License-Identifier: MIT */
/* Reads containers.conf and its drop-ins, in the order of containers.conf(5). */
#include "config.h"

#include <dirent.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "text.h"
#include "toml.h"

#define CONTAINERS_CONF_MAX (1 << 20)
#define ENGINE "engine" TOML_DOT
#define SYSTEM_CONF "/etc/containers/containers.conf"
#define ROOTLESS_CONF "/etc/containers/containers.rootless.conf"

/* What Podman has built in. */
static const struct {
	const char *key, *json;
} list_defaults[CONFIG_LISTS] = {
	[LIST_HELPERS] = { "helper_binaries_dir",
			   "[\"/usr/local/libexec/podman\", \"/usr/local/lib/podman\","
			   " \"/usr/libexec/podman\", \"/usr/lib/podman\"]" },
	[LIST_JSON] = { "runtime_supports_json", "[\"crun\", \"runc\", \"kata\", \"runsc\", "
						 "\"youki\", \"krun\", \"ocijail\"]" },
	/* Podman's manual has an s at the end of this key, but Podman ignores that spelling. */
	[LIST_NO_CGROUPS] = { "runtime_supports_nocgroup", "[\"crun\", \"krun\"]" },
	[LIST_KVM] = { "runtime_supports_kvm",
		       "[\"kata\", \"kata-runtime\", \"kata-qemu\", \"kata-fc\", \"krun\"]" },
};

struct reader {
	struct config *config;
	const char *skipped; /* a file's path */
	struct b4ns_error *error;
};

/* The rest of the key, or NULL. Podman takes its keys in any letter case. */
static const char *after(const char *key, const char *prefix)
{
	return strncasecmp(key, prefix, strlen(prefix)) == 0 ? key + strlen(prefix) : NULL;
}

/* appends is NULL where a list can have no attribute. */
static bool is_list(const cJSON *value, bool *appends)
{
	const cJSON *item;

	cJSON_ArrayForEach (item, value) {
		const cJSON *append = cJSON_IsObject(item) ? json_get(item, "append") : NULL;

		if (appends && cJSON_IsBool(append))
			*appends = cJSON_IsTrue(append);
		else if (!cJSON_IsString(item))
			return false;
	}
	return cJSON_IsArray(value);
}

static bool merge_list(struct config *config, enum config_list index, const cJSON *value)
{
	cJSON *items = config->lists[index].items;
	const cJSON *item;

	if (!is_list(value, &config->lists[index].appends))
		return false;
	config->lists[index].is_set = true;
	while (!config->lists[index].appends && items->child)
		cJSON_DeleteItemFromArray(items, 0);
	cJSON_ArrayForEach (item, value)
		if (cJSON_IsString(item))
			cJSON_AddItemToArray(items, cJSON_CreateString(item->valuestring));
	return true;
}

static bool merge_member(cJSON *table, const char *name, const cJSON *value)
{
	return is_list(value, NULL) && json_set(table, name, cJSON_Duplicate(value, true));
}

/* False if the value has the wrong type for its key, which is one of [engine]. */
static bool merge(struct config *config, const char *key, const cJSON *value)
{
	const char *paths_of = after(key, "runtimes" TOML_DOT);
	const char *flags_of = after(key, "runtimes_flags" TOML_DOT);

	if (paths_of)
		return merge_member(config->runtimes, paths_of, value);
	if (flags_of)
		return merge_member(config->runtimes_flags, flags_of, value);
	for (size_t i = 0; i < CONFIG_LISTS; i++)
		if (strcasecmp(key, config->lists[i].key) == 0)
			return merge_list(config, i, value);
	if (strcasecmp(key, "runtime") != 0)
		return true;
	if (!cJSON_IsString(value))
		return false;
	free(config->runtime);
	config->runtime = *value->valuestring ? text_copy(value->valuestring) : NULL;
	return true;
}

static int read_file(const struct reader *reader, const char *path)
{
	cleanup_json cJSON *settings = cJSON_CreateObject();
	cleanup_free char *text = NULL;
	struct b4ns_error cause;
	const cJSON *value;

	if (strcmp(path, reader->skipped) == 0)
		return 0;

	int r = file_read_text(path, CONTAINERS_CONF_MAX, &text);

	if (r == -ENOENT || r == -ENOTDIR)
		return 0;
	if (r == -EILSEQ)
		return error_set(reader->error, r, "%s:1: not UTF-8 text", path);
	if (r < 0)
		return error_set(reader->error, r, "cannot read %s: %m", path);
	if (toml_parse(text, settings, &cause) < 0)
		return error_set(reader->error, -EINVAL, "%s:%s", path, cause.message);
	cJSON_ArrayForEach (value, settings) {
		const char *key = after(value->string, ENGINE);

		if (key && !merge(reader->config, key, value))
			return error_set(
				reader->error, -EINVAL, "%s:%d: expected %s", path, value->valueint,
				strcasecmp(key, "runtime") ? "a list of strings" : "a string");
	}
	return 0;
}

static int is_drop_in(const struct dirent *entry)
{
	return entry->d_type != DT_DIR && strcmp(strrchr(entry->d_name, '.') ?: "", ".conf") == 0;
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static int read_directory(const struct reader *reader, const char *path)
{
	cleanup_free struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_drop_in, by_bytes);
	int r = 0;

	if (count < 0 && errno != ENOENT && errno != ENOTDIR)
		return error_set(reader->error, -errno, "cannot read %s: %m", path);
	for (int i = 0; i < count; i++) {
		if (r == 0)
			r = read_file(reader, path_format("%s/%s", path, entries[i]->d_name).text);
		free(entries[i]);
	}
	return r;
}

static int read_usual_files(const struct reader *reader, const struct setup *setup)
{
	const struct path for_uid = path_format(ROOTLESS_CONF ".d/%u", geteuid());
	const struct path for_user = path_format("%s.d", setup->user_conf.text);
	const struct {
		int (*read)(const struct reader *reader, const char *path);
		const char *path;
	} sources[] = {
		{ read_file, "/usr/share/containers/containers.conf" },
		{ read_file, SYSTEM_CONF },
		{ read_directory, SYSTEM_CONF ".d" },
		{ read_file, ROOTLESS_CONF },
		{ read_directory, ROOTLESS_CONF ".d" },
		{ read_directory, for_uid.text },
		{ read_file, setup->user_conf.text },
		{ read_directory, for_user.text },
	};
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sources); i++)
		r = sources[i].read(reader, sources[i].path);
	return r;
}

int config_load(struct config *config, const struct setup *setup, enum config_view view,
		struct b4ns_error *error)
{
	const struct reader reader = {
		.config = config,
		.skipped = view == CONFIG_WITHOUT_US ? setup->drop_in.text : "",
		.error = error,
	};

	*config = (struct config){
		.runtimes = cJSON_CreateObject(),
		.runtimes_flags = cJSON_CreateObject(),
	};
	for (size_t i = 0; i < CONFIG_LISTS; i++) {
		config->lists[i].key = list_defaults[i].key;
		config->lists[i].items = cJSON_Parse(list_defaults[i].json);
	}
	if (view == CONFIG_WITHOUT_US)
		return read_usual_files(&reader, setup);

	const char *only = getenv("CONTAINERS_CONF") ?: "";
	int r = *only ? read_file(&reader, only) : read_usual_files(&reader, setup);

	return r < 0 ? r : read_file(&reader, getenv("CONTAINERS_CONF_OVERRIDE") ?: "");
}

void config_clear(struct config *config)
{
	free(config->runtime);
	cJSON_Delete(config->runtimes);
	cJSON_Delete(config->runtimes_flags);
	for (size_t i = 0; i < CONFIG_LISTS; i++)
		cJSON_Delete(config->lists[i].items);
}
