/* SPDX-License-Identifier: MIT */
/* b4nsctl status: joins the workers' files, /proc and sock_diag in one report. */
#include <limits.h>
#include <locale.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>
#include <wchar.h>

#include "cleanup.h"
#include "ctl.h"
#include "diag.h"
#include "flags.h"
#include "holders.h"
#include "ip.h"
#include "log.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define UNICODE_MAX 0x10ffff
#define COMMAND_COLUMNS 200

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

/* ---- The report ---- */

/* JSON is UTF-8, and a command or a path is any bytes. */
static cJSON *text_item(const char *bytes)
{
	size_t left = strlen(bytes);
	cleanup_free char *text = must(malloc(left * strlen(REPLACEMENT) + 1));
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

static void add_endpoint(cJSON *object, const char *name, const struct b4ns_endpoint *endpoint)
{
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];

	snprintf(text, sizeof(text), endpoint_v4(endpoint) ? "%s:%u" : "[%s]:%u",
		 endpoint_ip_text(endpoint).text, endpoint->port);
	add_text(object, name, text);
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

	cJSON *ports = cJSON_AddArrayToObject(container, "ports");
	cJSON *counts = cJSON_AddObjectToObject(container, "counts");

	for (const struct b4ns_port *p = entry->ports; p < entry->ports + entry->head.ports; p++) {
		cJSON *port = add_with_protocol(ports, p->protocol);

		cJSON_AddNumberToObject(port, "port", p->port);
		if (p->path)
			add_text(port, "path", p->path);
		else
			add_endpoint(port, "host", &p->host);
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
		add_endpoint(object, "local", &sock->local);
	if (sock->peer.port)
		add_endpoint(object, "peer", &sock->peer);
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

/* ---- The report as text ---- */

/* Visible ASCII alone reaches the terminal. Returns the columns used. */
static int print_escaped(const char *text, int most)
{
	int columns = 0;

	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (columns >= most)
			return columns + printf("...");
		columns += printf(*c < ' ' || *c > '~' || *c == '\\' ? "\\x%02x" : "%c", *c);
	}
	return columns;
}

static const struct column {
	const char *member, *heading;
	int width; /* negative for text, as in printf */
} columns[] = {
	{ "protocol", "PROTO", -5 }, { "state", "STATE", -12 }, { "local", "LOCAL", -21 },
	{ "peer", "PEER", -21 },     { "sent", "SENT", 12 },	{ "received", "RECEIVED", 12 },
	{ "pid", "PID", 7 },
};

/* With NULL, the headings. */
static void print_row(const cJSON *sock)
{
	putchar(' ');
	for (const struct column *c = columns; c < columns + ARRAY_SIZE(columns); c++) {
		const cJSON *item = json_get(sock, c->member);

		putchar(' ');
		if (!item) {
			printf("%*s", c->width, sock ? "-" : c->heading);
		} else if (cJSON_IsNumber(item)) {
			printf("%*.0f", c->width, item->valuedouble);
		} else {
			int spare = -c->width - print_escaped(item->valuestring, PATH_MAX);

			printf("%*s", spare > 0 ? spare : 0, "");
		}
	}
	putchar('\n');
}

static void print_name(const cJSON *container)
{
	const cJSON *word;
	int room = COMMAND_COLUMNS;

	printf(json_get(container, "command") ? "command" : "container ");
	print_escaped(json_text(container, "id"), PATH_MAX);
	cJSON_ArrayForEach (word, json_get(container, "command")) {
		if (room < 0)
			break;
		putchar(' ');
		room -= 1 + print_escaped(word->valuestring, room);
	}
	printf("\n  %-10s%d\n", "process", json_get(container, "pid")->valueint);
}

static void print_container(const cJSON *container)
{
	const cJSON *item, *worker = json_get(container, "worker");

	print_name(container);
	printf("  %-10s", "worker");
	if (worker)
		printf("%d", worker->valueint);
	else
		printf("none: ");
	print_escaped(json_text(container, "reason"), PATH_MAX);
	cJSON_ArrayForEach (item, json_get(container, "ports")) {
		printf("\n  %-10s%d/%s on %s", "publishes", json_get(item, "port")->valueint,
		       json_text(item, "protocol"), json_get(item, "path") ? "unix:" : "");
		print_escaped(json_text(item, json_get(item, "path") ? "path" : "host"), PATH_MAX);
	}
	printf("\n  %-10s", "calls");
	cJSON_ArrayForEach (item, json_get(container, "counts"))
		printf("%.0f %s%s", item->valuedouble, item->string, item->next ? ", " : "\n");
	if (json_get(container, "sockets")->child)
		print_row(NULL);
	cJSON_ArrayForEach (item, json_get(container, "sockets"))
		print_row(item);
	if (cJSON_IsFalse(json_get(container, "complete")))
		puts("  ! sockets may be missing: run this in the worker's user and network "
		     "namespaces");
}

static void print_text(const cJSON *report)
{
	const cJSON *first = json_get(report, "containers")->child;

	if (!first)
		puts("no containers");
	for (const cJSON *container = first; container; container = container->next) {
		print_container(container);
		if (container->next)
			putchar('\n');
	}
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
	return report_print(report, print_text);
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
