/* SPDX-License-Identifier: MIT */
/*
 * Reads flags with getopt_long, whose options are built from the tables. A flag
 * with a target is stored at once. Policy flags are collected and applied
 * afterwards, because other flags say which file of defaults precedes them.
 */
#include "flags.h"

#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/policy_flags.h"
#include "base/same_file.h"
#include "log.h"
#include "settings.h"

#define HELP_COLUMN 28
#define TABLE_COUNT 5

bool flag_dns = true;
const char *flag_events, *flag_learn;
static bool flag_verbose, flag_debug, flag_help, flag_version;

#define POLICY_FLAG_ROW(id, name_, letter_, value_name_, help_)                                    \
	{ .name = (name_),                                                                         \
	  .letter = (letter_),                                                                     \
	  .kind = (value_name_) == NULL ? FLAG_BOOL : FLAG_TEXT,                                   \
	  .value_name = (value_name_),                                                             \
	  .help = (help_) },

/* Each of these goes to b4ns_policy_set under its name, and needs no target. */
/* clang-format off */
static const struct flag policy_flags[] = {
	POLICY_FLAGS(POLICY_FLAG_ROW)
	{ .name = "config",
	  .kind = FLAG_TEXT,
	  .value_name = "FILE",
	  .help = "read these flags from FILE, one on each line" },
	{ 0 },
};
/* clang-format on */

/* A runtime puts these before the flags that a container was given. */
static const struct flag metadata_flags[] = {
	{ .name = "defaults", .kind = FLAG_TEXT, .value_name = "FILE" },
	{ 0 },
};

/* How a container is served, beside its policy. */
static const struct flag worker_flags[] = {
	{ .name = "dns",
	  .kind = FLAG_BOOL,
	  .target = &flag_dns,
	  .help = "relay DNS to the host's name servers (default: true)" },
	{ .name = "verbose",
	  .letter = 'v',
	  .kind = FLAG_BOOL,
	  .target = &flag_verbose,
	  .help = "log each decision, and its rule" },
	{ 0 },
};

const struct flag recording_flags[] = {
	{ .name = "events",
	  .kind = FLAG_TEXT,
	  .target = &flag_events,
	  .value_name = "FILE",
	  .help = "append each decision to FILE, as a line of JSON" },
	{ .name = "learn",
	  .kind = FLAG_TEXT,
	  .target = &flag_learn,
	  .value_name = "FILE",
	  .help = "write a --config FILE that allows what is reached" },
	{ 0 },
};

static const struct flag general_flags[] = {
	{ .name = "debug",
	  .kind = FLAG_BOOL,
	  .target = &flag_debug,
	  .help = "log what is done with each call" },
	{ .name = "help",
	  .letter = 'h',
	  .kind = FLAG_BOOL,
	  .target = &flag_help,
	  .help = "show this help" },
	{ .name = "version",
	  .kind = FLAG_BOOL,
	  .target = &flag_version,
	  .help = "show the version" },
	{ 0 },
};

/* The flags that one command line may have. */
struct syntax {
	const struct flag *tables[TABLE_COUNT]; /* any may be NULL */
	struct option *long_options;		/* one for each flag, in the tables' order */
	char *short_options;
};

/* What is left of a command line once the flags with a target are stored. */
struct command_line {
	struct policy_argument {
		const char *name, *value;
	} * arguments; /* the policy flags and --defaults, in order */
	size_t count;
	char **operands;
};

static void syntax_clear(struct syntax *syntax)
{
	free(syntax->long_options);
	free(syntax->short_options);
}

static void command_line_clear(struct command_line *line)
{
	free(line->arguments);
}

#define cleanup_syntax __attribute__((cleanup(syntax_clear)))
#define cleanup_command_line __attribute__((cleanup(command_line_clear)))

/* Counts through all the tables. Returns NULL past the last flag. */
static const struct flag *flag_at(const struct syntax *syntax, size_t index, bool *is_policy)
{
	for (size_t i = 0; i < TABLE_COUNT; i++) {
		const struct flag *table = syntax->tables[i];

		*is_policy = table == policy_flags || table == metadata_flags;
		for (const struct flag *flag = table; flag && flag->name; flag++)
			if (index-- == 0)
				return flag;
	}
	return NULL;
}

