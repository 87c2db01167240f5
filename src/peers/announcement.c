/* SPDX-License-Identifier: MIT */
/*
 * The file is an array of
 *   {"local": {"ip": "10.4.0.2", "port": 80}, "host": {"ip": "0.0.0.0", "port": 8080},
 *    "mac": "2:0:0:0:0:1"}
 */
#include "announcement.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/endpoint.h"
#include "base/json.h"
#include "token.h"

#define FILE_MAX (ANNOUNCEMENT_MAX * 256)

static bool put_endpoint(cJSON *entry, const char *name, const struct b4ns_endpoint *endpoint)
{
	cJSON *object = cJSON_AddObjectToObject(entry, name);

	return cJSON_AddStringToObject(object, "ip", endpoint_ip_text(endpoint).text) &&
	       cJSON_AddNumberToObject(object, "port", endpoint->port);
}

static char *print(const struct announced *entries, size_t count)
{
	cleanup_json cJSON *list = cJSON_CreateArray();

	for (const struct announced *e = entries; list && count--; e++) {
		cJSON *entry = cJSON_CreateObject();
		char mac[sizeof("00:00:00:00:00:00")];

		ether_ntoa_r((const struct ether_addr *)e->mac, mac);
		if (!cJSON_AddItemToArray(list, entry) ||
		    !put_endpoint(entry, "local", &e->local) ||
		    !put_endpoint(entry, "host", &e->host) ||
		    !cJSON_AddStringToObject(entry, "mac", mac))
			return NULL;
	}
	return cJSON_PrintUnformatted(list);
}

int announcement_write(int directory, uint64_t token, const struct announced *entries, size_t count)
{
	const struct token_file draft = token_file(token, ".json.new");

	if (count > ANNOUNCEMENT_MAX)
		return -E2BIG;

	cleanup_free char *text = print(entries, count);
	if (!text)
		return -ENOMEM;

	cleanup_close int fd = openat(directory, draft.text,
				      O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0 || dprintf(fd, "%s\n", text) < 0)
		return -errno;
	return or_errno(
		renameat(directory, draft.text, directory, token_file(token, ".json").text));
}

static bool get_endpoint(const cJSON *entry, const char *name, struct b4ns_endpoint *endpoint)
{
	const cJSON *object = json_get(entry, name);
	double port = cJSON_GetNumberValue(json_get(object, "port"));

	if (!endpoint_parse_ip(endpoint, json_text(object, "ip")) ||
	    !(port >= 1 && port <= UINT16_MAX))
		return false;
	endpoint->port = (uint16_t)port;
	return endpoint->port == port;
}

static bool get_entry(const cJSON *item, struct announced *entry)
{
	return get_endpoint(item, "local", &entry->local) && endpoint_routable(&entry->local) &&
	       get_endpoint(item, "host", &entry->host) &&
	       ether_aton_r(json_text(item, "mac"), (struct ether_addr *)entry->mac);
}

/* NULL for whatever is not a file of JSON within the limit. O_NONBLOCK is for a FIFO. */
static cJSON *load(int directory, const char *name)
{
	cleanup_close int fd =
		openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size > FILE_MAX)
		return NULL;

	cleanup_free char *text = calloc(1, st.st_size + 1);
	if (!text || read(fd, text, st.st_size) != st.st_size)
		return NULL;
	return cJSON_ParseWithOpts(text, NULL, true);
}

static int read_one(int directory, const char *name, announcement_visitor *visit, void *data)
{
	uint64_t token = strtoull(name, NULL, 16);

	if (strcmp(name, token_file(token, ".json").text) != 0)
		return 0;
	if (!token_is_held(directory, token)) {
		/* Nothing would make a living neighbour's lock again. */
		if (errno == 0 || errno == ENOENT)
			token_remove_files(directory, token);
		return 0;
	}

	cleanup_json cJSON *list = load(directory, name);
	int r = 0;

	if (!list || !cJSON_IsArray(list) || cJSON_GetArraySize(list) > ANNOUNCEMENT_MAX)
		return 0;
	for (const cJSON *item = list->child; item && r >= 0; item = item->next) {
		struct announced entry;

		if (get_entry(item, &entry))
			r = visit(data, token, &entry);
	}
	return r < 0 ? r : 0;
}

int announcements_read(int directory, announcement_visitor *visit, void *data)
{
	cleanup_close int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *names = fd < 0 ? NULL : fdopendir(fd);
	int r = 0;

	if (!names)
		return -errno;
	take_fd(&fd);
	while (r == 0) {
		errno = 0;

		const struct dirent *name = readdir(names);

		if (!name) {
			r = -errno;
			break;
		}
		r = read_one(directory, name->d_name, visit, data);
	}
	closedir(names);
	return r;
}
