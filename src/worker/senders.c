/* SPDX-License-Identifier: MIT */
/*
 * A socket that connects or binds is noted then, as it may be closed long before the relay's report
 * comes. One that only sends makes no such call, and is looked for in /proc, while it is open.
 */
#include "senders.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/procfs.h"

#define NOTED 256
#define NOTE_LIFETIME_MS 60000 /* then the port may well be another socket's */
#define TABLE_BYTES (256 << 10)
/* A search stops after this long, and searches get at most a twentieth of the worker's time. */
#define SEARCH_NS (5 * NSEC_PER_MSEC)
#define SEARCH_SHARE 20
#define BURST_NS (4 * SEARCH_NS * SEARCH_SHARE)

static struct sender {
	int protocol;
	uint16_t port;
	pid_t pid;
	int64_t expires_ms;
	char program[PROC_PROGRAM_SIZE];
} noted[NOTED];

static pid_t container;

void senders_set_container(pid_t pid)
{
	container = pid;
}

static struct sender *note(int protocol, uint16_t port, pid_t pid)
{
	struct sender *sender = &noted[port % NOTED];

	*sender = (struct sender){ .protocol = protocol,
				   .port = port,
				   .pid = pid,
				   .expires_ms = now_ms() + NOTE_LIFETIME_MS };
	return sender;
}

void senders_note(const struct b4ns_decision *decision)
{
	struct sender *sender = note(decision->protocol, decision->address.port, decision->pid);

	snprintf(sender->program, sizeof(sender->program), "%s", decision->program);
}

/* The inode of the socket with that local port in a table such as net/udp, or 0. */
static unsigned long inode_in_table(const char *table, uint16_t port)
{
	cleanup_free char *text = NULL;

	if (file_read_at(AT_FDCWD, proc_path(container, table).text, 0, TABLE_BYTES, &text) < 0)
		return 0;
	for (char *line, *rest = text; (line = strsep(&rest, "\n"));) {
		char local[8], inode[24];

		if (sscanf(line, "%*s %*[0-9A-F]:%7s %*s %*s %*s %*s %*s %*s %*s %23s", local,
			   inode) == 2 &&
		    strtoul(local, NULL, 16) == port)
			return strtoul(inode, NULL, 10);
	}
	return 0;
}

static bool has_descriptor(pid_t pid, const char *link, uint64_t deadline)
{
	DIR *listing = opendir(proc_path(pid, "fd").text);
	bool found = false;

	if (!listing)
		return false;
	for (const struct dirent *fd; !found && now_ns() < deadline && (fd = readdir(listing));) {
		char target[32] = "";

		found = readlinkat(dirfd(listing), fd->d_name, target, sizeof(target) - 1) > 0 &&
			strcmp(target, link) == 0;
	}
	closedir(listing);
	return found;
}

/* Among this process and its descendants, or 0. */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static pid_t find_holder(pid_t pid, const char *link, uint64_t deadline, unsigned depth)
{
	char children[512], name[32];

	if (has_descriptor(pid, link, deadline))
		return pid;
	snprintf(name, sizeof(name), "task/%d/children", pid);
	file_read_head(AT_FDCWD, proc_path(pid, name).text, children, sizeof(children));

	char *rest = children;

	for (pid_t child;
	     depth && now_ns() < deadline && (child = (pid_t)strtol(rest, &rest, 10));) {
		pid_t holder = find_holder(child, link, deadline, depth - 1);

		if (holder)
			return holder;
	}
	return 0;
}

static void search(int protocol, uint16_t port)
{
	static uint64_t paid_until;
	const uint64_t start = now_ns();
	const bool is_udp = protocol == IPPROTO_UDP;

	if (protocol == IPPROTO_TCP || paid_until > start + BURST_NS)
		return;

	const unsigned long inode =
		inode_in_table(is_udp ? "net/udp" : "net/icmp", port)
			?: inode_in_table(is_udp ? "net/udp6" : "net/icmp6", port);
	char link[32];

	snprintf(link, sizeof(link), "socket:[%lu]", inode);

	const pid_t pid = inode ? find_holder(container, link, now_ns() + SEARCH_NS, 32) : 0;

	if (pid)
		proc_program(pid, note(protocol, port, pid)->program);
	paid_until = (paid_until > start ? paid_until : start) + (now_ns() - start) * SEARCH_SHARE;
}

static bool is_for(const struct sender *sender, int protocol, uint16_t port)
{
	return sender->protocol == protocol && sender->port == port &&
	       now_ms() < sender->expires_ms;
}

void senders_find(struct event *event, int protocol, uint16_t port)
{
	const struct sender *sender = &noted[port % NOTED];

	if (!is_for(sender, protocol, port))
		search(protocol, port);
	if (!is_for(sender, protocol, port))
		return;
	event->pid = sender->pid;
	memcpy(event->program, sender->program, sizeof(event->program));
}