static int build_options(struct syntax *syntax)
{
	size_t count = 0;
	bool is_policy;

	while (flag_at(syntax, count, &is_policy))
		count++;
	syntax->long_options = calloc(count + 1, sizeof(*syntax->long_options));
	syntax->short_options = calloc(1, sizeof("+:") + count * strlen("x::"));
	if (!syntax->long_options || !syntax->short_options)
		return -ENOMEM;

	/* With "+:", getopt_long stops at the first operand and prints no messages. */
	char *end = stpcpy(syntax->short_options, "+:");

	for (size_t i = 0; i < count; i++) {
		const struct flag *flag = flag_at(syntax, i, &is_policy);
		bool needs_value = flag->kind == FLAG_TEXT || flag->kind == FLAG_FD;

		syntax->long_options[i] = (struct option){
			.name = flag->name,
			.has_arg = needs_value ? required_argument : optional_argument,
			.val = flag->letter ? flag->letter : UCHAR_MAX + 1 + (int)i,
		};
		if (flag->letter)
			end += sprintf(end, "%c%s", flag->letter, needs_value ? ":" : "::");
	}
	return 0;
}

/* The flag for which getopt_long returns `code`, or NULL. */
static const struct flag *flag_for_code(const struct syntax *syntax, int code, bool *is_policy)
{
	for (size_t i = 0; syntax->long_options[i].name; i++)
		if (syntax->long_options[i].val == code)
			return flag_at(syntax, i, is_policy);
	return NULL;
}

/* getopt_long takes any unique prefix, which a new flag would break. We take none. */
static bool is_abbreviation(const char *word, const struct flag *flag)
{
	return word[1] == '-' && strcspn(word + 2, "=") != strlen(flag->name);
}

static int parse_open_fd(const char *value)
{
	char *end;
	long fd = strtol(value, &end, 10);

	if (*end || fd < -1 || fd > INT_MAX || (fd >= 0 && fcntl((int)fd, F_GETFD) < 0))
		return -EBADF;
	return (int)fd;
}

/* Checks the value, which is NULL if none was given, and stores it if the flag has a target. */
static int store(const struct flag *flag, const char *value, struct b4ns_error *error)
{
	if (flag->kind == FLAG_BOOL) {
		bool on = true;

		if (value && flag_parse_bool(value, &on) < 0)
			return error_set(error, -EINVAL, "--%s takes true or false, not '%s'",
					 flag->name, value);
		if (flag->target)
			*(bool *)flag->target = on;
		return 0;
	}
	if (flag->kind == FLAG_OPTIONAL && !value)
		value = "";
	else if (!value || !*value)
		return error_set(error, -EINVAL, "--%s needs a value: %s", flag->name,
				 flag->value_name);

	if (flag->kind == FLAG_FD) {
		int fd = parse_open_fd(value);

		if (fd == -EBADF)
			return error_set(error, fd,
					 "--%s: '%s' is not the number of an open descriptor",
					 flag->name, value);
		*(int *)flag->target = fd;
	} else if (flag->target) {
		*(const char **)flag->target = value;
	}
	return 0;
}

/* Handles what getopt_long has returned for `word`. */
static int take_flag(const struct syntax *syntax, int code, const char *word,
		     struct command_line *line, struct b4ns_error *error)
{
	bool lacks_value = code == ':';
	bool is_policy;
	const struct flag *flag = flag_for_code(syntax, lacks_value ? optopt : code, &is_policy);
	const char *value = lacks_value ? NULL : optarg;

	if (!flag || is_abbreviation(word, flag))
		return error_set(error, -EINVAL, "unknown flag '%s'", word);
	/* In -p=VALUE, getopt_long takes the = for part of the value. */
	if (value && word[1] != '-' && word[2] == '=')
		value++;

	int r = store(flag, value, error);

	if (r < 0)
		return r;
	if (is_policy)
		line->arguments[line->count++] =
			(struct policy_argument){ .name = flag->name, .value = value ?: "true" };
	return 0;
}

/* Skips argv[0], and stops at the first operand or after "--". */
static int read_flags(struct syntax *syntax, char **argv, struct command_line *line,
		      struct b4ns_error *error)
{
	int argc = 0;

	while (argv[argc])
		argc++;
	line->operands = argv + argc;
	line->arguments = calloc(argc + 1, sizeof(*line->arguments));
	if (!line->arguments || build_options(syntax) < 0)
		return error_set(error, -ENOMEM, "%m");

