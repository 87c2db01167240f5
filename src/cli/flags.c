/* SPDX-License-Identifier: MIT */
#include "flags.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "log.h"
#include "settings.h"

#define HELP_COLUMN 28

bool flag_dns = true;
static bool flag_verbose, flag_debug, flag_help, flag_version;

/* Each of these goes to b4ns_policy_set under its name, and needs no target. */
static const struct flag policy_flags[] = {
	{ "publish", 'p', FLAG_TEXT, NULL, "[HOST_IP:]HOST_PORT:PORT[/udp]|unix:PATH:PORT",
	  "a bind to PORT listens on the host's HOST_PORT or\n"
	  "at PATH; ports may be ranges (8000-8009), and\n"
	  "/udp needs --udp" },
	{ "ignore", 0, FLAG_TEXT, NULL, "CIDR|auto",
	  "these destinations stay inside (default: auto,\n"
	  "the container's own subnets)" },
	{ "ignore-bind", 0, FLAG_BOOL, NULL, NULL, "switch no binds" },
	{ "allow", 0, FLAG_TEXT, NULL, "DEST",
	  "allow CIDR|ADDR|host|any[:PORT[-PORT]], and deny\n"
	  "whatever no rule matches" },
	{ "deny", 0, FLAG_TEXT, NULL, "DEST", "deny it; the first rule that matches wins" },
	{ "route", 0, FLAG_TEXT, NULL, "ADDR:PORT=TARGET[,TARGET...]",
	  "send connects to each TARGET in turn: the host's\n"
	  "ADDR:PORT, or unix:PATH" },
	{ "outbound-addr", 0, FLAG_TEXT, NULL, "ADDR", "the source of outbound connections" },
	{ "udp", 0, FLAG_BOOL, NULL, NULL, "also switch UDP, with less isolation" },
	{ "config", 0, FLAG_TEXT, NULL, "FILE", "read these flags from FILE, one on each line" },
	{ 0 },
};

/* A runtime puts these before the flags that a container was given. */
static const struct flag metadata_flags[] = {
	{ "defaults", 0, FLAG_TEXT, NULL, "FILE" },
	{ 0 },
};

/* How a container is served, beside its policy. */
static const struct flag worker_flags[] = {
	{ "dns", 0, FLAG_BOOL, &flag_dns, NULL,
	  "relay DNS to the host's name servers (default: true)" },
	{ "verbose", 'v', FLAG_BOOL, &flag_verbose, NULL, "log each decision, and its rule" },
	{ 0 },
};

static const struct flag general_flags[] = {
	{ "debug", 0, FLAG_BOOL, &flag_debug, NULL, "log what is done with each call" },
	{ "help", 'h', FLAG_BOOL, &flag_help, NULL, "show this help" },
	{ "version", 0, FLAG_BOOL, &flag_version, NULL, "show the version" },
	{ 0 },
};

struct parser {
	char **words; /* those not yet used */
	const struct flag *tables[5];
	struct b4ns_policy *policy; /* or NULL: policy flags are passed over */
	struct b4ns_error *error;
	bool absolute;	     /* there is no working directory that a path could mean */
	bool has_own;	     /* a policy flag has been applied */
	const char *unnamed; /* the default file, until a --config turns out to name it */
};

/* Whether the first length bytes of word, which starts with a dash, name this flag. */
static bool names_flag(const char *word, size_t length, const struct flag *flag)
{
	if (word[1] != '-')
		return word[1] == flag->letter;
	return length - 2 == strlen(flag->name) && !strncmp(word + 2, flag->name, length - 2);
}

