/* SPDX-License-Identifier: MIT */
/*
 * Writes beside the file and renames, so that a Podman that runs meanwhile sees the old or the new.
 */
#include "changes.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"

/* Makes the directories above a path, and names a file beside it. Its use shows any failure. */
static struct path prepare_draft(const char *path)
{
	struct path draft = path_format("%s.%d~", path, getpid());

	for (char *slash = draft.text; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(draft.text, 0755);
		*slash = '/';
	}
	unlink(draft.text);
	return draft;
}

/* r is the result of writing the draft. */
static int commit(const char *draft, const char *path, int r, struct b4ns_error *error)
{
	if (r == 0)
		r = or_errno(rename(draft, path));
	if (r == 0)
		return 0;
	unlink(draft);
	return error_set(error, r, "cannot write %s: %m", path);
}

int change_link(const char *path, const char *target, struct b4ns_error *error)
{
	if (strcmp(path_read_link(path).text, target) == 0) {
		printf("kept    %s -> %s\n", path, target);
		return 0;
	}

	const struct path draft = prepare_draft(path);
	int r = commit(draft.text, path, or_errno(symlink(target, draft.text)), error);

	if (r == 0)
		printf("linked  %s -> %s\n", path, target);
	return r;
}

static int write_new(const char *path, const char *text)
{
	FILE *file = fopen(path, "wxe");

	if (!file)
		return -errno;

	int r = fputs(text, file) < 0 || fflush(file) != 0 ? -errno : or_errno(fsync(fileno(file)));

	fclose(file);
	return r;
}

int change_file(const char *path, const char *text, struct b4ns_error *error)
{
	cleanup_free char *old = NULL;

	if (file_read_text(path, strlen(text), &old) >= 0 && strcmp(old, text) == 0) {
		printf("kept    %s\n", path);
		return 0;
	}

	const struct path draft = prepare_draft(path);
	int r = commit(draft.text, path, write_new(draft.text, text), error);

	if (r == 0)
		printf("wrote   %s\n", path);
	return r;
}

int change_remove(const char *path, struct b4ns_error *error)
{
	if (remove(path) == 0)
		printf("removed %s\n", path);
	else if (errno != ENOENT && errno != ENOTEMPTY)
		return error_set(error, -errno, "cannot remove %s: %m", path);
	return 0;
}

int change_remove_helper(const struct setup *setup, const char *name, struct b4ns_error *error)
{
	const struct path paths[] = {
		path_format("%s/%s", setup->helpers.text, name),
		setup->helpers,
		path_format("%s/%s", setup->real.text, name),
		setup->real,
	};
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(paths); i++)
		r = change_remove(paths[i].text, error);
	return r;
}