	optind = 0; /* makes getopt_long forget an earlier command line */
	/* Every short flag can take a value, so no word holds two flags. */
	for (int at = 1; at < argc; at = optind) {
		int code =
			getopt_long(argc, argv, syntax->short_options, syntax->long_options, NULL);

		if (code == -1) {
			line->operands = argv + optind;
			break;
		}

		int r = take_flag(syntax, code, argv[at], line, error);

		if (r < 0)
			return r;
	}
	return 0;
}

static void print_flag(const struct flag *flag)
{
	int column = flag->letter ? printf("  -%c, --%s", flag->letter, flag->name)
				  : printf("      --%s", flag->name);

	if (flag->value_name)
		column += printf(flag->kind == FLAG_OPTIONAL ? "[=%s]" : " %s", flag->value_name);
	if (column > HELP_COLUMN - 2) {
		putchar('\n');
		column = 0;
	}
	for (const char *line = flag->help; *line; column = 0) {
		int length = (int)strcspn(line, "\n");

		printf("%*s%.*s\n", HELP_COLUMN - column, "", length, line);
		line += length;
		if (*line == '\n')
			line++;
	}
}

static void print_flags(const struct flag *table)
{
	for (const struct flag *flag = table; flag && flag->name; flag++)
		print_flag(flag);
}

static void print_help(const struct program *program, const struct syntax *syntax)
{
	printf("Usage: %s %s", program->name, program->usage);
	if (syntax->tables[0] == policy_flags) {
		printf("\nPolicy (lists take commas, and repeats accumulate):\n");
		print_flags(policy_flags);
	}
	printf("\nFlags:\n");
	for (size_t i = 1; i < TABLE_COUNT; i++)
		print_flags(syntax->tables[i]);
	printf("\nExamples:\n%s\nSee %s(1).\n", program->examples, program->name);
}

void flags_usage_error(const struct program *program, const char *format, ...)
{
	struct b4ns_error error;
	va_list args;

	va_start(args, format);
	vsnprintf(error.message, sizeof(error.message), format, args);
	va_end(args);
	if (!program->report_usage || !program->report_usage(&error))
		log_error("%s (see %s --help)", error.message, program->name);
	exit(EXIT_USAGE);
}

static void set_log_level(void)
{
	if (flag_debug)
		log_set_max_priority(LOG_DEBUG);
	else if (flag_verbose)
		log_set_max_priority(LOG_INFO);
	else
		log_set_max_priority(LOG_NOTICE);
}

static bool names_config(const struct command_line *line, const char *path)
{
	for (size_t i = 0; i < line->count; i++)
		if (strcmp(line->arguments[i].name, "config") == 0 &&
		    same_file(line->arguments[i].value, path))
			return true;
	return false;
}

/* The library's message about a value starts with the setting's name. Show it as it was typed. */
static int apply_argument(const struct policy_argument *argument, struct b4ns_policy *policy,
			  struct b4ns_error *error)
{
	struct b4ns_error cause;
	int r = settings_apply(policy, argument->name, argument->value, &cause);

	if (r >= 0)
		return r;

	/* One about a file starts with its path. */
	bool names_flag = r == -EINVAL && strcmp(argument->name, "config") != 0;

	return error_set(error, r, "%s%s", names_flag ? "--" : "", cause.message);
}

static int apply_command_line(const struct program *program, const struct command_line *line,
			      struct b4ns_policy *policy, struct b4ns_error *error)
{
	cleanup_free char *defaults = program->default_config ? program->default_config() : NULL;

	/* If a --config names the default file, it is read only there, so that the order holds. */
	if (defaults && !names_config(line, defaults)) {
		int r = settings_apply_defaults(policy, defaults, SETTINGS_FILE_OPTIONAL, error);

		if (r < 0)
			return r;
	}
	for (size_t i = 0; i < line->count; i++) {
		int r = apply_argument(&line->arguments[i], policy, error);

		if (r < 0)
			return r;
	}
	return 0;
}

char **flags_parse(const struct program *program, char **argv, struct b4ns_policy *policy)
{
	cleanup_syntax struct syntax syntax = {
		.tables = { policy ? policy_flags : NULL, program->flags, program->more_flags,
			    program->serves ? worker_flags : NULL, general_flags },
	};
	cleanup_command_line struct command_line line = { 0 };
	struct b4ns_error error;

	log_set_program(program->name);
	if (program->is_helper)
		prctl(PR_SET_NAME, program->name, 0, 0, 0);
	if (read_flags(&syntax, argv, &line, &error) < 0)
		flags_usage_error(program, "%s", error.message);
	if (flag_help) {
		print_help(program, &syntax);
		exit(EXIT_SUCCESS);
	}
	if (flag_version) {
		printf("%s version %s\n", program->name, b4ns_version());
		exit(EXIT_SUCCESS);
	}
	if (apply_command_line(program, &line, policy, &error) < 0)
		flags_usage_error(program, "%s", error.message);
	set_log_level();
	return line.operands;
}

