/* SPDX-License-Identifier: MIT */
#include "settings.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "log.h"
#include "settings_file.h"

/* A reload fills the copies that are not in force, so a failure or a death spoils nothing. */
#define COPIES 2
#define NO_COPY (-1)

struct setting {
	struct setting *next;
	const char *name; /* or NULL: the defaults end here */
	bool optional;	  /* a file that need not exist */
	bool empty;	  /* a file that is in force had no text; a copy in force overrides this */
	bool found_empty; /* the same, for the reload that is under way */
	struct settings_copy *copies[COPIES]; /* of a file, once they are shared */
	char value[];
};

static struct {
	struct setting *first, **end;
	bool have_file;
	int *in_force; /* shared: the copies of the last reload, or NO_COPY */
	/* Only if a flag needs it. A descriptor would keep its file system busy. */
	char *directory;
} settings = { .end = &settings.first };

static bool is_file(const char *name)
{
	return name && !strcmp(name, "config");
}

/* Where the first socket path that is relative begins, or NULL. */
static const char *relative_socket(const char *value)
{
	for (const char *at = value; (at = strcasestr(at, "unix:")); at++) {
		const char *path = at + strlen("unix:");

		if ((at == value || strchr(",= \t\n\v\f\r", at[-1])) &&
		    path[strspn(path, " \t")] != '/')
			return path;
	}
	return NULL;
}

bool setting_is_relative(const char *name, const char *value)
{
	return is_file(name) ? *value != '/' : relative_socket(value) != NULL;
}

bool settings_have_file(void)
{
	return settings.have_file;
}

static bool is_missing(const struct setting *file)
{
	struct stat st;

	return file->optional && lstat(file->value, &st) < 0 &&
	       (errno == ENOENT || errno == ENOTDIR);
}

static int apply_flag(struct b4ns_policy *policy, const struct setting *flag,
		      struct b4ns_error *error)
{
	if (flag->name)
		return b4ns_policy_set(policy, flag->name, flag->value, error);
	b4ns_policy_end_defaults(policy);
	return 0;
}

static int apply_first(struct b4ns_policy *policy, struct setting *setting,
		       struct b4ns_error *error)
{
	if (!is_file(setting->name))
		return apply_flag(policy, setting, error);
	setting->empty = true;
	if (is_missing(setting))
		return 0;
	return settings_file_apply(policy, setting->value, &setting->empty, error);
}

static int add(struct b4ns_policy *policy, const char *name, const char *value, bool optional,
	       struct b4ns_error *error)
{
	size_t size = strlen(value) + 1;
	cleanup_free struct setting *setting = calloc(1, sizeof(*setting) + size);

	if (!setting)
		return describe_failure(error, -ENOMEM, "%m");
	setting->name = name;
	setting->optional = optional;
	memcpy(setting->value, value, size);

	int r = apply_first(policy, setting, error);

	if (r < 0)
		return r;
	if (!settings.directory && setting_is_relative(name, value) &&
	    !(settings.directory = getcwd(NULL, 0)))
		return describe_failure(error, -errno, "cannot name the working directory: %m");
	*settings.end = take_pointer(setting);
	settings.end = &(*settings.end)->next;
	settings.have_file |= is_file(name);
	return 0;
}

int settings_apply(struct b4ns_policy *policy, const char *name, const char *value,
		   struct b4ns_error *error)
{
	return add(policy, name, value, false, error);
}

int settings_apply_defaults(struct b4ns_policy *policy, const char *path,
			    enum settings_file_need need, struct b4ns_error *error)
{
	cleanup_close int lease = -1;

	return settings_file_await(path, &lease, error)
		       ?: add(policy, "config", path, need == SETTINGS_FILE_OPTIONAL, error);
}

int settings_end_defaults(struct b4ns_policy *policy, struct b4ns_error *error)
{
	return add(policy, NULL, "", false, error);
}

