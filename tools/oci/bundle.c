/* SPDX-License-Identifier: MIT */
/* Reading config.json, and writing it back with only our members changed. */
#include "bundle.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/log.h"
#include "raw_json.h"
#include "text.h"
#include "worker/reservation.h"

#define SAVED "b4ns"

/* Podman refuses an = in a sysctl's value, so -> stands for one. */
static char *decode_flags(const char *json)
{
	cleanup_json cJSON *value = cJSON_Parse(json ?: "\"\"");

	if (!cJSON_IsString(value))
		return NULL;

	char *flags = strdup(value->valuestring);

	for (char *at = flags; at && (at = strstr(at, "->"));) {
		*at++ = '=';
		memmove(at, at + 1, strlen(at));
	}
	return flags;
}

const char *bundle_listener(const struct bundle *bundle)
{
	return json_text(json_get(bundle->config, SAVED), "listenerPath");
}

/* Whether linux.seccomp is still the profile that an earlier run of ours wrote. */
static bool has_our_profile(const struct bundle *bundle)
{
	const cJSON *seccomp = json_get(json_get(bundle->config, "linux"), "seccomp");
	const char *listener = bundle_listener(bundle);

	/* nerdctl's own profile names the listener that ours keeps, but has no metadata. */
	return *listener && strcmp(listener, json_text(seccomp, "listenerPath")) == 0 &&
	       *json_text(seccomp, "listenerMetadata");
}

/*
 * Puts the engine's profile and the user's flags in `saved`. Whichever has been written to the
 * file since an earlier edit replaces what that edit saved. False if memory runs out.
 */
static bool save_originals(struct bundle *bundle)
{
	const char *seccomp = raw_json_get(bundle->platform, "seccomp");
	const char *flags = raw_json_get(bundle->sysctl, RESERVATION_SYSCTL);

	if (!has_our_profile(bundle) && !raw_json_set(bundle->saved, "seccomp", seccomp))
		return false;
	if (flags && !raw_json_set(bundle->saved, "flags", flags))
		return false;
	return raw_json_set(bundle->sysctl, RESERVATION_SYSCTL, NULL);
}

int bundle_read(struct bundle *bundle, const char *directory, const char *name,
		struct b4ns_error *error)
{
	cleanup_free char *text = NULL;

	*bundle = (struct bundle){ 0 };
	bundle->path = *name == '/' ? strdup(name) : text_format("%s/%s", directory, name);
	if (!bundle->path)
		return error_set(error, -ENOMEM, "cannot read %s: %m", name);

	/* O_NONBLOCK: opening a FIFO would wait for a writer. */
	int r = file_read_at(AT_FDCWD, bundle->path, O_NONBLOCK, BUNDLE_FILE_MAX, &text);

	if (r < 0)
		return error_set(error, r, "cannot read %s: %m", bundle->path);
	bundle->config = cJSON_ParseWithOpts(text, NULL, true);
	if (!cJSON_IsObject(json_get(bundle->config, "linux")))
		return error_set(error, -EINVAL,
				 "%s is not the JSON configuration of a Linux container",
				 bundle->path);
	bundle->top = raw_json_split(strchr(text, '{'));
	bundle->platform = raw_json_split(raw_json_get(bundle->top, "linux"));
	bundle->saved = raw_json_split(raw_json_get(bundle->top, SAVED));
	bundle->sysctl = raw_json_split(raw_json_get(bundle->platform, "sysctl"));
	if (!bundle->top || !bundle->platform || !save_originals(bundle))
		return error_set(error, -ENOMEM, "%m");
	bundle->flags = decode_flags(raw_json_get(bundle->saved, "flags"));
	if (!bundle->flags)
		return error_set(error, -EINVAL, "%s: " RESERVATION_SYSCTL " must be a string",
				 bundle->path);
	return 0;
}

void bundle_clear(struct bundle *bundle)
{
	cJSON_Delete(bundle->config);
	cJSON_Delete(bundle->top);
	cJSON_Delete(bundle->platform);
	cJSON_Delete(bundle->saved);
	cJSON_Delete(bundle->sysctl);
	free(bundle->path);
	free(bundle->flags);
}

const char *bundle_engines_profile(const struct bundle *bundle)
{
	return raw_json_get(bundle->saved, "seccomp");
}

static int replace_file(const char *path, const char *text)
{
	cleanup_free char *temporary = text_format("%s.XXXXXX", path);
	cleanup_close int fd = temporary ? mkostemp(temporary, O_CLOEXEC) : -1;
	struct stat st;

	if (fd < 0)
		return -errno;
	if (stat(path, &st) == 0 && fchmod(fd, st.st_mode & 0777) == 0 &&
	    dprintf(fd, "%s\n", text) >= 0 && rename(temporary, path) == 0)
		return 0;

	int r = -errno;

	unlink(temporary);
	return r;
}

/* Puts the edited parts back into bundle->top. False if memory runs out. */
static bool assemble(struct bundle *bundle, const char *profile)
{
	if (!raw_json_set(bundle->platform, "seccomp", profile ?: bundle_engines_profile(bundle)))
		return false;
	if (raw_json_get(bundle->platform, "sysctl") &&
	    !raw_json_nest(bundle->platform, "sysctl", bundle->sysctl))
		return false;
	if (!raw_json_nest(bundle->top, "linux", bundle->platform))
		return false;
	if (!profile)
		return raw_json_set(bundle->top, SAVED, NULL);

	/* By the listener's path, a later run knows the profile for ours. */
	cleanup_json cJSON *members = raw_json_split(profile);

	if (!members ||
	    !raw_json_set(bundle->saved, "listenerPath", raw_json_get(members, "listenerPath")))
		return false;
	return raw_json_nest(bundle->top, SAVED, bundle->saved);
}

int bundle_write(struct bundle *bundle, const char *profile, struct b4ns_error *error)
{
	bool edited_before = raw_json_get(bundle->top, SAVED) != NULL;
	bool had_flags = raw_json_get(bundle->saved, "flags") != NULL;

	if (!profile && !edited_before && !had_flags)
		return 0;

	cleanup_free char *text =
		assemble(bundle, profile) ? cJSON_PrintUnformatted(bundle->top) : NULL;
	int r = text ? replace_file(bundle->path, text) : -ENOMEM;

	return r < 0 ? error_set(error, r, "cannot rewrite %s: %m", bundle->path) : 0;
}
