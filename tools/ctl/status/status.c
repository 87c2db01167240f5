/* SPDX-License-Identifier: MIT */
/* b4nsctl status: joins the workers' files, /proc and sock_diag in one report. */
#include <locale.h>
#include <search.h>
#include <sys/stat.h>
#include <wchar.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "ctl.h"
#include "diag.h"
#include "holders.h"
#include "label.h"
#include "process.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define UNICODE_MAX 0x10ffff

static const struct program program = {
	.name = "b4nsctl",
	.usage = "status [--json]\n"
		 "Show this user's containers: their published ports, how their calls have\n"
		 "ended, and their host sockets.\n",
	.examples = "  b4nsctl status --json | jq '.containers[].counts.denied'\n",
	.flags = report_flags,
};

static const char *const count_names[B4NS_COUNTS] = {
	[B4NS_COUNT_SWITCHED] = "switched",
	[B4NS_COUNT_KEPT] = "kept",
	[B4NS_COUNT_DENIED] = "denied",
	[B4NS_COUNT_FAILED] = "failed",
};

struct survey {
	struct entries entries;
	void *holdings;
	struct diag diag; /* by inode */
};

/* JSON is UTF-8, and a command or a path is any bytes. */
static cJSON *text_item(const char *bytes)
{
	size_t left = strlen(bytes);
	cleanup_free char *text = exit_if_null(malloc(left * strlen(REPLACEMENT) + 1));
	char *end = text;

	for (size_t size; left; bytes += size, left -= size) {
		wchar_t character = 0;

		size = mbrtowc(&character, bytes, left, &(mbstate_t){ 0 });
		if (size <= left && character <= UNICODE_MAX) {
			end = mempcpy(end, bytes, size);
		} else {
			end = stpcpy(end, REPLACEMENT);
			size = 1;
		}
	}
	*end = '\0';
	return cJSON_CreateString(text);
}

static void add_text(cJSON *object, const char *name, const char *bytes)
{
	if (bytes && *bytes)
		cJSON_AddItemToObject(object, name, text_item(bytes));
}

static cJSON *add_with_protocol(cJSON *array, int protocol)
{
	cJSON *object = cJSON_CreateObject();

	cJSON_AddItemToArray(array, object);
	add_text(object, "protocol", protocol == IPPROTO_TCP ? "tcp" : protocol ? "udp" : "unix");
	return object;
}

static void add_container(cJSON *containers, struct status_entry *entry)
{
	cJSON *container = cJSON_CreateObject();

	cJSON_AddItemToArray(containers, container);
	add_text(container, "id", entry->id);
	if (entry->command < entry->end) {
		cJSON *words = cJSON_AddArrayToObject(container, "command");

		for (const char *word = entry->command; word < entry->end; word += strlen(word) + 1)
			cJSON_AddItemToArray(words, text_item(word));
	}
	cJSON_AddNumberToObject(container, "pid", entry->head.pid);
	if (entry->served)
		cJSON_AddNumberToObject(container, "worker", entry->head.worker);
	else
		add_text(container, "reason",
			 *entry->reason ? entry->reason : "its worker has died");
	entry->head.left_alone[sizeof(entry->head.left_alone) - 1] = '\0';
	add_text(container, "left_alone", entry->head.left_alone);

	cJSON *ports = cJSON_AddArrayToObject(container, "ports");
	cJSON *counts = cJSON_AddObjectToObject(container, "counts");

	for (const struct b4ns_port *p = entry->ports; p < entry->ports + entry->head.ports; p++) {
		cJSON *port = add_with_protocol(ports, p->protocol);

		cJSON_AddNumberToObject(port, "port", p->port);
		if (p->path)
			add_text(port, "path", p->path);
		else
			add_text(port, "host", endpoint_label(&p->host).text);
	}
	for (size_t i = 0; i < ARRAY_SIZE(count_names); i++)
		cJSON_AddNumberToObject(counts, count_names[i], (double)entry->head.counts[i]);
	cJSON_AddBoolToObject(container, "complete", !entry->incomplete);
	entry->sockets = cJSON_AddArrayToObject(container, "sockets");
}

/* By the inode alone: on btrfs and overlayfs, stat gives another device than sock_diag. */
static const char *published_path(const struct status_entry *entry, const struct diag_socket *sock)
{
	struct stat st;

	for (const struct b4ns_port *p = entry->ports; p < entry->ports + entry->head.ports; p++)
		if (p->path && lstat(p->path, &st) == 0 && (uint32_t)st.st_ino == sock->file_inode)
			return p->path;
	return NULL;
}

