/* SPDX-License-Identifier: MIT */
/* Detects a file that is being saved, by its size and modification time and by a read lease. */
#include "settings_file.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "log.h"

#define COPY_MAX (5 << 20) /* more than the library accepts */
#define WRITER_TIMEOUT_MS 2000
#define WRITER_PAUSE_MS 10

static bool is_empty(int file)
{
	struct stat st;

	return fstat(file, &st) == 0 && S_ISREG(st.st_mode) && st.st_size == 0;
}

static bool has_changed(const struct stat *before, const struct stat *after)
{
	return S_ISREG(before->st_mode) &&
	       (before->st_ino != after->st_ino || before->st_size != after->st_size ||
		before->st_mtim.tv_sec != after->st_mtim.tv_sec ||
		before->st_mtim.tv_nsec != after->st_mtim.tv_nsec);
}

static int changed_meanwhile(const char *path, struct b4ns_error *error)
{
	return error_set(error, -EAGAIN, "%s changed while it was being read: try again", path);
}

static int cannot_read(const char *path, struct b4ns_error *error)
{
	return error_set(error, -errno, "cannot read %.300s: %m", path);
}

/* The library reads the file itself: settings_file_copy would not wait for a pipe's writer. */
int settings_file_apply(struct b4ns_policy *policy, const char *path, bool *empty,
			struct b4ns_error *error)
{
	struct stat before, after;

	if (stat(path, &before) < 0)
		return cannot_read(path, error);

	int r = b4ns_policy_set(policy, "config", path, error);

	if (r < 0)
		return r;
	if (stat(path, &after) < 0 || has_changed(&before, &after))
		return changed_meanwhile(path, error);
	*empty = before.st_size == 0;
	return 0;
}

/*
 * False while the file is open for writing, which is when F_SETLEASE fails with EAGAIN.
 * After any other failure there is no lease, and no way to tell.
 */
static bool take_lease(int file)
{
	/* A writer's open signals the holder. SIGIO would kill us, and SIGURG is ignored. */
	if (fcntl(file, F_SETSIG, SIGURG) < 0)
		return true;
	return fcntl(file, F_SETLEASE, F_RDLCK) == 0 || errno != EAGAIN;
}

int settings_file_wait_for_writer(const char *path, int *lease, struct b4ns_error *error)
{
	int64_t deadline = now_ms() + WRITER_TIMEOUT_MS;
	struct stat st;

	/* Opening a pipe here would use up its writer. The read that follows reports errors. */
	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return 0;
	*lease = open(path, O_RDONLY | O_CLOEXEC);
	while (!take_lease(*lease) && is_empty(*lease)) {
		if (now_ms() >= deadline)
			return error_set(error, -EAGAIN,
					 "%s is empty and still open for writing: try again "
					 "once it is saved",
					 path);
		poll(NULL, 0, WRITER_PAUSE_MS);
	}
	return 0;
}

/* Waits for the holder of a lease, such as a file server, but never for a pipe's writer. */
static int open_for_copy(const char *path)
{
	int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (file < 0 && errno == EWOULDBLOCK)
		return open(path, O_RDONLY | O_CLOEXEC);
	return file;
}

struct settings_copy *settings_copy_new(void)
{
	void *copy = mmap(NULL, sizeof(struct settings_copy) + COPY_MAX, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return copy == MAP_FAILED ? NULL : copy;
}

void settings_copy_free(struct settings_copy **copy)
{
	if (*copy)
		munmap(take_pointer(*copy), sizeof(struct settings_copy) + COPY_MAX);
}

int settings_file_copy(const char *path, struct settings_copy *copy, struct b4ns_error *error)
{
	cleanup_close int file = open_for_copy(path);
	struct stat before, after;
	ssize_t length;

	if (file < 0 || fstat(file, &before) < 0)
		return cannot_read(path, error);
	copy->length = 0;
	while ((length = read(file, copy->text + copy->length, COPY_MAX - copy->length)) > 0)
		copy->length += length;
	if (length < 0 || fstat(file, &after) < 0)
		return cannot_read(path, error);
	return has_changed(&before, &after) ? changed_meanwhile(path, error) : 0;
}