int settings_check(const struct b4ns_policy *policy, struct b4ns_error *error)
{
	struct b4ns_port port;

	if (b4ns_policy_traps(policy) & B4NS_TRAP_UDP)
		return 0;
	for (size_t i = 0; b4ns_policy_port(policy, i, &port) > 0; i++)
		if (port.protocol == IPPROTO_UDP)
			return describe_failure(error, -EINVAL,
						"cannot publish %u/udp without --udp: a UDP socket "
						"of the host can reach the host's loopback",
						port.host.port);
	return 0;
}

int settings_share(void)
{
	if (!settings.have_file)
		return 0;
	for (struct setting *s = settings.first; s; s = s->next)
		for (int i = 0; is_file(s->name) && i < COPIES; i++)
			if (!(s->copies[i] = settings_copy_new()))
				return -errno;
	settings.in_force = mmap(NULL, sizeof(*settings.in_force), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (settings.in_force == MAP_FAILED)
		return -errno;
	*settings.in_force = NO_COPY;
	return 0;
}

static int open_path(const char *path, uint64_t resolve)
{
	const struct open_how how = { O_PATH | O_CLOEXEC, .resolve = resolve };

	return or_errno(syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how)));
}

/*
 * A pipe would now be empty, and /dev/fd/N would be another file: either could lift
 * every rule that it gave. Reading reports any other failure.
 */
static bool can_be_read_again(const char *path)
{
	cleanup_close int file = open_path(path, RESOLVE_NO_MAGICLINKS);
	struct stat st;

	return file < 0 ? file != -ELOOP : fstat(file, &st) == 0 && S_ISREG(st.st_mode);
}

static bool is_restore(int copy)
{
	return copy != NO_COPY && copy == *settings.in_force;
}

static bool was_empty(const struct setting *file)
{
	if (!settings.in_force || *settings.in_force == NO_COPY)
		return file->empty;
	return file->copies[*settings.in_force]->length == 0;
}

static int apply_copy(struct b4ns_policy *policy, const struct setting *file,
		      const struct settings_copy *copy, struct b4ns_error *error)
{
	return b4ns_policy_parse(policy, file->value, copy->text, copy->length, error);
}

/* What is judged and what is parsed are one copy, whatever happens to the file meanwhile. */
static int reread(struct b4ns_policy *policy, struct setting *file, int which,
		  struct b4ns_error *error)
{
	__attribute__((cleanup(settings_copy_free))) struct settings_copy *scratch =
		which == NO_COPY ? settings_copy_new() : NULL;
	struct settings_copy *copy = which == NO_COPY ? scratch : file->copies[which];

	if (!copy)
		return describe_failure(error, -errno, "cannot copy %s: %m", file->value);
	if (!can_be_read_again(file->value))
		return describe_failure(
			error, -EINVAL,
			"%s: only a regular file can be read again, and by its own name",
			file->value);

	bool missing = is_missing(file);
	int r = settings_file_copy(missing ? "/dev/null" : file->value, copy, error);

	if (r < 0)
		return r;
	file->found_empty = copy->length == 0;
	if (file->found_empty && !was_empty(file))
		return describe_failure(error, -ENODATA,
					"%s %s, as while an editor saves it: to drop its rules, "
					"leave only a comment in it",
					file->value, missing ? "has gone" : "is empty");
	return apply_copy(policy, file, copy, error);
}

static int replay(struct b4ns_policy *policy, int copy, struct b4ns_error *error)
{
	int r = 0;

	for (struct setting *s = settings.first; s && r >= 0; s = s->next) {
		if (!is_file(s->name))
			r = apply_flag(policy, s, error);
		else if (is_restore(copy))
			r = apply_copy(policy, s, s->copies[copy], error);
		else
			r = reread(policy, s, copy, error);
	}
	return r;
}

/* Applies a flag whose directory has gone, so that its relative paths lead to no socket. */
static int apply_stranded(struct b4ns_policy *policy, const struct setting *flag,
			  struct b4ns_error *error)
{
	if (!relative_socket(flag->value))
		return apply_flag(policy, flag, error);

	cleanup_free char *value = strdup(flag->value);

