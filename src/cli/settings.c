/* SPDX-License-Identifier: MIT */
/*
 * Records the policy flags, and replays them into a new policy: for a reload, which reads
 * the files again, or for a restore, which uses the text that the last reload read.
 */
#include "settings.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/unix_path.h"
#include "log.h"
#include "settings_file.h"

/*
 * Each file's text is double-buffered in shared memory. A reload fills the slot that is not in
 * force, so one that fails, or a worker that dies during one, spoils nothing.
 */
#define SLOTS 2
#define NO_SLOT (-1)

struct setting {
	struct setting *next;
	const char *name; /* or NULL: the defaults end here */
	const char *text; /* or NULL: with SETTING_PARSED, what to parse */
	/* The rest, but for the value, is for a --config. */
	enum settings_file_need need;
	bool empty;	  /* the text in force is empty; used while no slot is in force */
	bool found_empty; /* the same, for the reload that is under way */
	struct settings_copy *copies[SLOTS]; /* after settings_share */
	char value[];
};

static struct {
	struct setting *first, **end;
	bool have_file;
	int *shared_slot; /* after settings_share: the slot of the last reload, or NO_SLOT */
	/* The initial working directory, if a flag needs it. A descriptor would block umount. */
	char *directory;
} settings = { .end = &settings.first };

static int slot_in_force(void)
{
	return settings.shared_slot ? *settings.shared_slot : NO_SLOT;
}

static bool is_file(const char *name)
{
	return name && strcmp(name, "config") == 0;
}

