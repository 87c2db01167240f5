/* SPDX-License-Identifier: MIT */
/*
 * A record says which options the program tried to set, not to what. The
 * values come from the kernel at replay, so they are the ones that it
 * accepted, in the layout of this process and not of a 32-bit caller.
 */
#include "sockopts.h"

#include <netinet/tcp.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/sock.h"
#include "option_table.h"

#define VALUE_MAX 256
#define SECRETS_MAX 256

struct value {
	socklen_t length;
	unsigned char bytes[VALUE_MAX];
};

struct write_only_option {
	const struct option *option;
	struct value value;
};

int b4ns_sockopts_new(struct b4ns_sockopts **options)
{
	*options = calloc(1, sizeof(**options));
	return *options ? 0 : -ENOMEM;
}

void b4ns_sockopts_free(struct b4ns_sockopts *options)
{
	if (options)
		free(options->write_only);
	free(options);
}

unsigned b4ns_sockopts_classify(int level, int name, const char **why)
{
	const struct option *option = option_find(level, name);

	if (why)
		*why = option_why_text(option ? option->why : WHY_UNKNOWN);
	if (!option)
		return 0;
	return (option->kind == OPTION_UNTRAPPED ? B4NS_SOCKOPT_READ_BACK : 0) |
	       (option->kind == OPTION_WRITE_ONLY ? B4NS_SOCKOPT_NEEDS_VALUE : 0) |
	       (option->why ? 0 : B4NS_SOCKOPT_CARRIED) |
	       (option->redirects ? B4NS_SOCKOPT_REDIRECTS : 0);
}

const char *b4ns_sockopts_name(int level, int name)
{
	const struct option *option = option_find(level, name);

	return option && option->text[0] ? option->text : NULL;
}

static void touch(struct b4ns_sockopts *options, size_t index)
{
	options->touched[index / 64] |= UINT64_C(1) << index % 64;
}

static bool is_touched(const struct b4ns_sockopts *options, size_t index)
{
	return options->touched[index / 64] >> index % 64 & 1;
}

bool sockopts_may_have(const struct b4ns_sockopts *options, size_t index)
{
	return option_table[index].kind == OPTION_UNTRAPPED ||
	       (options && is_touched(options, index));
}

int sockopts_copy(const struct b4ns_sockopts *options, struct b4ns_sockopts *copy)
{
	*copy = *options;
	copy->write_only = NULL;
	copy->write_only_count = 0;
	if (!options->write_only_count)
		return 0;
	copy->write_only = calloc(options->write_only_count, sizeof(struct write_only_option));
	if (!copy->write_only)
		return -ENOMEM;
	memcpy(copy->write_only, options->write_only,
	       options->write_only_count * sizeof(struct write_only_option));
	copy->write_only_count = options->write_only_count;
	return 0;
}

static void record_unknown(struct b4ns_sockopts *options, int level, int name)
{
	size_t i = 0;

	for (; i < options->unknown_count && i < UNKNOWN_MAX; i++)
		if (options->unknown[i].level == level && options->unknown[i].name == name)
			return;
	if (i < UNKNOWN_MAX) {
		options->unknown[i].level = level;
		options->unknown[i].name = name;
	}
	options->unknown_count = i + 1;
}

static int record_secret(struct b4ns_sockopts *options, const struct option *option,
			 const void *value, size_t length)
{
	if (!value)
		return -EINVAL;
	if (options->write_only_count == SECRETS_MAX)
		return -ENOBUFS;

	struct write_only_option *grown =
		reallocarray(options->write_only, options->write_only_count + 1, sizeof(*grown));
	if (!grown)
		return -ENOMEM;
	options->write_only = grown;

	/* These values have a fixed size, and the kernel ignores what follows. */
	struct write_only_option *secret = &grown[options->write_only_count++];
	*secret = (struct write_only_option){ option, { length < VALUE_MAX ? length : VALUE_MAX } };
	memcpy(secret->value.bytes, value, secret->value.length);
	return 0;
}

int b4ns_sockopts_record(struct b4ns_sockopts *options, int level, int name, const void *value,
			 size_t length)
{
	const struct option *option = option_find(level, name);

	if (!option)
		record_unknown(options, level, name);
	else if (option->kind == OPTION_WRITE_ONLY)
		return record_secret(options, option, value, length);
	else
		touch(options, option - option_table);
	return 0;
}

void sockopts_record_all(struct b4ns_sockopts *options, int sock)
{
	bool locks_known = sock_get(sock, SOL_SOCKET, SO_BUF_LOCK) >= 0;

	for (size_t i = 0; i < option_count; i++)
		if (option_table[i].kind == OPTION_COPY ||
		    (option_table[i].kind == OPTION_BUFFER && locks_known))
			touch(options, i);
}

bool sockopts_must_be_kept(const struct b4ns_sockopts *options)
{
	for (size_t i = 0; i < option_count; i++)
		if (option_table[i].kind == OPTION_DERIVED && is_touched(options, i))
			return true;
	return options->write_only_count != 0;
}

static bool read_value(int sock, const struct option *option, struct value *value)
{
	/* SO_ATTACH_FILTER counts its length in instructions; given none, it says how many. */
	*value = (struct value){ option->refers ? 0 : option->text[0] ? VALUE_MAX : sizeof(int) };
	return getsockopt(sock, option->level, option->name, value->bytes, &value->length) == 0;
}

