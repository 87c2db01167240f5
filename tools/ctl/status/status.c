/* SPDX-License-Identifier: MIT */
/* b4nsctl status: joins the workers' status files, /proc and sock_diag in one report. */
#include <locale.h>
#include <sys/stat.h>
#include <wchar.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "cli/out_of_memory.h"
#include "diag.h"
#include "events/json_line.h"
#include "holders.h"
#include "names.h"
#include "process.h"
#include "report.h"
#include "status_text.h"
#include "subcommands.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define UNICODE_MAX 0x10ffff

static const struct program program = {
	.name = "b4nsctl",
	.usage = "status [--json] [CONTAINER...]\n"
		 "Show this user's containers: what is switched, what is not and why, and their\n"
		 "host sockets. CONTAINER is a name, an id or the start of one.\n",
	.examples = "  b4nsctl status web\n"
		    "  b4nsctl status --json | jq '.containers[].counts.denied'\n",
	.flags = report_flags,
};

static const char *const count_names[B4NS_COUNTS] = {
	[B4NS_COUNT_SWITCHED] = "switched",
	[B4NS_COUNT_KEPT] = "kept",
	[B4NS_COUNT_DENIED] = "denied",
	[B4NS_COUNT_FAILED] = "failed",
};

struct snapshot {
	struct entries entries;
	struct holders holders;
	struct diag diag;
};

/* JSON must be UTF-8, but a command or a path may be any bytes. Invalid ones become U+FFFD. */
static cJSON *create_utf8_string(const char *bytes)
{
	size_t left = strlen(bytes);
	cleanup_free char *text = exit_if_null(malloc(left * strlen(REPLACEMENT_CHARACTER) + 1));
	char *end = text;

	while (left > 0) {
		wchar_t character = 0;
		size_t size = mbrtowc(&character, bytes, left, &(mbstate_t){ 0 });

		/* A failure is (size_t)-1 or -2. glibc also decodes values beyond Unicode. */
		if (size <= left && character <= UNICODE_MAX) {
			end = mempcpy(end, bytes, size);
		} else {
			end = stpcpy(end, REPLACEMENT_CHARACTER);
			size = 1;
		}
		bytes += size;
		left -= size;
	}
	*end = '\0';
	return cJSON_CreateString(text);
}

/* Adds nothing for NULL or "". */
static void add_text(cJSON *object, const char *name, const char *bytes)
{
	if (bytes && *bytes)
		cJSON_AddItemToObject(object, name, create_utf8_string(bytes));
}

static cJSON *append_object(cJSON *array)
{
	cJSON *object = cJSON_CreateObject();

	cJSON_AddItemToArray(array, object);
	return object;
}

static const char *protocol_name(int protocol)
{
	if (protocol == PROTOCOL_UNIX)
		return "unix";
	return protocol == IPPROTO_TCP ? "tcp" : "udp";
}

static void add_port(cJSON *ports, const struct b4ns_port *port)
{
	const struct address host = address_from_endpoint(&port->host);
	cJSON *object = append_object(ports);

	add_text(object, "protocol", protocol_name(port->protocol));
	cJSON_AddNumberToObject(object, "port", port->port);
	if (port->path)
		add_text(object, "path", port->path);
	else
		add_text(object, "host", address_format(&host).text);
}

static void end_relayed_range(cJSON *ports, const struct b4ns_port *last)
{
	cJSON *first = cJSON_GetArrayItem(ports, cJSON_GetArraySize(ports) - 1);

	if (!first)
		return;
	if (json_number(first, "port", 0) != last->port)
		cJSON_AddNumberToObject(first, "last_port", last->port);
	add_text(first, "reason", "it is relayed");
}

/* The worker looks at the container's network when it gets the first call on an IP socket. */
static const char *outside_state(const struct status_entry *entry)
{
	if (!entry->served || *entry->head.left_alone)
		return "not switched";
	for (size_t i = 0; i < B4NS_COUNTS; i++)
		if (entry->head.counts[i])
			return "switched";
	return "unknown";
}

