/* SPDX-License-Identifier: MIT */
/* Scans the status directory, which worker/status.h describes. */
#include "netns_members.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/digest.h"
#include "base/procfs.h"
#include "inspect.h"
#include "peers/token.h"

static void close_listing(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

#define cleanup_listing __attribute__((cleanup(close_listing)))

struct status_path {
	char text[PATH_MAX];
};

/* Without a runtime directory it is "", which no call finds. */
static struct status_path status_path(void)
{
	const char *runtime_dir = getenv("XDG_RUNTIME_DIR");
	struct status_path path = { .text = "" };

	if (runtime_dir)
		snprintf(path.text, sizeof(path.text), "%s/b4ns/" STATUS_DIR, runtime_dir);
	return path;
}

static bool read_head(int directory, const char *name, struct status_head *head)
{
	cleanup_close int file =
		openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return file >= 0 && read(file, head, sizeof(*head)) == sizeof(*head) &&
	       head->version == STATUS_VERSION;
}

/* Reads the next entry, other than ours, whose container is running. listing may be NULL. */
static bool next_container(DIR *listing, struct status_head *head)
{
	const struct token_file ours = token_file(status_token(), ".lock");
	const struct dirent *entry;

	while (listing && (entry = readdir(listing))) {
		if (!strcmp(entry->d_name, ours.text))
			continue;
		if (!read_head(dirfd(listing), entry->d_name, head))
			continue;
		/* If the pid has been reused, its process is in another network namespace. */
		if (proc_inode(head->pid, "net/dev") == head->network)
			return true;
	}
	return false;
}

static void add_member(struct netns_members *members, const struct status_traits *ours,
		       const struct status_head *head)
{
	members->any_pid = head->pid;
	members->net_admin |= head->traits.net_admin;
	members->has_names |= head->traits.has_names;
	members->pasta_ports |= head->traits.pasta_ports;
	members->has_interface |= head->traits.interface == STATUS_INTERFACE_OWN;
	/* A pod's infra container sends nothing, so its rules do not count. */
	if (head->traits.pod_infra)
		return;
	members->restricted |= head->traits.restricted;
	members->other_rules |= head->traits.own_rules != ours->own_rules;
}

/* Finds the containers, other than that of own_pid, whose /proc/PID/FILE has this inode number. */
static void scan(struct netns_members *members, const struct status_traits *ours, pid_t own_pid,
		 const char *file, uint64_t inode)
{
	*members = (struct netns_members){ 0 };
	if (!inode)
		return;

	cleanup_listing DIR *listing = opendir(status_path().text);
	struct status_head head;

	while (next_container(listing, &head)) {
		if (head.pid == own_pid)
			members->already_served = true;
		else if (proc_inode(head.pid, file) == inode)
			add_member(members, ours, &head);
	}
}

void netns_members_of_process(struct netns_members *members, const struct status_traits *ours,
			      pid_t pid)
{
	scan(members, ours, pid, "net/dev", proc_inode(pid, "net/dev"));
}

void netns_members_of_inode(struct netns_members *members, const struct status_traits *ours,
			    uint64_t netns)
{
	scan(members, ours, 0, "ns/net", netns);
}

void netns_members_refresh(struct netns_members *members, const struct status_traits *ours,
			   pid_t pid)
{
	struct stat st;

	if (stat(status_path().text, &st) < 0)
		return;

	/*
	 * A recent mtime cannot be trusted: an entry is filled in just after it is created, and two
	 * changes within one clock tick leave the same time.
	 */
	bool settled = time(NULL) - st.st_mtim.tv_sec > 1;

	if (settled && memcmp(&st.st_mtim, &members->directory_mtime, sizeof(st.st_mtim)) == 0)
		return;
	netns_members_of_process(members, ours, pid);
	if (settled)
		members->directory_mtime = st.st_mtim;
}

bool netns_members_have_firewall(const char *id)
{
	const uint64_t id_digest = digest_add(0, id, strlen(id));
	cleanup_listing DIR *listing = opendir(status_path().text);
	struct status_head head;

	while (next_container(listing, &head)) {
		struct netns_members others;

		if (head.id != id_digest || !process_has_network(head.pid))
			continue;
		netns_members_of_process(&others, &head.traits, head.pid);
		if (head.traits.restricted || others.restricted)
			return true;
	}
	return false;
}