/* 1 if `from` has a value, left in *value, that `to` lacks. Otherwise 0, or -ENOMEM. */
static int differs(const struct option *option, int from, int to, struct value *value)
{
	struct value other;

	if (!read_value(from, option, value))
		return errno == ENOMEM ? -ENOMEM : 0;
	if (value->length == 0)
		return 0;

	bool known = read_value(to, option, &other);
	if (!known && errno == ENOMEM)
		return -ENOMEM;
	/* One that it cannot report, it does not have: as good as zero. */
	return (known ? other.length != value->length : option->refers) ||
	       memcmp(other.bytes, value->bytes, VALUE_MAX) != 0;
}

static int write_value(int sock, const struct option *option, const struct value *value)
{
	return or_errno(setsockopt(sock, option->level, option->name, value->bytes, value->length));
}

static int copy_buffer(const struct option *option, int from, int to)
{
	int size = sock_get(from, SOL_SOCKET, option->name);
	int locks = sock_get(from, SOL_SOCKET, SO_BUF_LOCK);
	int bit = option->name == SO_SNDBUF ? 1 : 2;

	/* Before Linux 5.15 nothing tells whether the call succeeded, but the size. */
	if (size < 0 ||
	    (locks < 0 ? size == sock_get(to, SOL_SOCKET, option->name) : !(locks & bit)))
		return 0;
	return sock_set(to, SOL_SOCKET, option->name, size / 2);
}

static int copy(const struct option *option, int from, int to)
{
	struct value value;
	int r;

	switch (option->kind) {
	case OPTION_COPY:
	case OPTION_DERIVED:
		r = differs(option, from, to, &value);
		return r > 0 ? write_value(to, option, &value) : r;
	case OPTION_BUFFER:
		return copy_buffer(option, from, to);
	case OPTION_BLOCKS_SWITCH:
		r = differs(option, from, to, &value);
		return r > 0 ? -EOPNOTSUPP : r;
	case OPTION_UNREADABLE:
		return -EOPNOTSUPP;
	default:
		return 0;
	}
}

static int refuse(const struct option *option, int code, struct b4ns_error *error)
{
	if (!option->text[0])
		return error_set(error, -EOPNOTSUPP,
				 "option %d of level %d cannot be carried over: %s", option->name,
				 option->level, option_why_text(WHY_UNKNOWN));
	return error_set(error, code == -ENOMEM ? code : -EOPNOTSUPP,
			 "%s cannot be carried over: %s", option->text,
			 option->why ? option_why_text(option->why) : strerror(-code));
}

static bool applies(const struct option *option, int domain)
{
	if (domain == AF_UNIX)
		return !option_needs_tcp(option->level, option->name);
	return option->level != IPPROTO_IPV6 || domain == AF_INET6;
}

static int replay_quick(int domain, int from, int to, struct b4ns_error *error)
{
	bool keepalive = false;

	for (const struct option *option = option_table; option->kind == OPTION_UNTRAPPED;
	     option++) {
		if (!applies(option, domain))
			continue;

		int value = sock_get(from, option->level, option->name);
		/*
		 * The host's defaults for these may be others, which matters once they are in use.
		 */
		bool timer = option->level == IPPROTO_TCP && option->name >= TCP_KEEPIDLE &&
			     option->name <= TCP_KEEPCNT;

		if (value < 0 || (value == option->usual && !(timer && keepalive)))
			continue;
		keepalive |= option->level == SOL_SOCKET && option->name == SO_KEEPALIVE;

		int r = sock_set(to, option->level, option->name, value);
		if (r < 0)
			return refuse(option, r, error);
	}
	return 0;
}

int sockopts_replay(const struct b4ns_sockopts *options, int domain, int from, int to,
		    struct b4ns_error *error)
{
	int r = replay_quick(domain, from, to, error);

	if (r < 0 || !options)
		return r;
	if (options->write_only_lost)
		return error_set(error, -EOPNOTSUPP,
				 "the value of an option that cannot be read back was lost");
	if (options->unknown_count > UNKNOWN_MAX)
		return error_set(error, -EOPNOTSUPP, "more than %d options that b4ns does not know",
				 UNKNOWN_MAX);
	for (size_t i = 0; i < option_count; i++) {
		r = is_touched(options, i) && applies(&option_table[i], domain)
			    ? copy(&option_table[i], from, to)
			    : 0;
		if (r < 0)
			return refuse(&option_table[i], r, error);
	}
	for (size_t i = 0; domain != AF_UNIX && i < options->write_only_count; i++) {
		r = write_value(to, options->write_only[i].option, &options->write_only[i].value);
		if (r < 0)
			return refuse(options->write_only[i].option, r, error);
	}
	for (size_t i = 0; i < options->unknown_count; i++) {
		const struct option option = { options->unknown[i].level, options->unknown[i].name,
					       .kind = OPTION_BLOCKS_SWITCH };

		r = applies(&option, domain) ? copy(&option, from, to) : 0;
		if (r < 0)
			return refuse(&option, r, error);
	}
	return 0;
}

int b4ns_sockopts_replay(const struct b4ns_sockopts *options, int from, int to,
			 struct b4ns_error *error)
{
	int domain = sock_get(from, SOL_SOCKET, SO_DOMAIN);

	if (domain < 0)
		return error_set(error, domain, "cannot read the options: %s", strerror(-domain));
	return sockopts_replay(options, domain, from, to, error);
}
