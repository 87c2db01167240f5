/* SPDX-License-Identifier: MIT */
/*
 * Podman's bundles are STORAGE/DRIVER-containers/ID/userdata, and the names are in files beside the
 * ID directories. Podman replaces those atomically, so they can be read without its lock.
 */
#include "names.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "text.h"

#define CONTAINERS_JSON_MAX (64 << 20)

static char *name_in_file(const char *bundle, const char *file, const char *id)
{
	cleanup_free char *path = text_format("%s/../../%s", bundle, file);
	cleanup_free char *text = NULL;

	if (file_read_at(AT_FDCWD, path, O_NONBLOCK | O_NOCTTY, CONTAINERS_JSON_MAX, &text) < 0)
		return NULL;

	cleanup_json cJSON *containers = cJSON_Parse(text);
	const cJSON *container;

	cJSON_ArrayForEach (container, containers) {
		const cJSON *name = cJSON_GetArrayItem(json_get(container, "names"), 0);

		if (strcmp(json_text(container, "id"), id) == 0 && cJSON_IsString(name))
			return *name->valuestring ? text_copy(name->valuestring) : NULL;
	}
	return NULL;
}

void names_find(struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		struct status_entry *entry = &entries->list[i];

		if (*entry->bundle == '/' && *entry->id)
			entry->name =
				name_in_file(entry->bundle, "containers.json", entry->id)
					?: name_in_file(entry->bundle, "volatile-containers.json",
							entry->id);
	}
}

static bool is_called(const struct status_entry *entry, const char *word)
{
	return strcmp(entry->name ?: entry->id, word) == 0 || strcmp(entry->id, word) == 0;
}

static bool id_starts_with(const struct status_entry *entry, const char *word)
{
	return strncmp(entry->id, word, strlen(word)) == 0;
}

static size_t show_matches(struct entries *entries, const char *word,
			   bool (*matches)(const struct status_entry *entry, const char *word))
{
	size_t count = 0;

	for (size_t i = 0; *word && i < entries->count; i++) {
		if (matches(&entries->list[i], word)) {
			entries->list[i].hidden = false;
			count++;
		}
	}
	return count;
}

int names_select(struct entries *entries, char *const *words)
{
	for (size_t i = 0; i < entries->count; i++)
		entries->list[i].hidden = *words != NULL;
	/* A name such as "db" may also be the start of another container's id. */
	for (; *words; words++)
		if (!show_matches(entries, *words, is_called) &&
		    !show_matches(entries, *words, id_starts_with))
			return log_failure(-ENOENT,
					   "no running container of b4ns has the name or id '%s'",
					   *words);
	return 0;
}
