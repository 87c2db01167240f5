/* SPDX-License-Identifier: MIT */
/*
 * ssh refuses ~/.ssh/config and every included file unless it belongs to the user or to root, and
 * in our user namespace root shows as nobody. So we mount a read-only copy, which is the user's,
 * over each such file. A file that ssh would refuse on the host gets none.
 */
#include "ssh_config.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/procfs.h"
#include "cli/log.h"

#define LARGEST_FILE (16 << 20)
#define BLANKS " \t\r"
/* The copies are made in a tmpfs that hides this directory for a moment. It has no ssh files. */
#define STAGE "/proc"

struct ssh_file {
	struct ssh_file *next;
	char *text;
	bool needs_copy;
	char path[];
};

/* Where a relative Include starts, in the user's files and in the system's. */
static const char user_directory[] = "~/.ssh/", system_directory[] = "/etc/ssh/";

static void read_matches(struct ssh_file **files, const char *directory, const char *pattern);

/* Removes the quotes and escapes of the next word, in place. NULL at the end or at a comment. */
static char *next_word(char **rest)
{
	char *word = *rest + strspn(*rest, BLANKS), *from = word, *to = word, quote = 0;

	if (!*word || *word == '#')
		return NULL;
	for (; *from && (quote || !strchr(BLANKS, *from)); from++) {
		if (*from == '\\' && from[1] && strchr("'\"\\ ", from[1]))
			*to++ = *++from;
		else if (*from == quote)
			quote = 0;
		else if (!quote && strchr("'\"", *from))
			quote = *from;
		else
			*to++ = *from;
	}
	*rest = *from ? from + 1 : from;
	*to = '\0';
	return word;
}

/* Those under Host and Match too: we cannot know which will apply. */
static void follow_includes(struct ssh_file **files, const char *directory, const char *text)
{
	cleanup_free char *copy = strdup(text);

	for (char *line, *lines = copy; (line = strsep(&lines, "\n"));) {
		line += strspn(line, BLANKS);

		const char *keyword = strsep(&line, BLANKS "=");

		if (!line || strcasecmp(keyword, "Include") != 0)
			continue;
		line += strspn(line, BLANKS "=");
		for (const char *pattern; (pattern = next_word(&line));)
			read_matches(files, directory, pattern);
	}
}

static bool is_known(const struct ssh_file *files, const char *path)
{
	while (files && strcmp(files->path, path) != 0)
		files = files->next;
	return files;
}

/* A file that cannot be read is left for ssh to report. */
static void read_one(struct ssh_file **files, const char *directory, const char *path,
		     bool is_checked)
{
	cleanup_close int fd = open(path, O_PATH | O_CLOEXEC);
	cleanup_free char *text = NULL;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || is_known(*files, path))
		return;
	if (file_read_at(AT_FDCWD, proc_fd_path(fd).text, 0, LARGEST_FILE, &text) < 0)
		return;

	struct ssh_file *file = malloc(sizeof(*file) + strlen(path) + 1);

	if (!file)
		return;
	file->next = *files;
	file->text = take_pointer(text);
	file->needs_copy = is_checked && st.st_uid == 0 && !(st.st_mode & (S_IWGRP | S_IWOTH));
	memcpy(file->path, path, strlen(path) + 1);
	*files = file;
	follow_includes(files, directory, file->text);
}

static void read_matches(struct ssh_file **files, const char *directory, const char *pattern)
{
	char whole[PATH_MAX];
	glob_t found;

	snprintf(whole, sizeof(whole), "%s%s", strchr("/~", *pattern) ? "" : directory, pattern);
	if (glob(whole, GLOB_TILDE, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		read_one(files, directory, found.gl_pathv[i], true);
	globfree(&found);
}

struct ssh_file *ssh_config_read(void)
{
	struct ssh_file *files = NULL;

	/* Root stays root. */
	if (geteuid() == 0)
		return NULL;
	read_matches(&files, user_directory, "config");
	read_one(&files, system_directory, "/etc/ssh/ssh_config", false);
	read_one(&files, system_directory, "/usr/etc/ssh/ssh_config", false); /* openSUSE */
	return files;
}

/* A mount follows symbolic links, so it covers the file that ssh will open. */
static int mount_copy(const struct ssh_file *file)
{
	char copy[] = STAGE "/XXXXXX";
	cleanup_close int fd = mkostemp(copy, O_CLOEXEC);

	if (fd < 0 || dprintf(fd, "%s", file->text) < 0 || fchmod(fd, S_IRUSR) < 0)
		return -errno;
	return or_errno(mount(copy, file->path, NULL, MS_BIND, NULL));
}

/*
 * The new mount namespace is less privileged than the host's, so the kernel makes its mounts slaves
 * of the host's shared ones: later mounts arrive here, and none of ours goes there.
 */
static int mount_copies(const struct ssh_file *files)
{
	int r = 0;

	if (unshare(CLONE_NEWNS) < 0 || mount("b4ns-run", STAGE, "tmpfs", 0, NULL) < 0)
		return -errno;
	for (const struct ssh_file *file = files; file && r == 0; file = file->next)
		r = file->needs_copy ? mount_copy(file) : 0;
	if (r == 0)
		r = or_errno(mount(NULL, STAGE, NULL, MS_REMOUNT | MS_RDONLY, NULL));
	return umount2(STAGE, MNT_DETACH) < 0 ? -errno : r;
}

void ssh_config_cover(const struct ssh_file *files)
{
	const struct ssh_file *first = files;

	while (first && !first->needs_copy)
		first = first->next;

	int r = first ? mount_copies(first) : 0;

	if (r < 0)
		log_warning("ssh may refuse the owner of %s: cannot mount a copy over it: %s",
			    first->path,
			    r == -ENOSPC ? "raise the sysctl user.max_mnt_namespaces"
					 : strerror(-r));
}

void ssh_config_free(struct ssh_file *files)
{
	for (struct ssh_file *next; files; files = next) {
		next = files->next;
		free(files->text);
		free(files);
	}
}
