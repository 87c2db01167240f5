/* SPDX-License-Identifier: MIT */
/* Collects the rules in sorted sets, so that two runs that reach the same give the same file. */
#include "learn.h"

#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cli/log.h"
#include "rule_text.h"

/* Trees of strings. */
static void *reached, *pinged, *looked_up;
static void *ruled_names; /* those that `reached` or `pinged` has a rule for */
static size_t rule_count, lookup_count;
static bool is_incomplete;

/* twalk passes no argument on. */
static FILE *walk_output;
static const char *walk_heading; /* goes before the next rule */

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

static bool has(void *const *set, const char *text)
{
	return tfind(text, set, compare);
}

/* Returns whether anything has changed. */
static bool add(void **set, const char *text, size_t *count)
{
	if (has(set, text))
		return false;

	char *copy = !count || *count < LEARN_RULES_MAX ? strdup(text) : NULL;

	if (copy && tsearch(copy, set, compare)) {
		if (count)
			++*count;
		return true; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
	}
	free(copy);
	if (is_incomplete)
		return false;
	log_warning("--learn is incomplete: it holds at most %d destinations", LEARN_RULES_MAX);
	is_incomplete = true;
	return true;
}

bool learn_add(const struct event *event)
{
	if (event->verdict == B4NS_VERDICT_DENIED)
		return false;

	const struct rule_text rule = rule_text_for(event);

	/* The address gets its rule from the event with its first name. */
	if (!*rule.text || (event->kind == EVENT_OTHER_NAME && !rule.name_length))
		return false;
	if (event->kind == EVENT_LOOKUP)
		return add(&looked_up, rule.text, &lookup_count) && ruled_names;

	void **set = event->protocol == IPPROTO_ICMP ? &pinged : &reached;

	if (!add(set, rule.text, &rule_count))
		return false;
	if (rule.name_length && has(set, rule.text))
		add(&ruled_names, event->name, NULL);
	return true;
}

/* The node's string when its turn has come, and otherwise NULL. */
static const char *in_order(const void *node, VISIT visit)
{
	return visit == postorder || visit == leaf ? *(const char *const *)node : NULL;
}

static FILE *after_heading(void)
{
	fputs(walk_heading, walk_output);
	walk_heading = "";
	return walk_output;
}

static void print_reached(const void *node, VISIT visit, int depth)
{
	const char *rule = in_order(node, visit);

	(void)depth;
	if (rule)
		fprintf(after_heading(), "allow %s\n", rule);
}

static void print_looked_up(const void *node, VISIT visit, int depth)
{
	const char *name = in_order(node, visit);

	(void)depth;
	if (name && !has(&ruled_names, name))
		fprintf(after_heading(), "allow %s:9/tcp\n", name);
}

static void print_pinged(const void *node, VISIT visit, int depth)
{
	const char *host = in_order(node, visit);

	(void)depth;
	if (host)
		fprintf(after_heading(), "deny %s/tcp\ndeny %s/udp\nallow %s\n", host, host, host);
}

/* Consumes fd. */
static int print_rules(int fd)
{
	FILE *file = fdopen(fd, "w");

	if (!file) {
		close_fd(&fd);
		return -errno;
	}
	fputs("# Written by --learn. Read it, and then enforce it with --config.\n", file);
	if (is_incomplete)
		fputs("# It is incomplete: the run had too many destinations.\n", file);
	if (!reached && !pinged)
		fputs("# The run reached nothing.\ndeny any\n", file);
	walk_output = file;
	walk_heading = "";
	twalk(reached, print_reached);
	/* Without a rule by name, every lookup passes. */
	walk_heading = "\n# Only looked up. A lookup needs some rule: 9 is the discard port.\n";
	if (ruled_names)
		twalk(looked_up, print_looked_up);
	walk_heading = "\n# Pinged. That needs a rule for every protocol, so keep these last.\n";
	twalk(pinged, print_pinged);

	bool failed = ferror(file);

	return fclose(file) != 0 || failed ? -errno : 0;
}

struct draft {
	char name[32];
};

static int create_draft(const struct learn_file *file, struct draft *draft)
{
	uint64_t token;

	if (getrandom(&token, sizeof(token), 0) < 0)
		return -errno;
	snprintf(draft->name, sizeof(draft->name), ".b4ns-%016" PRIx64, token);
	return or_errno(
		openat(file->fd, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
}

/* A rename follows no symbolic link, and a reader sees either file whole. */
static int replace(const struct learn_file *file)
{
	struct draft draft;
	struct stat old;
	int fd = create_draft(file, &draft);

	if (fd < 0)
		return fd;
	if (fstatat(file->fd, file->name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
		fchmod(fd, old.st_mode & 0666);

	int r = print_rules(fd);

	if (r == 0)
		r = or_errno(renameat(file->fd, draft.name, file->fd, file->name));
	if (r < 0)
		unlinkat(file->fd, draft.name, 0);
	return r;
}

void learn_write(struct learn_file *file)
{
	static bool has_failed;

	if (file->fd < 0)
		return;

	int r = file->name ? replace(file) : print_rules(take_fd(&file->fd));

	if (r < 0 && !has_failed)
		log_failure(r, "--learn: cannot write the file: %m");
	has_failed = r < 0;
}

int learn_open(struct learn_file *file, const struct output_path *output, struct b4ns_error *error)
{
	struct draft draft;

	*file = (struct learn_file){ .fd = -1 };
	if (output_is_stream(output)) {
		file->fd = output_open(output, error);
		return file->fd < 0 ? file->fd : 0;
	}
	file->fd = output_open_directory(output, &file->name, error);
	if (file->fd < 0)
		return file->fd;
	if (faccessat(file->fd, file->name, W_OK, 0) < 0 && errno != ENOENT)
		return output_error(output, -errno, error);

	cleanup_close int trial = create_draft(file, &draft);

	if (trial < 0)
		return output_error(output, trial, error);
	unlinkat(file->fd, draft.name, 0);
	return 0;
}
