/* SPDX-License-Identifier: MIT */
/* Writing and reading announcements. */
#include "announcement.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/address.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/json.h"
#include "token.h"

#define FILE_MAX (ANNOUNCEMENT_MAX * 256)

static bool add_endpoint(cJSON *item, const char *name, const struct b4ns_endpoint *endpoint)
{
	const struct address address = address_from_endpoint(endpoint);
	cJSON *object = cJSON_AddObjectToObject(item, name);

	return cJSON_AddStringToObject(object, "ip", ip_format(&address.ip).text) &&
	       cJSON_AddNumberToObject(object, "port", address.port);
}

static bool add_entry(cJSON *list, const struct announced *entry)
{
	cJSON *item = cJSON_CreateObject();
	char mac[sizeof("00:00:00:00:00:00")];

	ether_ntoa_r((const struct ether_addr *)entry->mac, mac);
	return cJSON_AddItemToArray(list, item) && add_endpoint(item, "local", &entry->local) &&
	       add_endpoint(item, "host", &entry->host) &&
	       cJSON_AddStringToObject(item, "mac", mac);
}

/* To be freed. NULL without memory. */
static char *format_entries(const struct announced *entries, size_t count)
{
	cleanup_json cJSON *list = cJSON_CreateArray();

	if (!list)
		return NULL;
	for (size_t i = 0; i < count; i++)
		if (!add_entry(list, &entries[i]))
			return NULL;
	return cJSON_PrintUnformatted(list);
}

int announcement_write(int directory, uint64_t token, const struct announced *entries, size_t count)
{
	const struct token_file draft = token_file(token, ".json.new");
	const struct token_file final = token_file(token, ".json");

	if (count > ANNOUNCEMENT_MAX)
		return -E2BIG;

	cleanup_free char *text = format_entries(entries, count);

	if (!text)
		return -ENOMEM;

	cleanup_close int fd = openat(directory, draft.text,
				      O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || dprintf(fd, "%s\n", text) < 0)
		return -errno;
	return or_errno(renameat(directory, draft.text, directory, final.text));
}

static bool parse_address(const cJSON *object, struct address *address)
{
	double port = json_number(object, "port", 0);

	if (!(port >= 1 && port <= UINT16_MAX) || port != (uint16_t)port)
		return false;
	address->port = (uint16_t)port;
	return ip_parse(&address->ip, json_text(object, "ip"));
}

static bool parse_entry(const cJSON *item, struct announced *entry)
{
	struct address local, host;

	if (!parse_address(json_get(item, "local"), &local) || !ip_is_routable(&local.ip))
		return false;
	if (!parse_address(json_get(item, "host"), &host))
		return false;
	entry->local = address_to_endpoint(&local);
	entry->host = address_to_endpoint(&host);
	return ether_aton_r(json_text(item, "mac"), (struct ether_addr *)entry->mac) != NULL;
}

/* NULL unless it is a regular file of JSON within the limit. */
static cJSON *load(int directory, const char *name)
{
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	cleanup_close int fd =
		openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	cleanup_free char *text = NULL;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return NULL;
	if (file_read(fd, FILE_MAX, &text) < 0)
		return NULL;
	return cJSON_ParseWithOpts(text, NULL, true);
}

static int visit_file(int directory, const char *name, announcement_visitor *visit, void *data)
{
	uint64_t token = strtoull(name, NULL, 16);

	if (strcmp(name, token_file(token, ".json").text) != 0)
		return 0;
	if (!token_is_held(directory, token)) {
		/* In doubt the files stay: a running worker would never make its lock again. */
		if (errno == 0 || errno == ENOENT)
			token_remove_files(directory, token);
		return 0;
	}

	cleanup_json cJSON *list = load(directory, name);
	const cJSON *item;

	if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > ANNOUNCEMENT_MAX)
		return 0;
	cJSON_ArrayForEach (item, list) {
		struct announced entry;
		int r = parse_entry(item, &entry) ? visit(data, token, &entry) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

static int visit_files(DIR *listing, announcement_visitor *visit, void *data)
{
	for (;;) {
		errno = 0; /* readdir leaves it alone at the end of the directory */

		const struct dirent *file = readdir(listing);

		if (!file)
			return -errno;

		int r = visit_file(dirfd(listing), file->d_name, visit, data);

		if (r < 0)
			return r;
	}
}

int announcements_read(int directory, announcement_visitor *visit, void *data)
{
	cleanup_close int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (!listing)
		return -errno;
	take_fd(&fd); /* closedir closes it */

	int r = visit_files(listing, visit, data);

	closedir(listing);
	return r;
}