static void add_interface(cJSON *container, unsigned state)
{
	static const struct {
		const char *state, *reason;
	} texts[] = {
		[STATUS_INTERFACE_UNKNOWN] = { "unknown", "" },
		[STATUS_INTERFACE_OWN] = { "own", "" },
		[STATUS_INTERFACE_SHARED] = { "shared", "" },
		[STATUS_INTERFACE_OFF] = { "none", "it has --interface=false" },
		[STATUS_INTERFACE_UNASKED] = { "none", "its own flags do not give --interface" },
		[STATUS_INTERFACE_HAS_NETWORK] = { "none", "it has a network" },
		[STATUS_INTERFACE_HAS_COMPANY] = { "none",
						   "another container was in its network first" },
		[STATUS_INTERFACE_NO_TUN] = { "none", "/dev/net/tun cannot be opened" },
		[STATUS_INTERFACE_FAILED] = { "none", "setting it up failed: see its log" },
	};

	if (state >= ARRAY_SIZE(texts))
		state = STATUS_INTERFACE_UNKNOWN;
	add_text(container, "interface", texts[state].state);
	add_text(container, "no_interface", texts[state].reason);
}

static void add_denial(cJSON *denials, const struct denial *denial)
{
	const struct event *event = &denial->latest;
	cJSON *object = append_object(denials);

	add_text(object, "time", json_time(event->time_ms).text);
	cJSON_AddNumberToObject(object, "count", (double)denial->count);
	if (event->kind != EVENT_LOOKUP) {
		add_text(object, "protocol", event_protocol_name(event->protocol));
		add_text(object, "destination", event_address_text(event).text);
	}
	add_text(object, "name", event->name);
	add_text(object, "reason", event->reason);
	add_text(object, "program", event->program);
	if (event->pid)
		cJSON_AddNumberToObject(object, "pid", event->pid);
}

