/* SPDX-License-Identifier: MIT */
/*
 * Command lines, in the spellings of Go's pflag: --flag=v, --flag v, -fv, -f v,
 * -f=v and --flag=true|false. A flag is one row of a table, from which the
 * parser and the help both work. The rows that programs share are in flags.c,
 * and the policy flags in base/policy_flags.h. A long name cannot be abbreviated.
 */
#pragma once

#include <stdbool.h>

#include "b4ns.h"

#define EXIT_USAGE 2

enum flag_kind {
	FLAG_BOOL,     /* bool */
	FLAG_TEXT,     /* const char * */
	FLAG_OPTIONAL, /* const char *, "" without a value; a value needs the = */
	FLAG_FD,       /* int: an open descriptor, or -1 for none */
};

/* A table ends with an empty row. */
struct flag {
	const char *name;
	char letter; /* the short form, or 0 */
	enum flag_kind kind;
	void *target; /* a variable of the type that the kind names, or NULL to ignore the value */
	const char *value_name;
	const char *help; /* may have several lines */
};

struct program {
	const char *name;
	const char *usage; /* what follows the name, and a description */
	const char *examples;
	const struct flag *flags;      /* its own, or NULL */
	const struct flag *more_flags; /* those that it shares with another, or NULL */
	bool is_helper;		       /* helper_start_linked starts it */
	bool serves;		       /* it starts workers, and takes their flags */
	/*
	 * Optional. Returns a settings file (to be freed) that precedes the policy flags, or
	 * NULL for none. It is called once the other flags are stored.
	 */
	char *(*default_config)(void);
	/* Optional. Reports bad usage in place of the log, and returns whether it could. */
	bool (*report_usage)(const struct b4ns_error *error);
};

extern bool flag_dns;

/* --events and --learn, as more_flags. Each path is NULL until it is given. */
extern const struct flag recording_flags[];
extern const char *flag_events, *flag_learn;

/*
 * Applies the flags before the first operand, and returns the operands. Sets
 * up the log. Exits after --help and --version, and on bad usage. If policy is
 * NULL, there are no policy flags.
 */
char **flags_parse(const struct program *program, char **argv, struct b4ns_policy *policy);
/* After the last flags_parse: exits if the policy flags contradict each other. */
void flags_check_policy(const struct program *program, const struct b4ns_policy *policy);

/*
 * Applies one container's flags, which are words between white space. What the
 * policy has so far counts as defaults. An error names source.
 */
int flags_parse_metadata(const char *text, const char *source, struct b4ns_policy *policy,
			 struct b4ns_error *error);
#define SOURCE_METADATA "the profile's listenerMetadata"
/*
 * The same for flags that no image can have supplied. Only these may name files to write, and so
 * set flag_events and flag_learn.
 */
int flags_parse_trusted(const char *text, const char *source, struct b4ns_policy *policy,
			struct b4ns_error *error);

/* Logs the message with a pointer to --help, and exits with EXIT_USAGE. */
_Noreturn void flags_usage_error(const struct program *program, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
