/* SPDX-License-Identifier: MIT */
#include "settings.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cleanup.h"
#include "log.h"

struct setting {
	struct setting *next;
	const char *name;
	char value[];
};

static struct {
	struct setting *first, **end;
	bool have_file;
	/* Only if a flag needs it. A descriptor would keep its file system busy. */
	char *directory;
} settings = { .end = &settings.first };

static bool is_file(const char *name)
{
	return !strcmp(name, "config");
}

bool setting_is_relative(const char *name, const char *value)
{
	if (is_file(name))
		return *value != '/';
	for (const char *at = value; (at = strcasestr(at, "unix:")); at++) {
		const char *path = at + strlen("unix:");

		if ((at == value || strchr(",= \t", at[-1])) && path[strspn(path, " \t")] != '/')
			return true;
	}
	return false;
}

bool settings_have_file(void)
{
	return settings.have_file;
}

int settings_apply(struct b4ns_policy *policy, const char *name, const char *value,
		   struct b4ns_error *error)
{
	size_t size = strlen(value) + 1;
	int r = b4ns_policy_set(policy, name, value, error);

	if (r < 0)
		return r;
	if (!settings.directory && setting_is_relative(name, value) &&
	    !(settings.directory = getcwd(NULL, 0)))
		return describe_failure(error, -errno, "cannot name the working directory: %m");

	struct setting *setting = calloc(1, sizeof(*setting) + size);

	if (!setting)
		return describe_failure(error, -ENOMEM, "%m");
	setting->name = name;
	memcpy(setting->value, value, size);
	*settings.end = setting;
	settings.end = &setting->next;
	settings.have_file |= is_file(name);
	return 0;
}

static int replay(struct b4ns_policy *policy, struct b4ns_error *error)
{
	int r = 0;

	for (const struct setting *s = settings.first; s && r >= 0; s = s->next) {
		struct stat st;

		/* A pipe would now be empty, and so would lift every rule that it gave. */
		if (is_file(s->name) && stat(s->value, &st) == 0 && !S_ISREG(st.st_mode))
			return describe_failure(error, -EINVAL,
						"%s: only a regular file can be read again",
						s->value);
		r = b4ns_policy_set(policy, s->name, s->value, error);
	}
	return r;
}

static int replay_where_started(struct b4ns_policy *policy, struct b4ns_error *error)
{
	if (!settings.directory)
		return replay(policy, error);

	cleanup_close int here = open(".", O_PATH | O_CLOEXEC);

	if (here < 0 || chdir(settings.directory) < 0)
		return describe_failure(error, -errno, "cannot enter %s: %m", settings.directory);

	int r = replay(policy, error);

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

bool settings_reload(const struct b4ns_policy *running, settings_adopter *adopt, void *data)
{
	struct b4ns_error error = { "out of memory" };
	struct b4ns_policy *fresh = NULL;

	if (!settings.have_file)
		return true;

	int r = b4ns_policy_new(&fresh);

	if (r >= 0)
		r = replay_where_started(fresh, &error);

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
	log_notice("reloaded the rules%s",
		   same ? "" : "; changes to --publish and --udp apply to new containers only");
	return true;
}