/* The start of the first relative PATH among the value's unix:PATH items, or NULL. */
static const char *relative_socket(const char *value)
{
	for (const char *at = value; (at = strcasestr(at, "unix:")); at++) {
		const char *path = at + strlen("unix:");
		bool starts_item = at == value || strchr(",= \t\n\v\f\r", at[-1]);

		if (starts_item && path[strspn(path, " \t")] != '/')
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

static bool is_optional_and_missing(const struct setting *file)
{
	struct stat st;

	return file->need == SETTINGS_FILE_OPTIONAL && lstat(file->value, &st) < 0 &&
	       (errno == ENOENT || errno == ENOTDIR);
}

static int apply_flag(struct b4ns_policy *policy, const struct setting *flag,
		      struct b4ns_error *error)
{
	if (flag->text)
		return b4ns_policy_parse(policy, flag->value, flag->text, strlen(flag->text),
					 error);
	if (flag->name)
		return b4ns_policy_set(policy, flag->name, flag->value, error);
	b4ns_policy_end_defaults(policy);
	return 0;
}

static int apply_first_time(struct b4ns_policy *policy, struct setting *setting,
			    struct b4ns_error *error)
{
	if (!is_file(setting->name))
		return apply_flag(policy, setting, error);
	setting->empty = true;
	if (is_optional_and_missing(setting))
		return 0;
	return settings_file_apply(policy, setting->value, &setting->empty, error);
}

/* NULL without memory. name is not copied. */
static struct setting *setting_new(const char *name, const char *value)
{
	size_t size = strlen(value) + 1;
	struct setting *setting = calloc(1, sizeof(*setting) + size);

	if (!setting)
		return NULL;
	setting->name = name;
	memcpy(setting->value, value, size);
	return setting;
}

static void record(struct setting *setting)
{
	*settings.end = setting;
	settings.end = &setting->next;
	settings.have_file |= is_file(setting->name);
}

static int apply_and_record(struct b4ns_policy *policy, const char *name, const char *value,
			    enum settings_file_need need, struct b4ns_error *error)
{
	cleanup_free struct setting *setting = setting_new(name, value);

	if (!setting)
		return error_set(error, -ENOMEM, "%m");
	setting->need = need;

	int r = apply_first_time(policy, setting, error);

	if (r < 0)
		return r;
	if (!settings.directory && setting_is_relative(name, value)) {
		settings.directory = getcwd(NULL, 0);
		if (!settings.directory)
			return error_set(error, -errno, "cannot name the working directory: %m");
	}
	record(take_pointer(setting));
	return 0;
}

static int adopt_directory(const char *directory, struct b4ns_error *error)
{
	if (!*directory)
		return error_set(error, -ENOENT, "cannot name the working directory");
	if (!settings.directory)
		settings.directory = strdup(directory);
	if (!settings.directory)
		return error_set(error, -ENOMEM, "%m");
	if (strcmp(settings.directory, directory) != 0)
		return error_set(error, -EINVAL,
				 "the policy has relative paths in two working directories: give "
				 "absolute ones");
	return 0;
}

static int apply_in_directory(struct b4ns_policy *policy, const struct setting *flag,
			      struct b4ns_error *error)
{
	if (chdir(settings.directory) < 0)
		return error_set(error, -errno, "cannot enter %s: %m", settings.directory);

	int r = apply_flag(policy, flag, error);

	return chdir("/") < 0 ? error_set(error, -errno, "cannot go back: %m") : r;
}

int settings_adopt(struct b4ns_policy *policy, const char *const fields[SETTING_FIELDS],
		   struct b4ns_error *error)
{
	const char *name = fields[SETTING_NAME], *value = fields[SETTING_VALUE];
	const char *text = fields[SETTING_TEXT];

	if (strcmp(name, SETTING_END_DEFAULTS) == 0)
		return settings_end_defaults(policy, error);

	struct setting *setting = setting_new(name, value);

	if (!setting)
		return error_set(error, -ENOMEM, "%m");
	record(setting);
	setting->empty = *text == '\0';
	setting->text = strcmp(name, SETTING_PARSED) == 0 ? text : NULL;

	bool is_relative = !setting->text && setting_is_relative(name, value);
	int r = is_relative ? adopt_directory(fields[SETTING_DIRECTORY], error) : 0;

	if (r < 0)
		return r;
	if (is_file(name))
		return b4ns_policy_parse(policy, value, text, strlen(text), error);
	if (is_relative)
		return apply_in_directory(policy, setting, error);
	return apply_flag(policy, setting, error);
}

int settings_apply(struct b4ns_policy *policy, const char *name, const char *value,
		   struct b4ns_error *error)
{
	return apply_and_record(policy, name, value, SETTINGS_FILE_REQUIRED, error);
}

int settings_new_policy(struct b4ns_policy **policy)
{
	int r = b4ns_policy_new(policy);

	return r < 0 ? r : b4ns_policy_set(*policy, "early-sockets", "true", NULL);
}

int settings_apply_defaults(struct b4ns_policy *policy, const char *path,
			    enum settings_file_need need, struct b4ns_error *error)
{
	cleanup_close int lease = -1;
	int r = settings_file_wait_for_writer(path, &lease, error);

	if (r < 0)
		return r;
	return apply_and_record(policy, "config", path, need, error);
}

int settings_end_defaults(struct b4ns_policy *policy, struct b4ns_error *error)
{
	return apply_and_record(policy, NULL, "", SETTINGS_FILE_REQUIRED, error);
}

int settings_check(const struct b4ns_policy *policy, struct b4ns_error *error)
{
	struct b4ns_port port;

	if ((b4ns_policy_traps(policy) & B4NS_TRAP_UDP) ||
	    b4ns_policy_interface(policy) != B4NS_INTERFACE_OFF)
		return 0;
	for (size_t i = 0; b4ns_policy_port(policy, i, &port) > 0; i++)
		if (port.protocol == IPPROTO_UDP)
			return error_set(
				error, -EINVAL,
				"cannot publish %u/udp with --interface=false, since "
				"it is relayed through the interface: leave that out, or add --udp",
				port.host.port);
	return 0;
}

int settings_share(void)
{
	if (!settings.have_file)
		return 0;
	for (struct setting *s = settings.first; s; s = s->next) {
		if (!is_file(s->name))
			continue;
		for (int slot = 0; slot < SLOTS; slot++) {
			s->copies[slot] = settings_copy_new();
			if (!s->copies[slot])
				return -errno;
		}
	}

	int *slot = mmap(NULL, sizeof(*slot), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			 -1, 0);

	if (slot == MAP_FAILED)
		return -errno;
	*slot = NO_SLOT;
	settings.shared_slot = slot;
	return 0;
}

/*
 * A pipe would now be empty, and /dev/fd/N would be another file: either could lift
 * every rule that it gave. Any other failure is left for the read to report.
 */
static bool can_be_read_again(const char *path)
{
	cleanup_close int file = path_open(path, RESOLVE_NO_MAGICLINKS);
	struct stat st;

	if (file < 0)
		return file != -ELOOP;
	return fstat(file, &st) == 0 && S_ISREG(st.st_mode);
}

static bool was_empty(const struct setting *file)
{
	int slot = slot_in_force();

	return slot == NO_SLOT ? file->empty : file->copies[slot]->length == 0;
}

static int apply_copy(struct b4ns_policy *policy, const struct setting *file,
		      const struct settings_copy *copy, struct b4ns_error *error)
{
	return b4ns_policy_parse(policy, file->value, copy->text, copy->length, error);
}

/* The checks and the parser see one copy, whatever happens to the file meanwhile. */
static int reread(struct b4ns_policy *policy, struct setting *file, int slot,
		  struct b4ns_error *error)
{
	__attribute__((cleanup(settings_copy_free))) struct settings_copy *scratch =
		slot == NO_SLOT ? settings_copy_new() : NULL;
	struct settings_copy *copy = slot == NO_SLOT ? scratch : file->copies[slot];

	if (!copy)
		return error_set(error, -errno, "cannot copy %s: %m", file->value);
	if (!can_be_read_again(file->value))
		return error_set(error, -EINVAL,
				 "%s: only a regular file can be read again, and by its own name",
				 file->value);

	bool missing = is_optional_and_missing(file);
	int r = settings_file_copy(missing ? "/dev/null" : file->value, copy, error);

	if (r < 0)
		return r;
	file->found_empty = copy->length == 0;
	if (file->found_empty && !was_empty(file))
		return error_set(error, -ENODATA,
				 "%s %s, as while an editor saves it: to drop its rules, "
				 "leave only a comment in it",
				 file->value, missing ? "has gone" : "is empty");
	return apply_copy(policy, file, copy, error);
}

/* The flag's directory has gone, so its relative paths are put where no socket can be. */
static int apply_without_directory(struct b4ns_policy *policy, const struct setting *flag,
				   struct b4ns_error *error)
{
	if (flag->text || !relative_socket(flag->value))
		return apply_flag(policy, flag, error);

	cleanup_free char *value = strdup(flag->value);

	for (const char *path; value && (path = relative_socket(value));) {
		cleanup_free char *old = value;

		if (asprintf(&value, "%.*s/dev/null/%s", (int)(path - old), old, path) < 0)
			value = NULL;
	}
	if (!value)
		return error_set(error, -ENOMEM, "%m");
	return b4ns_policy_set(policy, flag->name, value, error);
}

enum replay_mode {
	REPLAY_RELOAD,			  /* read each file, into the slot if there is one */
	REPLAY_RESTORE,			  /* take each file's text from the slot */
	REPLAY_RESTORE_WITHOUT_DIRECTORY, /* the same, and the working directory has gone */
};

static int replay_one(struct b4ns_policy *policy, struct setting *setting, enum replay_mode mode,
		      int slot, struct b4ns_error *error)
{
	if (is_file(setting->name)) {
		if (mode == REPLAY_RELOAD)
			return reread(policy, setting, slot, error);
		return apply_copy(policy, setting, setting->copies[slot], error);
	}
	if (mode == REPLAY_RESTORE_WITHOUT_DIRECTORY)
		return apply_without_directory(policy, setting, error);
	return apply_flag(policy, setting, error);
}

static int replay_all(struct b4ns_policy *policy, enum replay_mode mode, int slot,
		      struct b4ns_error *error)
{
	for (struct setting *s = settings.first; s; s = s->next) {
		int r = replay_one(policy, s, mode, slot, error);

		if (r < 0)
			return r;
	}
	return 0;
}

/* Returns a descriptor of the directory that it leaves. */
static int enter_initial_directory(void)
{
	cleanup_close int here = open(".", O_PATH | O_CLOEXEC);

	if (here < 0)
		return -errno;

	/* getcwd's path had no symbolic link, so a container may have made any that it has now. */
	cleanup_close int there = path_open(settings.directory, RESOLVE_NO_SYMLINKS);

	if (there < 0)
		return there;
	if (fchdir(there) < 0)
		return -errno;
	return take_fd(&here);
}

/* Relative paths keep the meaning that they had when the flags were given. */
static int replay(struct b4ns_policy *policy, enum replay_mode mode, int slot,
		  struct b4ns_error *error)
{
	if (!settings.directory)
		return replay_all(policy, mode, slot, error);

	cleanup_close int back = enter_initial_directory();

	/* A restore reads no file, so it can do without the directory. */
	if (back < 0 && mode == REPLAY_RESTORE)
		return replay_all(policy, REPLAY_RESTORE_WITHOUT_DIRECTORY, slot, error);
	if (back < 0)
		return error_set(error, back, "cannot enter %s: %m", settings.directory);

	int r = replay_all(policy, mode, slot, error);

	if (fchdir(back) < 0)
		return error_set(error, -errno, "cannot go back: %m");
	return r;
}

static void free_policy(struct b4ns_policy **policy)
{
	b4ns_policy_free(*policy);
}

#define cleanup_policy __attribute__((cleanup(free_policy)))

int settings_restore(settings_adopter *adopt, void *data, struct b4ns_error *error)
{
	cleanup_policy struct b4ns_policy *fresh = NULL;

	if (slot_in_force() == NO_SLOT)
		return 0;
	if (settings_new_policy(&fresh) < 0)
		return error_set(error, -ENOMEM, "%m");

	int r = replay(fresh, REPLAY_RESTORE, slot_in_force(), error);

	if (r < 0)
		return r;
	r = adopt(data, fresh, error);
	if (r < 0)
		return r;
	fresh = NULL;
	return 0;
}

static bool same_port(const struct b4ns_port *a, const struct b4ns_port *b)
{
	return a->protocol == b->protocol && a->port == b->port && a->host.port == b->host.port &&
	       memcmp(a->host.ip, b->host.ip, sizeof(a->host.ip)) == 0 &&
	       strcmp(a->path ?: "", b->path ?: "") == 0;
}

/* Whether they agree in --publish and --udp, which cannot change for a running container. */
static bool same_sockets(const struct b4ns_policy *old, const struct b4ns_policy *fresh)
{
	struct b4ns_port a, b;
	size_t i;

	if ((b4ns_policy_traps(old) ^ b4ns_policy_traps(fresh)) & B4NS_TRAP_UDP)
		return false;
	for (i = 0; b4ns_policy_port(old, i, &a) > 0; i++)
		if (b4ns_policy_port(fresh, i, &b) <= 0 || !same_port(&a, &b))
			return false;
	return b4ns_policy_port(fresh, i, &b) <= 0;
}

/* Returns 1 if the new policy differs in what only new containers get, and otherwise 0. */
static int reload(const struct b4ns_policy *running, settings_adopter *adopt, void *data,
		  struct b4ns_error *error)
{
	cleanup_policy struct b4ns_policy *fresh = NULL;
	int slot = settings.shared_slot ? (slot_in_force() + 1) % SLOTS : NO_SLOT;

	if (settings_new_policy(&fresh) < 0)
		return error_set(error, -ENOMEM, "out of memory");

	int r = replay(fresh, REPLAY_RELOAD, slot, error);

	if (r < 0)
		return r;
	r = settings_check(fresh, error);
	if (r < 0)
		return r;

	/* Before adopt, which may free `running`. */
	bool sockets_differ = !same_sockets(running, fresh);

	r = adopt(data, fresh, error);
	if (r < 0)
		return r;
	fresh = NULL;
	if (settings.shared_slot)
		*settings.shared_slot = slot;
	for (struct setting *s = settings.first; s; s = s->next)
		s->empty = s->found_empty;
	return sockets_differ;
}

bool settings_reload(const struct b4ns_policy *running, settings_adopter *adopt, void *data)
{
	struct b4ns_error error = { .message = "out of memory" };

	if (!settings.have_file)
		return true;

	int r = reload(running, adopt, data, &error);

	log_renew_rate();
	if (r < 0) {
		log_error("kept the old rules: %s", error.message);
		return false;
	}
	log_notice("reloaded the rules%s",
		   r > 0 ? "; changes to --publish and --udp apply to new containers only" : "");
	return true;
}
