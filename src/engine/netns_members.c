/* SPDX-License-Identifier: MIT */
#include "netns_members.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/digest.h"
#include "inspect.h"
#include "peers/token.h"

/* The next entry but our own whose container still runs. Its process id may have been used again.
 */
static bool next_head(DIR *listing, struct status_head *head)
{
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (!strcmp(entry->d_name, token_file(status_token(), ".lock").text))
			continue;

		cleanup_close int file = openat(dirfd(listing), entry->d_name,
						O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

		if (read(file, head, sizeof(*head)) == sizeof(*head) &&
		    head->version == STATUS_VERSION &&
		    process_inode(head->pid, "net/dev") == head->network)
			return true;
	}
	return false;
}

static void close_listing(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

#define cleanup_listing __attribute__((cleanup(close_listing)))

struct directory_path {
	char text[PATH_MAX];
};

static struct directory_path directory_path(void)
{
	struct directory_path path;

	snprintf(path.text, sizeof(path.text), "%s/b4ns/" STATUS_DIR,
		 getenv("XDG_RUNTIME_DIR") ?: "/dev/null");
	return path;
}

void sharers_find(struct sharers *sharers, const struct status_traits *ours, pid_t pid, ino_t netns)
{
	const char *identity = pid ? "net/dev" : "ns/net";
	const ino_t wanted = pid ? process_inode(pid, identity) : netns;
	cleanup_listing DIR *listing = wanted ? opendir(directory_path().text) : NULL;
	struct status_head head;

	*sharers = (struct sharers){ 0 };
	while (next_head(listing, &head)) {
		sharers->served |= head.pid == pid;
		if (head.pid == pid || process_inode(head.pid, identity) != wanted)
			continue;
		sharers->member = head.pid;
		sharers->net_admin |= head.traits.net_admin;
		if (head.traits.pod_infra)
			continue;
		sharers->restricted |= head.traits.restricted;
		sharers->other_rules |= head.traits.own_rules != ours->own_rules;
	}
}

void sharers_follow(struct sharers *sharers, const struct status_traits *ours, pid_t pid)
{
	struct stat st;

	if (stat(directory_path().text, &st) < 0)
		return;

	/* An entry is filled in just after it has been made, and a file's time is coarse. */
	bool recent = time(NULL) - st.st_mtim.tv_sec <= 1;

	if (!recent && !memcmp(&st.st_mtim, &sharers->read_at, sizeof(st.st_mtim)))
		return;
	sharers_find(sharers, ours, pid, 0);
	if (!recent)
		sharers->read_at = st.st_mtim;
}

bool netns_members_have_firewall(const char *id)
{
	cleanup_listing DIR *listing = opendir(directory_path().text);
	struct status_head head;
	struct sharers sharers;

	while (next_head(listing, &head)) {
		if (head.id != digest_add(0, id, strlen(id)) || !process_has_network(head.pid))
			continue;
		sharers_find(&sharers, &head.traits, head.pid, 0);
		if (head.traits.restricted || sharers.restricted)
			return true;
	}
	return false;
}
