/* SPDX-License-Identifier: MIT */
#include "status.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/digest.h"
#include "cli/log.h"
#include "peers/token.h"

/* A keeper's lock and mapping last as long as the process. */
static int directory = -1;
static uint64_t token;
static struct status_head *entry;

static void put_text(FILE *file, const char *text)
{
	fprintf(file, "%s%c", text ?: "", 0);
}

static uint32_t put_body(FILE *file, const struct b4ns_policy *policy,
			 const struct status_subject *subject, const char *reason)
{
	struct b4ns_port port;
	uint32_t ports = 0;

	for (; policy && b4ns_policy_port(policy, ports, &port) > 0; ports++) {
		const struct status_port record = { port.host, port.port, port.protocol };

		fwrite(&record, sizeof(record), 1, file);
		put_text(file, port.path);
	}
	put_text(file, subject->id);
	put_text(file, reason);
	for (char *const *word = subject->command; word && *word; word++)
		put_text(file, *word);
	return ports;
}

/* The head is written before it is mapped, so a full disk is an error and not a SIGBUS. */
static int write_entry(const struct b4ns_policy *policy, const struct status_subject *subject,
		       const char *reason, struct status_head **written)
{
	struct status_head first = { .traps = subject->traps,
				     .worker = reason ? 0 : getpid(),
				     .pid = subject->pid,
				     .traits = subject->traits };
	struct timespec now;
	struct stat network;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/net/dev", subject->pid);
	if (stat(path, &network) < 0)
		return -errno;
	clock_gettime(CLOCK_BOOTTIME, &now);
	first.network = network.st_ino;
	first.id = subject->id ? digest_add(0, subject->id, strlen(subject->id)) : 0;
	first.made_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;

	int fd =
		openat(directory, token_file(token, ".lock").text, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file) {
		close_fd(&fd);
		return -errno;
	}
	fwrite(&first, sizeof(first), 1, file);

	uint32_t ports = put_body(file, policy, subject, reason);
	struct status_head *head = MAP_FAILED;

	if (fflush(file) == 0 && !ferror(file))
		head = mmap(NULL, sizeof(*head), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	int r = head == MAP_FAILED ? -errno : 0;

	fclose(file);
	if (r < 0)
		return r;
	head->ports = ports;
	__atomic_store_n(&head->version, STATUS_VERSION, __ATOMIC_RELEASE);
	*written = head;
	return 0;
}

static int enter(const struct b4ns_policy *policy, const struct status_subject *subject,
		 const char *reason, struct status_head **written)
{
	struct b4ns_error error;
	struct stat st;
	int r = -ENOENT;

	/* After su the variable may name another user's, who could not use what we made there. */
	if (stat(getenv("XDG_RUNTIME_DIR") ?: "", &st) == 0 && st.st_uid == geteuid())
		r = directory = runtime_dir_open(STATUS_DIR, &error);

	int lock = r < 0 ? r : token_acquire(directory, &token);

	r = lock < 0 ? lock : write_entry(policy, subject, reason, written);
	if (reason)
		close_fd(&lock);
	if (r == 0)
		return 0;
	log_debug("b4nsctl status will not show it: cannot write in XDG_RUNTIME_DIR");
	status_leave();
	return r;
}

bool status_lacks_room(int code)
{
	return code == -ENOSPC || code == -EDQUOT || code == -EFBIG;
}

void status_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_FSIZE, &limit);
	}
}

int status_enter(const struct b4ns_policy *policy, const struct status_subject *subject,
		 struct b4ns_error *error)
{
	int r = enter(policy, subject, NULL, &entry);

	if (!status_lacks_room(r))
		return 0;
	return describe_failure(error, r, "cannot write a status file in %.200s/b4ns: %m (%s)",
				getenv("XDG_RUNTIME_DIR"),
				r == -EFBIG ? "raise ulimit -f, or unset XDG_RUNTIME_DIR"
					    : "make room there");
}

void status_serve(struct b4ns_context *context)
{
	if (!entry)
		return;
	entry->worker = getpid();
	b4ns_context_set_counters(context, entry->counts, STATUS_COUNTS);
}

void status_set_traits(const struct status_traits *traits)
{
	if (entry)
		entry->traits = *traits;
}

void status_set_left_alone(const char *reason)
{
	if (entry)
		snprintf(entry->left_alone, sizeof(entry->left_alone), "%s", reason ?: "");
}

uint64_t status_token(void)
{
	return token;
}

void status_enter_unserved(const struct status_subject *subject, const char *reason)
{
	struct status_head *written;

	enter(NULL, subject, reason, &written);
}

void status_leave(void)
{
	if (directory >= 0)
		token_remove_files(directory, token);
	close_fd(&directory);
}
