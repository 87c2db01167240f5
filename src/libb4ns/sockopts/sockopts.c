/* SPDX-License-Identifier: MIT */
/* Recording which options a socket has, and replaying them on another. See sockopts.h. */
#include "sockopts.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/sock.h"

#define VALUE_MAX 256
#define WRITE_ONLY_MAX 256

/* The bits of SO_BUF_LOCK, from <linux/socket.h> of Linux 5.15. */
#ifndef SOCK_SNDBUF_LOCK
#define SOCK_SNDBUF_LOCK 1
#define SOCK_RCVBUF_LOCK 2
#endif

struct value {
	socklen_t length;
	unsigned char bytes[VALUE_MAX];
};

struct write_only_option {
	const struct socket_option *option;
	struct value value;
};

int b4ns_sockopts_new(struct b4ns_sockopts **options)
{
	*options = calloc(1, sizeof(**options));
	return *options ? 0 : -ENOMEM;
}

void b4ns_sockopts_free(struct b4ns_sockopts *options)
{
	if (!options)
		return;
	free(options->write_only);
	free(options);
}

unsigned b4ns_sockopts_classify(int level, int name, const char **why)
{
	const struct socket_option *option = option_find(level, name);
	unsigned traits = 0;

	if (why)
		*why = option_reason_text(option ? option->reason : REASON_UNKNOWN);
	if (!option)
		return 0;

	if (option->kind == OPTION_UNTRAPPED)
		traits |= B4NS_SOCKOPT_READ_BACK;
	if (option->kind == OPTION_WRITE_ONLY)
		traits |= B4NS_SOCKOPT_NEEDS_VALUE;
	if (option_is_carried(option))
		traits |= B4NS_SOCKOPT_CARRIED;
	if (option->can_redirect)
		traits |= B4NS_SOCKOPT_REDIRECTS;
	return traits;
}

const char *b4ns_sockopts_name(int level, int name)
{
	const struct socket_option *option = option_find(level, name);

	return option ? option->symbol : NULL;
}

/* ---- Recording ---- */

static void mark_attempted(struct b4ns_sockopts *options, size_t index)
{
	options->attempted[index / 64] |= UINT64_C(1) << (index % 64);
}

static bool was_attempted(const struct b4ns_sockopts *options, size_t index)
{
	return options->attempted[index / 64] & (UINT64_C(1) << (index % 64));
}

bool sockopts_may_have(const struct b4ns_sockopts *options, size_t index)
{
	return option_table[index].kind == OPTION_UNTRAPPED ||
	       (options && was_attempted(options, index));
}

void sockopts_forget_device(struct b4ns_sockopts *options)
{
	static const int names[] = { SO_BINDTODEVICE, SO_BINDTOIFINDEX };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		size_t index = option_find(SOL_SOCKET, names[i]) - option_table;

		options->attempted[index / 64] &= ~(UINT64_C(1) << (index % 64));
	}
}

int sockopts_copy(const struct b4ns_sockopts *options, struct b4ns_sockopts *copy)
{
	size_t count = options->write_only_count;

	*copy = *options;
	copy->write_only = NULL;
	copy->write_only_count = 0;
	if (count == 0)
		return 0;

	copy->write_only = calloc(count, sizeof(*copy->write_only));
	if (!copy->write_only)
		return -ENOMEM;
	memcpy(copy->write_only, options->write_only, count * sizeof(*copy->write_only));
	copy->write_only_count = count;
	return 0;
}

static void record_unknown(struct b4ns_sockopts *options, int level, int name)
{
	size_t stored = MIN(options->unknown_count, UNKNOWN_MAX);

	for (size_t i = 0; i < stored; i++)
		if (options->unknown[i].level == level && options->unknown[i].name == name)
			return;
	if (stored < UNKNOWN_MAX) {
		options->unknown[stored].level = level;
		options->unknown[stored].name = name;
	}
	options->unknown_count = stored + 1;
}

static int record_write_only(struct b4ns_sockopts *options, const struct socket_option *option,
			     const void *value, size_t length)
{
	if (!value)
		return -EINVAL;
	if (options->write_only_count == WRITE_ONLY_MAX)
		return -ENOBUFS;

	struct write_only_option *grown =
		reallocarray(options->write_only, options->write_only_count + 1, sizeof(*grown));
	if (!grown)
		return -ENOMEM;
	options->write_only = grown;

	/* These values have a fixed size, and the kernel ignores any bytes that follow. */
	length = MIN(length, VALUE_MAX);

	struct write_only_option *added = &grown[options->write_only_count++];
	*added = (struct write_only_option){ .option = option, .value.length = length };
	memcpy(added->value.bytes, value, length);
	return 0;
}

int b4ns_sockopts_record(struct b4ns_sockopts *options, int level, int name, const void *value,
			 size_t length)
{
	const struct socket_option *option = option_find(level, name);

	if (!option)
		record_unknown(options, level, name);
	else if (option->kind == OPTION_WRITE_ONLY)
		return record_write_only(options, option, value, length);
	else if (option->kind != OPTION_INERT)
		mark_attempted(options, option - option_table);
	return 0;
}