void flags_check_policy(const struct program *program, const struct b4ns_policy *policy)
{
	struct b4ns_error error;

	if (settings_check(policy, &error) < 0)
		flags_usage_error(program, "%s", error.message);
}

static bool is_defaults(const struct policy_argument *argument)
{
	return strcmp(argument->name, "defaults") == 0;
}

static int apply_metadata_argument(const struct command_line *line, size_t index,
				   struct b4ns_policy *policy, struct b4ns_error *error)
{
	const struct policy_argument *argument = &line->arguments[index];
	bool defaults = is_defaults(argument);

	if (defaults && index > 0 && !is_defaults(&line->arguments[index - 1]))
		return error_set(error, -EINVAL,
				 "--defaults must come before the container's policy flags");
	/* Whoever wrote the metadata does not know the worker's working directory. */
	if (setting_is_relative(defaults ? "config" : argument->name, argument->value))
		return error_set(error, -EINVAL, "--%s '%.200s': give an absolute path",
				 argument->name, argument->value);
	if (!defaults)
		return apply_argument(argument, policy, error);

	int r = settings_apply_defaults(policy, argument->value, SETTINGS_FILE_REQUIRED, error);

	if (r < 0)
		return r;
	return settings_end_defaults(policy, error);
}

static int apply_metadata(char **argv, struct b4ns_policy *policy, struct b4ns_error *error)
{
	cleanup_syntax struct syntax syntax = {
		.tables = { policy_flags, worker_flags, metadata_flags, recording_flags },
	};
	cleanup_command_line struct command_line line = { 0 };
	int r = read_flags(&syntax, argv, &line, error);

	if (r < 0)
		return r;
	r = settings_end_defaults(policy, error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < line.count; i++) {
		r = apply_metadata_argument(&line, i, policy, error);
		if (r < 0)
			return r;
	}
	if (*line.operands)
		return error_set(error, -EINVAL, "'%s' is not a flag", *line.operands);
	return settings_check(policy, error);
}

/* Replaces a path in the text of the flags by a copy that lasts. */
static int keep_path(const char **path, const char *name, struct b4ns_error *error)
{
	if (!*path)
		return 0;
	if (**path != '/')
		return error_set(error, -EINVAL, "--%s '%.200s': give an absolute path", name,
				 *path);
	*path = strdup(*path);
	return *path ? 0 : error_set(error, -ENOMEM, "%m");
}

static int parse_container_flags(const char *text, const char *source, bool is_trusted,
				 struct b4ns_policy *policy, struct b4ns_error *error)
{
	cleanup_free char *copy = strdup(text);
	/* Every word but the last has a space after it. Add argv[0], and the final NULL. */
	cleanup_free char **argv = calloc(strlen(text) / 2 + 3, sizeof(*argv));
	struct b4ns_error cause;
	size_t argc = 0;

	if (!copy || !argv)
		return error_set(error, -ENOMEM, "%m");
	argv[argc++] = program_invocation_short_name;
	for (char *rest = copy; (argv[argc] = strtok_r(rest, " \t\r\n", &rest));)
		argc++;

	flag_events = flag_learn = NULL;

	int r = apply_metadata(argv, policy, &cause);

	if (r == 0 && is_trusted)
		r = keep_path(&flag_events, "events", &cause)
			    ?: keep_path(&flag_learn, "learn", &cause);
	/* No error: b4ns-oci copies them there, and an exec brings them to a new supervisor. */
	if (r == 0 && !is_trusted && (flag_events || flag_learn))
		log_warning("ignoring --events and --learn in %s, which an image could supply",
			    source);
	if (r < 0 || !is_trusted)
		flag_events = flag_learn = NULL;
	if (r < 0)
		return error_set(error, r, "in %s: %s", source, cause.message);
	set_log_level();
	return 0;
}

int flags_parse_metadata(const char *text, const char *source, struct b4ns_policy *policy,
			 struct b4ns_error *error)
{
	return parse_container_flags(text, source, false, policy, error);
}

int flags_parse_trusted(const char *text, const char *source, struct b4ns_policy *policy,
			struct b4ns_error *error)
{
	return parse_container_flags(text, source, true, policy, error);
}