static void add_container(cJSON *containers, struct status_entry *entry)
{
	cJSON *container = append_object(containers);

	add_text(container, "id", entry->id);
	add_text(container, "name", entry->name);
	if (entry->command < entry->end) {
		cJSON *words = cJSON_AddArrayToObject(container, "command");

		for (const char *word = entry->command; word < entry->end; word += strlen(word) + 1)
			cJSON_AddItemToArray(words, create_utf8_string(word));
	}
	cJSON_AddNumberToObject(container, "pid", entry->head.pid);
	if (entry->served)
		cJSON_AddNumberToObject(container, "worker", entry->head.worker);
	else
		add_text(container, "reason",
			 *entry->reason ? entry->reason : "its worker has died");
	add_text(container, "outside", outside_state(entry));
	add_text(container, "left_alone", entry->head.left_alone);
	add_interface(container, entry->head.traits.interface);
	add_text(container, "bundle", entry->bundle);
	add_text(container, "forwarder_note", entry->forwarder_note);

	cJSON *ports = cJSON_AddArrayToObject(container, "ports");
	cJSON *counts = cJSON_AddObjectToObject(container, "counts");

	for (size_t i = 0; i < entry->head.ports; i++) {
		if (entry->ports[i].protocol == STATUS_RANGE_END)
			end_relayed_range(ports, &entry->ports[i]);
		else
			add_port(ports, &entry->ports[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(count_names); i++)
		cJSON_AddNumberToObject(counts, count_names[i], (double)entry->head.counts[i]);

	cJSON *denials = cJSON_AddArrayToObject(container, "denials");

	for (size_t i = 0; i < DENIALS_KEPT && entry->denials[i].count; i++)
		add_denial(denials, &entry->denials[i]);
	cJSON_AddBoolToObject(container, "complete", !entry->incomplete);
	entry->sockets = cJSON_AddArrayToObject(container, "sockets");
}

/*
 * The container's published path that a Unix socket is bound to, or NULL. Only the inodes are
 * compared: on btrfs and overlayfs, stat reports another device than sock_diag.
 */
static const char *published_path(const struct status_entry *entry, const struct diag_socket *sock)
{
	for (size_t i = 0; i < entry->head.ports; i++) {
		const char *path = entry->ports[i].path;
		struct stat st;

		if (path && lstat(path, &st) == 0 && (uint32_t)st.st_ino == sock->file_inode)
			return path;
	}
	return NULL;
}

/* The path to which a Unix socket has connected, or NULL if that is private to its container. */
static const char *peer_path(const struct snapshot *snapshot, const struct status_entry *entry,
			     const struct diag_socket *sock)
{
	if (!sock->peer_inode)
		return NULL;

	const struct diag_socket *peer = diag_find(&snapshot->diag, sock->peer_inode);
	const struct holder *server = holders_find(&snapshot->holders, sock->peer_inode);

	if (!peer || !peer->file_inode)
		return NULL;
	if (!server)
		return peer->path;

	const char *published = published_path(server->entry, peer);

	if (published)
		return published;
	return server->entry == entry ? NULL : peer->path;
}

/* local and peer may be NULL. */
static void add_socket(const struct holder *holder, const struct diag_socket *sock,
		       const char *local, const char *peer)
{
	cJSON *object = append_object(holder->entry->sockets);

	add_text(object, "protocol", protocol_name(sock->protocol));
	add_text(object, "state", sock->state);
	add_text(object, "local", local);
	add_text(object, "peer", peer);
	if (sock->has_byte_counts) {
		cJSON_AddNumberToObject(object, "sent", (double)sock->sent);
		cJSON_AddNumberToObject(object, "received", (double)sock->received);
	}
	cJSON_AddNumberToObject(object, "pid", holder->pid);
}

static void add_ip_socket(const struct holder *holder, const struct diag_socket *sock)
{
	const struct address_text local = address_format(&sock->local);
	const struct address_text peer = address_format(&sock->peer);

	add_socket(holder, sock, local.text, sock->peer.port ? peer.text : NULL);
}

/* Only those that b4ns may have made: at a published path, or connected to the outside. */
static void add_unix_socket(const struct snapshot *snapshot, const struct holder *holder,
			    const struct diag_socket *sock)
{
	if (!(holder->entry->head.traps & B4NS_TRAP_UNIX))
		return;

	const char *local = published_path(holder->entry, sock);
	const char *peer = peer_path(snapshot, holder->entry, sock);

	if (local || peer)
		add_socket(holder, sock, local, peer);
}

static bool is_on_port(const cJSON *sock, const cJSON *port)
{
	const char *local = json_text(sock, "local");
	const char *number = strrchr(json_text(port, "host"), ':');

	if (!number)
		return strcmp(local, json_text(port, "path")) == 0;
	return strcmp(json_text(sock, "protocol"), json_text(port, "protocol")) == 0 &&
	       strcmp(strrchr(local, ':') ?: "", number) == 0;
}

/* One container port may be published several times, and its socket be on just one of those. */
static bool has_socket(const cJSON *container, const cJSON *port)
{
	const cJSON *other, *sock;

	cJSON_ArrayForEach (other, json_get(container, "ports")) {
		if (json_number(other, "port", 0) != json_number(port, "port", 0) ||
		    strcmp(json_text(other, "protocol"), json_text(port, "protocol")) != 0)
			continue;
		cJSON_ArrayForEach (sock, json_get(container, "sockets"))
			if (is_on_port(sock, other))
				return true;
	}
	return false;
}

static void note_unswitched_ports(const cJSON *container)
{
	cJSON *port;

	if (cJSON_IsFalse(json_get(container, "complete")))
		return;
	cJSON_ArrayForEach (port, json_get(container, "ports"))
		if (!json_get(port, "reason") && !has_socket(container, port))
			add_text(port, "reason", "nothing listens on it, or only on loopback");
}

static int print_report(const struct snapshot *snapshot)
{
	cleanup_json cJSON *report = cJSON_CreateObject();
	cJSON *containers = cJSON_AddArrayToObject(report, "containers"), *container;

	for (size_t i = 0; i < snapshot->entries.count; i++)
		if (!snapshot->entries.list[i].hidden)
			add_container(containers, &snapshot->entries.list[i]);
	for (size_t i = 0; i < snapshot->diag.count; i++) {
		const struct diag_socket *sock = &snapshot->diag.list[i];
		const struct holder *holder = holders_find(&snapshot->holders, sock->inode);
		/* A pod's namespace has been listed once for each of its containers. */
		bool duplicate = i > 0 && sock->inode == sock[-1].inode;

		if (!holder || holder->entry->hidden || duplicate)
			continue;
		if (sock->protocol == PROTOCOL_UNIX)
			add_unix_socket(snapshot, holder, sock);
		else
			add_ip_socket(holder, sock);
	}
	cJSON_ArrayForEach (container, containers)
		note_unswitched_ports(container);
	return report_print(report, status_print_text);
}

/* Host sockets are in the worker's network namespace, and sock_diag lists only our own. */
static void note_other_namespaces(struct snapshot *snapshot)
{
	uint32_t ours = process_network(getpid());

	for (size_t i = 0; i < snapshot->entries.count; i++) {
		struct status_entry *entry = &snapshot->entries.list[i];

		if (!entry->served || process_network(entry->head.worker) == ours)
			continue;
		entry->incomplete = true;
		/* We are inside this container, so the sockets that we see are not the host's. */
		if (entry->head.network == ours)
			snapshot->diag.count = 0;
	}
}

/* The kernel puts both ends of a Unix connection in the client's network namespace. */
static void add_containers_unix_sockets(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->entries.count; i++) {
		struct status_entry *entry = &snapshot->entries.list[i];

		if (!entry->member || !(entry->head.traps & B4NS_TRAP_UNIX))
			continue;
		if (diag_add_unix_of(&snapshot->diag, entry->member) < 0)
			entry->incomplete = true;
	}
}

static int take_snapshot(struct snapshot *snapshot)
{
	int r = entries_read(&snapshot->entries);

	if (r < 0 || snapshot->entries.count == 0)
		return r;
	r = holders_scan(&snapshot->holders, &snapshot->entries);
	if (r < 0)
		return log_failure(r, "cannot list descriptors in /proc: %m");
	r = diag_add_own(&snapshot->diag);
	if (r < 0)
		return log_failure(r, "cannot list sockets: %m (the kernel needs CONFIG_INET_DIAG, "
				      "CONFIG_INET_UDP_DIAG and CONFIG_UNIX_DIAG)");
	note_other_namespaces(snapshot);
	add_containers_unix_sockets(snapshot);
	diag_sort(&snapshot->diag);
	return 0;
}

static void snapshot_clear(struct snapshot *snapshot)
{
	holders_clear(&snapshot->holders);
	free(snapshot->diag.list);
	entries_clear(&snapshot->entries);
}

int status_main(char **argv)
{
	__attribute__((cleanup(snapshot_clear))) struct snapshot snapshot = { 0 };
	size_t count = 0;

	/* Flags may follow a name too. The names are gathered at the start of argv. */
	for (char **rest = flags_parse(&program, argv, NULL); *rest;) {
		argv[count++] = *rest;
		rest = flags_parse(&program, rest, NULL);
	}
	argv[count] = NULL;
	setlocale(LC_CTYPE, "C.UTF-8"); /* for mbrtowc */
	if (take_snapshot(&snapshot) < 0)
		return EXIT_FAILURE;
	names_find(&snapshot.entries);
	if (names_select(&snapshot.entries, argv) < 0 || print_report(&snapshot) < 0)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