bool sockopts_must_be_kept(const struct b4ns_sockopts *options)
{
	for (size_t i = 0; i < option_count; i++) {
		const struct socket_option *option = &option_table[i];

		/* The program may have chosen the very value that is the host's default. */
		if (was_attempted(options, i) &&
		    (option->kind == OPTION_DERIVED || option->depends_on_netns))
			return true;
	}
	return options->write_only_count != 0;
}

bool sockopts_are_all_carried(const struct b4ns_sockopts *options)
{
	for (size_t i = 0; i < option_count; i++)
		if (was_attempted(options, i) && !option_is_carried(&option_table[i]))
			return false;
	return options->unknown_count == 0;
}

/* ---- Replaying ---- */

/* The length to give getsockopt. */
static socklen_t read_length(const struct socket_option *option)
{
	/* SO_ATTACH_FILTER counts in instructions, not bytes. Given 0, it returns their number. */
	if (option->has_pointer_or_fd)
		return 0;
	/* An unknown option might take a longer buffer for a structure with a pointer in it. */
	if (option->reason == REASON_UNKNOWN)
		return sizeof(int);
	return VALUE_MAX;
}

/* The bytes past the value's length are left zero, and after a failure all of them. */
static int read_value(int sock, const struct socket_option *option, struct value *value)
{
	*value = (struct value){ .length = read_length(option) };
	return or_errno(
		getsockopt(sock, option->level, option->name, value->bytes, &value->length));
}

static int write_value(int sock, const struct socket_option *option, const struct value *value)
{
	return or_errno(setsockopt(sock, option->level, option->name, value->bytes, value->length));
}

/* 1 if `from` has a value, left in *value, that `to` lacks. Otherwise 0, or -ENOMEM. */
static int value_differs(const struct socket_option *option, int from, int to, struct value *value)
{
	struct value other;
	int r = read_value(from, option, value);

	if (r == -ENOMEM)
		return r;
	if (r < 0 || value->length == 0)
		return 0;

	r = read_value(to, option, &other);
	if (r == -ENOMEM)
		return r;
	if (r == 0 && other.length != value->length)
		return 1;
	/*
	 * If getsockopt fails on `to`, that socket lacks the option, which counts as a value of
	 * zero. A socket filter is read as a length alone, so its bytes would compare equal.
	 */
	if (r < 0 && option->has_pointer_or_fd)
		return 1;
	return memcmp(other.bytes, value->bytes, VALUE_MAX) != 0;
}

int sockopts_record_changed(struct b4ns_sockopts *options, int sock, int unused)
{
	/* Without SO_BUF_LOCK, a size that the program set looks the same as an autotuned one. */
	bool has_buf_lock = sock_get(sock, SOL_SOCKET, SO_BUF_LOCK) >= 0;

	for (size_t i = 0; i < option_count; i++) {
		const struct socket_option *option = &option_table[i];
		struct value value;
		int changed = 0;

		if (option->kind == OPTION_BUFFER && has_buf_lock)
			changed = 1;
		else if (option->kind == OPTION_COPY)
			changed = value_differs(option, sock, unused, &value);
		if (changed < 0)
			return changed;
		if (changed)
			mark_attempted(options, i);
	}
	return 0;
}

static int copy_value(const struct socket_option *option, int from, int to)
{
	struct value value;
	int r = value_differs(option, from, to, &value);

	return r > 0 ? write_value(to, option, &value) : r;
}

/* Setting a size turns autotuning off, so it is copied only if the program's call succeeded. */
static int copy_buffer_size(const struct socket_option *option, int from, int to)
{
	int size = sock_get(from, SOL_SOCKET, option->name);
	int locks = sock_get(from, SOL_SOCKET, SO_BUF_LOCK);
	int lock = option->name == SO_SNDBUF ? SOCK_SNDBUF_LOCK : SOCK_RCVBUF_LOCK;

	if (size < 0)
		return 0;
	if (locks >= 0 && !(locks & lock))
		return 0;
	/* Before Linux 5.15, the only sign of success is a size other than a new socket's. */
	if (locks < 0 && size == sock_get(to, SOL_SOCKET, option->name))
		return 0;
	/* getsockopt returns twice what setsockopt was given. */
	return sock_set(to, SOL_SOCKET, option->name, size / 2);
}

/* -EOPNOTSUPP if the program's attempt to set the option took effect. */
static int check_unset(const struct socket_option *option, int from, int to)
{
	struct value value;
	int r = value_differs(option, from, to, &value);

	return r > 0 ? -EOPNOTSUPP : r;
}