/* The file through which a Unix socket has reached a server outside its container, or NULL. */
static const char *dialled_path(const struct survey *survey, const struct status_entry *entry,
				const struct diag_socket *sock)
{
	const struct diag_socket *peer =
		bsearch(&(uint64_t){ sock->peer_inode }, survey->diag.list, survey->diag.count,
			sizeof(*peer), compare_numbers);
	const struct holding *server = holder_of(&survey->holdings, sock->peer_inode);

	if (!sock->peer_inode || !peer || !peer->file_inode)
		return NULL;
	return (server ? published_path(server->entry, peer) : NULL)
		       ?: (server && server->entry == entry ? NULL : peer->path);
}

static void add_socket(const struct survey *survey, const struct diag_socket *sock)
{
	const struct holding *holding = holder_of(&survey->holdings, sock->inode);
	const char *local = NULL, *peer = NULL;

	if (!holding)
		return;
	if (!sock->protocol && (holding->entry->head.traps & B4NS_TRAP_UNIX)) {
		local = published_path(holding->entry, sock);
		peer = dialled_path(survey, holding->entry, sock);
	}
	if (!sock->protocol && !local && !peer)
		return;

	cJSON *object = add_with_protocol(holding->entry->sockets, sock->protocol);

	add_text(object, "state", sock->state);
	add_text(object, "local", local);
	add_text(object, "peer", peer);
	if (sock->protocol)
		add_text(object, "local", endpoint_label(&sock->local).text);
	if (sock->peer.port)
		add_text(object, "peer", endpoint_label(&sock->peer).text);
	if (sock->counted) {
		cJSON_AddNumberToObject(object, "sent", (double)sock->sent);
		cJSON_AddNumberToObject(object, "received", (double)sock->received);
	}
	cJSON_AddNumberToObject(object, "pid", holding->pid);
}

static int find_sockets(struct survey *survey)
{
	struct entries *entries = &survey->entries;
	uint32_t here = process_network(getpid());
	int r = holders_find(&survey->holdings, entries);

	if (r < 0)
		return log_failure(r, "cannot list descriptors in /proc: %m");
	r = diag_add_own(&survey->diag);
	if (r < 0)
		return log_failure(r, "cannot list sockets: %m (the kernel needs CONFIG_INET_DIAG, "
				      "CONFIG_INET_UDP_DIAG and CONFIG_UNIX_DIAG)");
	for (struct status_entry *e = entries->list; e && e < entries->list + entries->count; e++) {
		if (!e->served || process_network(e->head.worker) == here)
			continue;
		e->incomplete = true;
		/* We are inside this container, so the sockets that we see are not the host's. */
		if (e->head.network == here)
			survey->diag.count = 0;
	}
	/* A Unix connection, with both its ends, is in the namespace of the one that dialled. */
	for (struct status_entry *e = entries->list; e && e < entries->list + entries->count; e++)
		if (e->member && (e->head.traps & B4NS_TRAP_UNIX))
			e->incomplete |= diag_add_unix_of(&survey->diag, e->member) < 0;
	if (survey->diag.count)
		qsort(survey->diag.list, survey->diag.count, sizeof(struct diag_socket),
		      compare_numbers);
	return 0;
}

static int print_survey(const struct survey *survey)
{
	cleanup_json cJSON *report = cJSON_CreateObject();
	cJSON *containers = cJSON_AddArrayToObject(report, "containers");
	const struct diag_socket *sockets = survey->diag.list;

	for (size_t i = 0; i < survey->entries.count; i++)
		add_container(containers, &survey->entries.list[i]);
	/* The containers of a pod have each had its sockets listed. */
	for (size_t i = 0; i < survey->diag.count; i++)
		if (!i || sockets[i].inode != sockets[i - 1].inode)
			add_socket(survey, &sockets[i]);
	return report_print(report, status_print_text);
}

int status_main(char **argv)
{
	struct survey survey = { 0 };

	if (*flags_parse(&program, argv, NULL))
		flags_usage_error(&program, "status takes no operand");
	setlocale(LC_CTYPE, "C.UTF-8");

	int r = entries_read(&survey.entries);

	if (r >= 0 && survey.entries.count)
		r = find_sockets(&survey);
	if (r >= 0)
		r = print_survey(&survey);
	tdestroy(survey.holdings, free);
	free(survey.diag.list);
	entries_clear(&survey.entries);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