static int parse_bool(const char *value)
{
	static const char *const spellings[] = { "false", "true", "f", "t", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		if (!strcasecmp(value, spellings[i]))
			return (int)(i % 2);
	return -EINVAL;
}

static int parse_open_fd(const char *value)
{
	char *end;
	long fd = strtol(value, &end, 10);

	if (*end || fd < -1 || fd > INT_MAX || (fd >= 0 && fcntl((int)fd, F_GETFD) < 0))
		return -EBADF;
	return (int)fd;
}

/* Checks the value and stores it. A boolean's is left as "true" or "false". */
static int store(const struct flag *flag, const char **value, struct b4ns_error *error)
{
	int number;

	if (flag->kind == FLAG_BOOL) {
		number = *value ? parse_bool(*value) : true;
		if (number < 0)
			return describe_failure(error, number, "--%s takes true or false, not '%s'",
						flag->name, *value);
		*value = number ? "true" : "false";
		if (flag->target)
			*(bool *)flag->target = number;
	} else if (*value ? !**value : flag->kind != FLAG_OPTIONAL) {
		return describe_failure(error, -EINVAL, "--%s needs a value: %s", flag->name,
					flag->value_name);
	} else if (flag->kind == FLAG_FD) {
		number = parse_open_fd(*value);
		if (number == -EBADF)
			return describe_failure(
				error, number, "--%s: '%s' is not the number of an open descriptor",
				flag->name, *value);
		*(int *)flag->target = number;
	} else if (flag->target) {
		*(const char **)flag->target = *value ?: "";
	}
	return 0;
}

static bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static int apply_policy_flag(struct parser *parser, const char *name, const char *value)
{
	if (parser->unnamed && !strcmp(name, "config") && same_file(value, parser->unnamed))
		parser->unnamed = NULL;
	if (!parser->policy)
		return 0;
	if (parser->absolute && setting_is_relative(name, value))
		return describe_failure(parser->error, -EINVAL,
					"--%s '%.200s': give an absolute path", name, value);
	parser->has_own = true;
	return settings_apply(parser->policy, name, value, parser->error);
}

static int apply_defaults(const struct parser *parser, const char *path)
{
	if (parser->has_own)
		return describe_failure(parser->error, -EINVAL,
					"--defaults must come before the container's policy flags");
	if (setting_is_relative("config", path))
		return describe_failure(parser->error, -EINVAL,
					"--defaults '%.200s': give an absolute path", path);
	return settings_apply_defaults(parser->policy, path, false, parser->error)
		       ?: settings_end_defaults(parser->policy, parser->error);
}

static int parse_flag(struct parser *parser, const char *word)
{
	size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
	const char *value = word[length] ? word + length + (word[length] == '=') : NULL;

	for (size_t i = 0; i < ARRAY_SIZE(parser->tables); i++) {
		for (const struct flag *flag = parser->tables[i]; flag && flag->name; flag++) {
			if (!names_flag(word, length, flag))
				continue;
			if (!value && *parser->words &&
			    (flag->kind == FLAG_TEXT || flag->kind == FLAG_FD))
				value = *parser->words++;

			int r = store(flag, &value, parser->error);

			if (r >= 0 && parser->tables[i] == metadata_flags)
				return apply_defaults(parser, value);
			if (r < 0 || parser->tables[i] != policy_flags)
				return r;
			return apply_policy_flag(parser, flag->name, value);
		}
	}
	return describe_failure(parser->error, -EINVAL, "unknown flag '%s'", word);
}

/* Stops at the first operand, or after "--". */
static int parse_flags(struct parser *parser)
{
	while (*parser->words && parser->words[0][0] == '-' && parser->words[0][1]) {
		const char *word = *parser->words++;

		if (!strcmp(word, "--"))
			break;

		int r = parse_flag(parser, word);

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
		line += length + (line[length] == '\n');
	}
}

static void print_flags(const struct flag *table)
{
	for (; table && table->name; table++)
		print_flag(table);
}

static void print_help(const struct program *program, bool has_policy)
{
	printf("Usage: %s %s", program->name, program->usage);
	if (has_policy) {
		printf("\nPolicy (lists take commas, and repeats accumulate):\n");
		print_flags(policy_flags);
	}
	printf("\nFlags:\n");
	print_flags(program->flags);
	print_flags(program->more_flags);
	print_flags(program->serves ? worker_flags : NULL);
	print_flags(general_flags);
	printf("\nExamples:\n%s\nSee %s(1).\n", program->examples, program->name);
}

void flags_usage_error(const struct program *program, const char *format, ...)
{
	struct b4ns_error error;
	va_list args;

	va_start(args, format);
	vsnprintf(error.message, sizeof(error.message), format, args);
	va_end(args);
	log_error("%s (see %s --help)", error.message, program->name);
	exit(EXIT_USAGE);
}

static void set_log_level(void)
{
	log_set_max_priority(flag_debug ? LOG_DEBUG : flag_verbose ? LOG_INFO : LOG_NOTICE);
}

/* A file that the flags name too is read only there, so that their order holds. */
static int apply_default_config(const struct program *program, struct parser parser,
				struct b4ns_policy *policy)
{
	cleanup_free char *path = program->default_config ? program->default_config() : NULL;

	if (!path)
		return 0;
	parser.unnamed = path;

	int r = parse_flags(&parser);

	return r < 0 || !parser.unnamed ? r
					: settings_apply_defaults(policy, path, true, parser.error);
}

char **flags_parse(const struct program *program, char **argv, struct b4ns_policy *policy)
{
	struct b4ns_error error;
	struct parser parser = { .words = *argv ? argv + 1 : argv,
				 .tables = { policy ? policy_flags : NULL,
					     program->serves ? worker_flags : NULL, program->flags,
					     program->more_flags, general_flags },
				 .error = &error };
	const struct parser start = parser;

	log_set_program(program->name);
	/* First without the policy: other flags say which file precedes it. */
	if (parse_flags(&parser) < 0)
		flags_usage_error(program, "%s", error.message);
	if (flag_help)
		print_help(program, policy != NULL);
	else if (flag_version)
		printf("%s version %s\n", program->name, b4ns_version());
	if (flag_help || flag_version)
		exit(EXIT_SUCCESS);
	parser = start;
	parser.policy = policy;
	if (apply_default_config(program, start, policy) < 0 || parse_flags(&parser) < 0)
		flags_usage_error(program, "%s", error.message);
	set_log_level();
	return parser.words;
}

void flags_check_policy(const struct program *program, const struct b4ns_policy *policy)
{
	struct b4ns_error error;

	if (settings_check(policy, &error) < 0)
		flags_usage_error(program, "%s", error.message);
}

int flags_parse_metadata(const char *text, const char *source, struct b4ns_policy *policy,
			 struct b4ns_error *error)
{
	cleanup_free char *copy = strdup(text);
	/* Every word but the last has a space after it, and NULL ends the list. */
	cleanup_free char **words = calloc(strlen(text) / 2 + 2, sizeof(*words));
	struct b4ns_error cause;
	struct parser parser = {
		words, { policy_flags, worker_flags, metadata_flags }, policy, &cause, true
	};
	char *rest = copy;

	if (!copy || !words)
		return describe_failure(error, -ENOMEM, "%m");
	for (size_t i = 0; (words[i] = strtok_r(rest, " \t\r\n", &rest)); i++)
		;

	int r = settings_end_defaults(policy, &cause) ?: parse_flags(&parser);

	if (r == 0 && *parser.words)
		r = describe_failure(&cause, -EINVAL, "'%s' is not a flag", *parser.words);
	if (r == 0)
		r = settings_check(policy, &cause);
	if (r < 0)
		return describe_failure(error, r, "in %s: %s", source, cause.message);
	set_log_level();
	return 0;
}