	for (const char *path; value && (path = relative_socket(value));) {
		cleanup_free char *old = value;

		if (asprintf(&value, "%.*s/dev/null/%s", (int)(path - old), old, path) < 0)
			value = NULL;
	}
	return value ? b4ns_policy_set(policy, flag->name, value, error)
		     : describe_failure(error, -ENOMEM, "%m");
}

/* A restore reads no file but the copies, so it can do without the directory. */
static int restore_stranded(struct b4ns_policy *policy, int copy, struct b4ns_error *error)
{
	int r = 0;

	for (const struct setting *s = settings.first; s && r >= 0; s = s->next)
		r = is_file(s->name) ? apply_copy(policy, s, s->copies[copy], error)
				     : apply_stranded(policy, s, error);
	return r;
}

static int replay_where_started(struct b4ns_policy *policy, int copy, struct b4ns_error *error)
{
	if (!settings.directory)
		return replay(policy, copy, error);

	cleanup_close int here = open(".", O_PATH | O_CLOEXEC);
	/* Its name had no link, so one that is there now may be a container's. */
	cleanup_close int there =
		here < 0 ? -errno : open_path(settings.directory, RESOLVE_NO_SYMLINKS);
	int r = there < 0 ? there : or_errno(fchdir(there));

	if (r < 0 && is_restore(copy))
		return restore_stranded(policy, copy, error);
	if (r < 0)
		return describe_failure(error, r, "cannot enter %s: %m", settings.directory);
	r = replay(policy, copy, error);
	return fchdir(here) < 0 ? describe_failure(error, -errno, "cannot go back: %m") : r;
}

static bool same_port(const struct b4ns_port *a, const struct b4ns_port *b)
{
	return a->protocol == b->protocol && a->port == b->port && a->host.port == b->host.port &&
	       !memcmp(a->host.ip, b->host.ip, sizeof(a->host.ip)) &&
	       !strcmp(a->path ?: "", b->path ?: "");
}

/* Whether they agree in what a running container cannot change. */
static bool same_sockets(const struct b4ns_policy *old, const struct b4ns_policy *fresh)
{
	struct b4ns_port a, b;
	size_t i = 0;

	for (; b4ns_policy_port(old, i, &a) > 0; i++)
		if (b4ns_policy_port(fresh, i, &b) <= 0 || !same_port(&a, &b))
			return false;
	return b4ns_policy_port(fresh, i, &b) <= 0 &&
	       !((b4ns_policy_traps(old) ^ b4ns_policy_traps(fresh)) & B4NS_TRAP_UDP);
}

int settings_restore(settings_adopter *adopt, void *data, struct b4ns_error *error)
{
	struct b4ns_policy *fresh = NULL;

	if (!settings.in_force || *settings.in_force == NO_COPY)
		return 0;
	if (b4ns_policy_new(&fresh) < 0)
		return describe_failure(error, -ENOMEM, "%m");

	int r = replay_where_started(fresh, *settings.in_force, error) ?: adopt(data, fresh, error);

	if (r < 0)
		b4ns_policy_free(fresh);
	return r;
}

bool settings_reload(const struct b4ns_policy *running, settings_adopter *adopt, void *data)
{
	struct b4ns_error error = { "out of memory" };
	struct b4ns_policy *fresh = NULL;

	if (!settings.have_file)
		return true;

	int copy = settings.in_force ? (*settings.in_force + 1) % COPIES : NO_COPY;
	int r = b4ns_policy_new(&fresh);

	if (r >= 0)
		r = replay_where_started(fresh, copy, &error) ?: settings_check(fresh, &error);

	/* Before adopt, which may free `running`. */
	bool same = r < 0 || same_sockets(running, fresh);

	if (r >= 0)
		r = adopt(data, fresh, &error);
	log_renew_rate();
	if (r < 0) {
		b4ns_policy_free(fresh);
		log_error("kept the old rules: %s", error.message);
		return false;
	}
	if (settings.in_force)
		*settings.in_force = copy;
	for (struct setting *s = settings.first; s; s = s->next)
		s->empty = s->found_empty;
	log_notice("reloaded the rules%s",
		   same ? "" : "; changes to --publish and --udp apply to new containers only");
	return true;
}