static int replay_option(const struct socket_option *option, int from, int to)
{
	switch (option->kind) {
	case OPTION_COPY:
	case OPTION_DERIVED:
		return copy_value(option, from, to);
	case OPTION_BUFFER:
		return copy_buffer_size(option, from, to);
	case OPTION_BLOCKS_SWITCH:
		return check_unset(option, from, to);
	case OPTION_UNREADABLE:
		return -EOPNOTSUPP;
	case OPTION_UNTRAPPED:	/* replay_untrapped does these */
	case OPTION_WRITE_ONLY: /* and replay_write_only these */
	case OPTION_INERT:
		break;
	}
	return 0;
}

/* Names the option that failed with `code`, and returns what the replay should. */
static int cannot_carry(const struct socket_option *option, int code, struct b4ns_error *error)
{
	const char *reason = option_reason_text(option->reason);

	if (option->reason == REASON_UNKNOWN)
		return error_set(error, -EOPNOTSUPP,
				 "option %d of level %d cannot be carried over: %s", option->name,
				 option->level, reason);
	return error_set(error, code == -ENOMEM ? code : -EOPNOTSUPP,
			 "%s cannot be carried over: %s", option->symbol,
			 reason ? reason : strerror(-code));
}

static bool domain_has_option(int domain, const struct socket_option *option)
{
	if (domain == AF_UNIX)
		return !option_needs_tcp(option->level, option->name);
	return option->level != IPPROTO_IPV6 || domain == AF_INET6;
}

/* Every switch runs this, so an option with a fixed default costs one getsockopt and no more. */
static int replay_untrapped(int domain, int from, int to, struct b4ns_error *error)
{
	for (const struct socket_option *option = option_table; option->kind == OPTION_UNTRAPPED;
	     option++) {
		if (!domain_has_option(domain, option))
			continue;

		int value = sock_get(from, option->level, option->name);
		int current = option->default_value >= 0
				      ? option->default_value
				      : sock_get(to, option->level, option->name);
		if (value < 0 || value == current)
			continue;

		int r = sock_set(to, option->level, option->name, value);
		if (r < 0)
			return cannot_carry(option, r, error);
	}
	return 0;
}

int sockopts_copy_defaults(int from, int to)
{
	for (const struct socket_option *option = option_table; option->kind == OPTION_UNTRAPPED;
	     option++) {
		if (option->default_value >= 0 || option->level != IPPROTO_TCP)
			continue;

		int r = copy_value(option, from, to);
		if (r < 0)
			return r;
	}
	return 0;
}

static int replay_attempted(const struct b4ns_sockopts *options, int domain, int from, int to,
			    struct b4ns_error *error)
{
	for (size_t i = 0; i < option_count; i++) {
		const struct socket_option *option = &option_table[i];

		if (!was_attempted(options, i) || !domain_has_option(domain, option))
			continue;

		int r = replay_option(option, from, to);
		if (r < 0)
			return cannot_carry(option, r, error);
	}
	return 0;
}

static int replay_write_only(const struct b4ns_sockopts *options, int domain, int to,
			     struct b4ns_error *error)
{
	/* All are options of TCP or IPv6. */
	if (domain == AF_UNIX)
		return 0;

	for (size_t i = 0; i < options->write_only_count; i++) {
		const struct write_only_option *recorded = &options->write_only[i];
		int r = write_value(to, recorded->option, &recorded->value);

		if (r < 0)
			return cannot_carry(recorded->option, r, error);
	}
	return 0;
}

/* An option that is not in the table blocks the switch if it took effect. */
static int check_unknown(const struct b4ns_sockopts *options, int domain, int from, int to,
			 struct b4ns_error *error)
{
	for (size_t i = 0; i < options->unknown_count; i++) {
		const struct socket_option option = {
			.level = options->unknown[i].level,
			.name = options->unknown[i].name,
			.kind = OPTION_BLOCKS_SWITCH,
			.reason = REASON_UNKNOWN,
		};

		if (!domain_has_option(domain, &option))
			continue;

		int r = check_unset(&option, from, to);
		if (r < 0)
			return cannot_carry(&option, r, error);
	}
	return 0;
}

int sockopts_replay(const struct b4ns_sockopts *options, int domain, int from, int to,
		    struct b4ns_error *error)
{
	int r = replay_untrapped(domain, from, to, error);

	if (r < 0 || !options)
		return r;
	if (options->write_only_lost)
		return error_set(error, -EOPNOTSUPP,
				 "the value of an option that cannot be read back was lost");
	if (options->unknown_count > UNKNOWN_MAX)
		return error_set(error, -EOPNOTSUPP, "more than %d options that b4ns does not know",
				 UNKNOWN_MAX);

	r = replay_attempted(options, domain, from, to, error);
	if (r < 0)
		return r;
	r = replay_write_only(options, domain, to, error);
	if (r < 0)
		return r;
	return check_unknown(options, domain, from, to, error);
}

int b4ns_sockopts_replay(const struct b4ns_sockopts *options, int from, int to,
			 struct b4ns_error *error)
{
	int domain = sock_get(from, SOL_SOCKET, SO_DOMAIN);

	if (domain < 0)
		return error_set(error, domain, "cannot read the options: %s", strerror(-domain));
	return sockopts_replay(options, domain, from, to, error);
}
