/* SPDX-License-Identifier: MIT */
#include <cJSON.h>
#include <linux/netlink.h>

#include "bpf.h"

#define PATH "/run/b4ns.sock"
#define NAMED (B4NS_TRAP_CORE | B4NS_TRAP_NAMES)

#define ALLOWING(rules) "{'defaultAction':'SCMP_ACT_ALLOW','syscalls':[" rules "]}"
#define DENYING(rules) "{'defaultAction':'SCMP_ACT_ERRNO','syscalls':[" rules "]}"
#define RULE(action, names, more) "{'action':'SCMP_ACT_" action "','names':[" names "]" more "}"
#define ARG(index, op, value, second)                                                              \
	"{'index':" #index ",'op':'SCMP_CMP_" op "','value':" #value ",'valueTwo':" #second "}"
#define IF(args) ",'args':[" args "]"
#define WITH_CAP ",'includes':{'caps':['CAP_SYS_ADMIN']}"
#define WITHOUT_CAP ",'excludes':{'caps':['CAP_SYS_ADMIN']}"
#define USUAL                                                                                      \
	"'read','socket','connect','bind','listen','sendto','sendmsg','sendmmsg','getsockname',"   \
	"'epoll_create1','seccomp','io_uring_setup'"
#define NO_AUDIT                                                                                   \
	RULE("ERRNO", "'socket'",                                                                  \
	     ",'errnoRet':22" IF(ARG(0, "EQ", 16, 0) "," ARG(2, "EQ", 9, 0)) WITHOUT_CAP)
#define NO_VSOCK RULE("ERRNO", "'socket'", ",'errnoRet':13" IF(ARG(0, "EQ", 40, 0)))

static struct program base, merged;
static uint32_t base_default, socketcall_action;
static unsigned merged_traps;

#define get cJSON_GetObjectItemCaseSensitive

static uint64_t number(const cJSON *object, const char *name, uint64_t absent)
{
	return get(object, name) ? (uint64_t)get(object, name)->valuedouble : absent;
}

static uint32_t action_of(const cJSON *object, const char *name, const char *errno_name)
{
	const char *action = get(object, name)->valuestring + strlen("SCMP_ACT_");

	if (!strcmp(action, "ERRNO"))
		return SCMP_ACT_ERRNO(number(object, errno_name, EPERM));
	if (!strcmp(action, "ALLOW"))
		return SCMP_ACT_ALLOW;
	if (!strcmp(action, "NOTIFY"))
		return SCMP_ACT_NOTIFY;
	return !strcmp(action, "LOG") ? SCMP_ACT_LOG : SCMP_ACT_KILL;
}

static void add_rule(scmp_filter_ctx ctx, const cJSON *rule, uint32_t action, const char *name)
{
	static const char *const ops[] = { [SCMP_CMP_NE] = "SCMP_CMP_NE",
					   [SCMP_CMP_LT] = "SCMP_CMP_LT",
					   [SCMP_CMP_LE] = "SCMP_CMP_LE",
					   [SCMP_CMP_GE] = "SCMP_CMP_GE",
					   [SCMP_CMP_EQ] = "SCMP_CMP_EQ",
					   [SCMP_CMP_GT] = "SCMP_CMP_GT",
					   [SCMP_CMP_MASKED_EQ] = "SCMP_CMP_MASKED_EQ" };
	int nr = seccomp_syscall_resolve_name(name);
	struct scmp_arg_cmp conditions[6];
	unsigned count = 0;

	for (const cJSON *arg; (arg = cJSON_GetArrayItem(get(rule, "args"), (int)count)); count++) {
		conditions[count] =
			(struct scmp_arg_cmp){ number(arg, "index", 0), 0, number(arg, "value", 0),
					       number(arg, "valueTwo", 0) };
		foreach (op, ops)
			if (*op && !strcmp(*op, get(arg, "op")->valuestring))
				conditions[count].op = op - ops;
	}
	/* This also fails for two conditions on one argument, which runtimes would take apart. */
	if (nr != __NR_SCMP_ERROR)
		expect(seccomp_rule_add_array(ctx, action, nr, count, conditions) == 0,
		       "libseccomp refuses a rule for %s", name);
}

/* As an engine and its runtime do, for a container with or without the capabilities in rules. */
static void load(struct program *program, const char *json, bool capable)
{
	cJSON *profile = cJSON_Parse(json);
	uint32_t default_action = action_of(profile, "defaultAction", "defaultErrnoRet");
	scmp_filter_ctx ctx = bpf_context(default_action);

	if (program == &base)
		base_default = default_action;
	for (const cJSON *rule = cJSON_GetArrayItem(get(profile, "syscalls"), 0); rule;
	     rule = rule->next) {
		uint32_t action = action_of(rule, "action", "errnoRet");

		if (action == default_action ||
		    get(get(rule, capable ? "excludes" : "includes"), "caps"))
			continue;
		if (get(rule, "name"))
			add_rule(ctx, rule, action, get(rule, "name")->valuestring);
		for (const cJSON *name = cJSON_GetArrayItem(get(rule, "names"), 0); name;
		     name = name->next)
			add_rule(ctx, rule, action, name->valuestring);
	}
	cJSON_Delete(profile);
	bpf_compile(program, ctx);
}

static bool runs(uint32_t action)
{
	return action == SCMP_ACT_ALLOW || action == SCMP_ACT_LOG;
}

/* The kernel refuses such a call, so a rule that allows it may be narrowed. */
static bool names_no_family(const struct call *call)
{
	return is_one_of(call->name, "socket") && (uint32_t)call->data.args[0] >= 64;
}

static void check_call(const struct call *call)
{
	uint32_t before = bpf_run(&base, call, NULL), after = bpf_run(&merged, call, NULL);
	uint32_t ours = expected_action(call, merged_traps);

	/* Masks that replace an inequality ignore the family's upper half, and may then deny it. */
	if (is_one_of(call->name, "socket") && call->data.args[0] >> 32 && !runs(after) &&
	    after != SCMP_ACT_NOTIFY)
		return;
	if (names_no_family(call) && runs(before) && after == base_default)
		return;
	if (is_one_of(call->name, "socketcall")) {
		expect_action(call, after, socketcall_action);
		assert_true(after != SCMP_ACT_NOTIFY || runs(before));
	} else {
		expect_action(call, after, runs(before) && ours != SCMP_ACT_ALLOW ? ours : before);
	}
}

static char *merge(const char *json, unsigned traps)
{
	struct b4ns_error error;
	char *result;

	merged_traps = traps;
	expect(b4ns_filter_profile(&result, PATH, traps, json, &error) == 0, "%s: %s", json,
	       error.message);
	return result;
}

static void check_merged(const char *json, const char *result, int socketcall_errno)
{
	socketcall_action = socketcall_errno ? SCMP_ACT_ERRNO(socketcall_errno) : SCMP_ACT_NOTIFY;
	for (int capable = 0; capable <= !!strstr(json, "caps"); capable++) {
		load(&base, json, capable);
		load(&merged, result, capable);
		for_each_call(check_call);
	}
}

TEST(profile_alone_compiles_to_the_filter)
{
	cleanup_free char *json = requote(strdup(ALLOWING("")));
	cleanup_free char *result = merge(NULL, ALL_TRAPS);

	check_merged(json, result, 0);
	assert_non_null(strstr(result, "SCMP_ARCH_"));
	assert_null(strstr(result, "SECCOMP_FILTER_FLAG")); /* runc 1.1 refuses any */
}

/* clang-format off */
static const struct {
	const char *json;
	int socketcall_errno;
} bases[] = {
	/* The shape of Docker's: clone and clone3 depend on a capability. */
	{ DENYING(RULE("ALLOW", USUAL ",'setsockopt','socketcall'", "") ","
		  RULE("ALLOW", "'clone','clone3','mount'", WITH_CAP) ","
		  RULE("ALLOW", "'clone'", IF(ARG(0, "MASKED_EQ", 2114060288, 0)) WITHOUT_CAP) ","
		  RULE("ERRNO", "'clone3'", ",'errnoRet':38" WITHOUT_CAP)) },
	/* The shape of Podman's: it denies one kind of socket, but not through socketcall. */
	{ DENYING(RULE("ALLOW", USUAL ",'socketcall','unshare'", "") ","
		  RULE("ERRNO", "'socket'", ",'errnoRet':22" IF(ARG(0, "EQ", 16, 0)))) },
	{ DENYING(RULE("ALLOW", USUAL, "") ","
		  RULE("ALLOW", "'socketcall'", WITH_CAP)), EOPNOTSUPP },
	{ DENYING(RULE("ALLOW", "'setsockopt'", IF(ARG(1, "EQ", 6, 0))) ","
		  RULE("ALLOW", "'setsockopt'", IF(ARG(1, "EQ", 1, 0) "," ARG(2, "EQ", 2, 0))) ","
		  RULE("ALLOW", "'sendto'", IF(ARG(2, "NE", 0, 0))) ","
		  RULE("LOG", "'sendmsg','bind'", "")), EOPNOTSUPP },
	{ DENYING("{'action':'SCMP_ACT_ALLOW','name':'connect','args':null}"), EOPNOTSUPP },
	{ "{'defaultAction':'SCMP_ACT_ERRNO','defaultErrnoRet':95,'syscalls':["
		  RULE("ALLOW", USUAL, "") "]}", ENOSYS },
	{ "{'defaultAction':'SCMP_ACT_LOG'}" },
	{ ALLOWING(RULE("KILL", "'io_uring_setup','epoll_create','mount'", "") ","
		   RULE("ALLOW", "'connect'", "") ","
		   RULE("ERRNO", "'clone'", IF(ARG(0, "MASKED_EQ", 268435456, 268435456)))) },
	{ ALLOWING(RULE("ERRNO", "'listen'", "") ","
		   RULE("ERRNO", "'setsockopt'", IF(ARG(1, "EQ", 17, 0))) ","
		   RULE("LOG", "'seccomp'", "")), EOPNOTSUPP },
};
/* clang-format on */

TEST(merged_profile_keeps_each_denial_and_traps_the_rest)
{
	foreach (b, bases) {
		cleanup_free char *json = requote(strdup(b->json));
		cleanup_free char *result = merge(json, NAMED);

		check_merged(json, result, b->socketcall_errno);
	}
}

TEST(merged_profile_traps_the_calls_for_unix_and_udp_where_they_are_allowed)
{
	/* clang-format off */
	static const char *const profiles[] = {
		DENYING(RULE("ALLOW", USUAL ",'socketcall','accept4','getsockopt','setsockopt'", "")),
		/* Docker's rule for socket. */
		DENYING(RULE("ALLOW", "'read','socketcall','accept','accept4'", "") ","
			RULE("ALLOW", "'socket'", IF(ARG(0, "NE", 40, 0)))),
		/* One that leaves out two families. */
		DENYING(RULE("ALLOW", "'read','socketcall'", "") ","
			RULE("ALLOW", "'socket'", IF(ARG(0, "LT", 38, 0))) ","
			RULE("ALLOW", "'socket'", IF(ARG(0, "EQ", 39, 0))) ","
			RULE("ALLOW", "'socket'", IF(ARG(0, "GT", 40, 0)))),
		DENYING(RULE("ALLOW", "'read','socketcall'", "") ","
			RULE("ALLOW", "'socket'", IF(ARG(0, "LE", 10, 0))) ","
			RULE("ALLOW", "'socket'", IF(ARG(0, "GE", 33, 0)))),
		/* Podman 4's. */
		DENYING(RULE("ALLOW", "'read','socketcall','getsockopt'", "") ","
			NO_AUDIT ","
			RULE("ALLOW", "'socket'", IF(ARG(2, "NE", 9, 0)) WITHOUT_CAP) ","
			RULE("ALLOW", "'socket'", IF(ARG(0, "NE", 16, 0)) WITHOUT_CAP) ","
			RULE("ALLOW", "'socket'", WITH_CAP)),
	};
	/* clang-format on */

	foreach (profile, profiles) {
		cleanup_free char *json = requote(strdup(*profile));
		cleanup_free char *result = merge(json, ALL_TRAPS);

		check_merged(json, result, 0);
	}
}

static bool denies_audit;

/* By what the base's author meant, since libseccomp lets some of its denials lose. */
static void check_socket(const struct call *call)
{
	const __u64 *args = call->data.args;
	uint32_t after = bpf_run(&merged, call, NULL);

	if (!is_one_of(call->name, "socket"))
		check_call(call);
	else if (args[0] == AF_VSOCK)
		expect_action(call, after, SCMP_ACT_ERRNO(EACCES));
	else if (denies_audit && args[0] == AF_NETLINK && args[2] == NETLINK_AUDIT)
		expect_action(call, after, SCMP_ACT_ERRNO(EINVAL));
	else if (!runs(after) && after != SCMP_ACT_NOTIFY)
		assert_true(args[0] >= 64 &&
			    (args[0] % 64 == AF_VSOCK || args[0] % 64 == AF_NETLINK));
	else if ((int)args[0] == AF_VSOCK)
		fail_msg("family %#llx is allowed", args[0]);
	else
		expect_action(call, after, expected_action(call, merged_traps));
}

TEST(denial_of_a_family_wins_over_rules_that_allow_it)
{
	/* clang-format off */
	static const struct {
		const char *json;
		int socketcall_errno;
	} cases[] = {
		/* The shape of Podman 5.8's. */
		{ DENYING(RULE("ALLOW", "'read','socketcall'", "") "," NO_VSOCK "," NO_AUDIT ","
			  RULE("ALLOW", "'socket'", IF(ARG(0, "EQ", 16, 0) "," ARG(2, "NE", 9, 0)) WITHOUT_CAP) ","
			  RULE("ALLOW", "'socket'", IF(ARG(0, "NE", 16, 0)) WITHOUT_CAP) ","
			  RULE("ALLOW", "'socket'", IF(ARG(0, "NE", 40, 0)) WITH_CAP)) },
		{ DENYING(RULE("ALLOW", USUAL ",'socketcall'", "") "," NO_VSOCK) },
		{ ALLOWING(NO_VSOCK), EOPNOTSUPP },
	};
	/* clang-format on */

	foreach (c, cases) {
		cleanup_free char *json = requote(strdup(c->json));
		cleanup_free char *result = merge(json, ALL_TRAPS);

		socketcall_action =
			c->socketcall_errno ? SCMP_ACT_ERRNO(c->socketcall_errno) : SCMP_ACT_NOTIFY;
		for (int capable = 0; capable <= !!strstr(json, "caps"); capable++) {
			denies_audit = !capable && strstr(json, "caps");
			load(&base, json, capable);
			load(&merged, result, capable);
			for_each_call(check_socket);
		}
	}
}

/* runc compiles the profile for every start and exec, and each such rule delays that. */
TEST(leaving_out_a_family_takes_fewer_rules_than_an_int_has_bits)
{
	static const char *const profiles[] = {
		DENYING(RULE("ALLOW", "'socket'", IF(ARG(0, "NE", 40, 0)))),
		DENYING(RULE("ALLOW", "'socket'", IF(ARG(0, "GT", 40, 0)))),
		DENYING(RULE("ALLOW", "'socket'", "") "," NO_VSOCK),
		DENYING(RULE("ALLOW", "'socket'", IF(ARG(0, "NE", 64, 0)))),
	};

	foreach (profile, profiles) {
		cleanup_free char *json = requote(strdup(*profile));
		cleanup_free char *result = merge(json, ALL_TRAPS);
		cJSON *merged_profile = cJSON_Parse(result);

		assert_in_range(cJSON_GetArraySize(get(merged_profile, "syscalls")), 2, 20);
		cJSON_Delete(merged_profile);
	}
}

TEST(base_with_numbers_that_name_no_family_merges)
{
	/* clang-format off */
	static const char *const profiles[] = {
		DENYING(RULE("ALLOW", "'read','socketcall','socket'", "") ","
			RULE("ERRNO", "'socket'", ",'errnoRet':13" IF(ARG(0, "EQ", 100, 0))) ","
			RULE("ERRNO", "'socket'", ",'errnoRet':22" IF(ARG(0, "EQ", 16, 0) "," ARG(2, "EQ", 9, 0)))),
		DENYING(RULE("ALLOW", "'read','socketcall'", "") ","
			RULE("ALLOW", "'socket'", IF(ARG(0, "GE", 64, 0) "," ARG(1, "NE", 3, 0)))),
	};
	/* clang-format on */

	foreach (profile, profiles) {
		cleanup_free char *json = requote(strdup(*profile));
		cleanup_free char *result = merge(json, ALL_TRAPS);

		assert_non_null(strstr(result, "socketcall"));
	}
}

/* libseccomp 2.5 miscompiles a filter whose only unconditional rule is for a pseudo call. */
#define READ RULE("ALLOW", "'read'", "")

static char *random_rule(const char *action, const char *name, int index, uint32_t bits)
{
	uint32_t mask = bits & random_bits();

	return format("{'action':'SCMP_ACT_%s','names':['%s'],'args':[{'index':%d,"
		      "'op':'SCMP_CMP_MASKED_EQ','value':%u,'valueTwo':%u}]}",
		      action, name, index, mask | 1, mask & (uint32_t)random_bits());
}

TEST(random_masks_merge_exactly)
{
	for (int round = 0; round < 8; round++) {
		const char *action = round % 2 ? "ALLOW" : "ERRNO";
		cleanup_free char *a = random_rule(action, "clone", 0, 0x10010400);
		cleanup_free char *b = random_rule(action, "sendto", 2 + round / 4, 0x20000003);
		cleanup_free char *c = random_rule(action, "setsockopt", 1 + round / 4, 0x7);
		cleanup_free char *json = requote(format(
			round % 2 ? DENYING("%s,%s,%s," READ) : ALLOWING("%s,%s,%s"), a, b, c));
		cleanup_free char *result = merge(json, NAMED);

		check_merged(json, result, EOPNOTSUPP);
	}
}

static void check_refused(const char *json, const char *path, const char *reason)
{
	struct b4ns_error error = { "" };
	char *result;
	int r = b4ns_filter_profile(&result, path, B4NS_TRAP_CORE, json, &error);

	expect(r == -EINVAL && strstr(error.message, reason), "%s gives %d: %s", json, r,
	       error.message);
}

TEST(what_cannot_be_merged_exactly_is_refused_with_the_reason)
{
	/* clang-format off */
	static const struct {
		const char *json, *reason;
	} cases[] = {
		{ "", "not valid JSON" },
		{ ALLOWING("") " x", "not valid JSON" },
		{ "[]", "no seccomp profile" },
		{ "{'linux':{'seccomp':{}}}", "no seccomp profile" },
		{ ALLOWING("1"), "no seccomp profile" },
		{ ALLOWING("{'names':['read']}"), "malformed" },
		{ ALLOWING(RULE("KILL", "7", "")), "malformed" },
		{ "{'defaultAction':'SCMP_ACT_TRACE'}", "defaultAction" },
		{ "{'defaultAction':'SCMP_ACT_ALLOW','listenerPath':'/other'}", "listenerPath" },
		{ "{'defaultAction':'SCMP_ACT_ALLOW','syscalls':[],'Syscalls':[]}", "given twice" },
		{ "{'defaultAction':'SCMP_ACT_ALLOW','listenerMetadata':'--traps=x'}", "its traps" },
		{ ALLOWING(RULE("NOTIFY", "'mknod'", "")), "one listener" },
		{ ALLOWING(RULE("TRACE", "'connect'", "")), "connect is left to a tracer" },
		{ ALLOWING(RULE("KILL", "'read'", IF(ARG(0, "EQ", 9007199254740993, 0)))), "rounded" },
		{ ALLOWING(RULE("KILL", "'bind'", WITH_CAP)), "bind has a rule" },
		{ ALLOWING(RULE("KILL", "'bind'", IF(ARG(0, "NE", 3, 0)))), "bind has a rule" },
		{ ALLOWING(RULE("KILL", "'setsockopt'", IF(ARG(1, "EQ", 6, 0)))), "trap around" },
		{ DENYING(RULE("ALLOW", "'clone'", IF(ARG(0, "NE", 0, 0)))), "tests too" },
		{ DENYING(RULE("ALLOW", "'bind'", IF(ARG(6, "EQ", 0, 0)))), "bad condition" },
		{ DENYING(RULE("ALLOW", "'bind'", IF(ARG(0, "EQ", 3, 0) "," ARG(0, "EQ", 4, 0)))),
		  "two on one argument" },
		{ DENYING(RULE("KILL", "'bind'", "") "," RULE("ALLOW", "'bind'", "")), "overlap" },
		{ DENYING(RULE("KILL", "'bind'", IF(ARG(0, "EQ", 3, 0)) WITH_CAP) ","
			  RULE("ALLOW", "'bind'", "")), "overlap" },
		{ DENYING(RULE("KILL", "'bind'", IF(ARG(0, "NE", 3, 0))) ","
			  RULE("ALLOW", "'bind'", "")), "overlap" },
		{ DENYING(RULE("KILL", "'bind'", IF(ARG(0, "EQ", 3, 0))) ","
			  RULE("ALLOW", "'bind'", IF(ARG(0, "LT", 9, 0)))), "overlap" },
	};
	/* clang-format on */
	cleanup_free char *once = merge(NULL, B4NS_TRAP_CORE);

	foreach (c, cases) {
		cleanup_free char *json = requote(strdup(c->json));

		check_refused(json, PATH, c->reason);
	}
	check_refused(once, PATH, "already uses");
	check_refused(NULL, "b4ns.sock", "absolute");
}

TEST(metadata_records_the_traps_and_other_members_survive)
{
	static const struct {
		unsigned traps;
		const char *before, *after;
	} cases[] = {
		{ B4NS_TRAP_CORE | B4NS_TRAP_LANDLOCK, "", "--traps=core" },
		{ NAMED, "-p 80:80", "--traps=core,names -p 80:80" },
		{ B4NS_TRAP_CORE, " --udp --traps=core,names ", "--traps=core --udp" },
		{ NAMED | B4NS_TRAP_UDP, "--traps=core", "--traps=core,names,udp" },
		{ ALL_TRAPS, "", "--traps=core,names,unix,udp,socket,dup,early" },
	};

	foreach (c, cases) {
		cleanup_free char *json = requote(
			format("{'defaultAction':'SCMP_ACT_ALLOW','listenerMetadata':'%s',\r\n"
			       "'future':999999999999999}\r\n",
			       c->before));
		cleanup_free char *result = merge(json, c->traps);
		cJSON *profile = cJSON_Parse(result);

		assert_string_equal(get(profile, "listenerPath")->valuestring, PATH);
		assert_string_equal(get(profile, "listenerMetadata")->valuestring, c->after);
		assert_int_equal(number(profile, "future", 0), 999999999999999);
		assert_int_equal(!!strstr(result, "getpeername"), !!(c->traps & B4NS_TRAP_NAMES));
		cJSON_Delete(profile);
	}
}

TEST(profile_without_a_listener_path_differs_only_in_having_no_listener)
{
	static const char *const accepted[] = {
		NULL,
		DENYING(RULE("ALLOW", USUAL, "")),
		"{'defaultAction':'SCMP_ACT_ALLOW','listenerPath':'','listenerMetadata':null}",
	};

	foreach (text, accepted) {
		cleanup_free char *json = *text ? requote(strdup(*text)) : NULL;
		cleanup_free char *with_path = merge(json, NAMED);
		cleanup_free char *without = NULL;

		assert_int_equal(b4ns_filter_profile(&without, NULL, NAMED, json, NULL), 0);

		cJSON *wanted = cJSON_Parse(with_path), *got = cJSON_Parse(without);

		cJSON_DeleteItemFromObject(wanted, "listenerPath");
		cJSON_DeleteItemFromObject(wanted, "listenerMetadata");
		assert_true(cJSON_Compare(wanted, got, true));
		cJSON_Delete(wanted);
		cJSON_Delete(got);
	}
}

TEST(listener_of_a_base_is_not_dropped_for_want_of_a_path)
{
	static const char *const members[] = { "listenerPath", "listenerMetadata" };

	foreach (member, members) {
		cleanup_free char *json =
			requote(format("{'defaultAction':'SCMP_ACT_ALLOW','%s':'/a'}", *member));

		check_refused(json, NULL, *member);
	}
}

TEST(damaged_base_gives_a_profile_or_a_message)
{
	int merges = 0;

	for (int round = 0; round < 3000; round++) {
		cleanup_free char *json = requote(strdup(random_item(bases).json));
		cleanup_free char *result = NULL;
		struct b4ns_error error = { "" };
		int r;

		mutate(json, strlen(json));
		r = b4ns_filter_profile(&result, PATH, NAMED, json, &error);
		expect(r == 0 ? !!strstr(result, "socketcall") : r == -EINVAL && *error.message,
		       "%s gives %d", json, r);
		merges += r == 0;
	}
	assert_in_range(merges, 100, 2900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(profile_alone_compiles_to_the_filter),
		cmocka_unit_test(merged_profile_keeps_each_denial_and_traps_the_rest),
		cmocka_unit_test(
			merged_profile_traps_the_calls_for_unix_and_udp_where_they_are_allowed),
		cmocka_unit_test(denial_of_a_family_wins_over_rules_that_allow_it),
		cmocka_unit_test(leaving_out_a_family_takes_fewer_rules_than_an_int_has_bits),
		cmocka_unit_test(base_with_numbers_that_name_no_family_merges),
		cmocka_unit_test(random_masks_merge_exactly),
		cmocka_unit_test(what_cannot_be_merged_exactly_is_refused_with_the_reason),
		cmocka_unit_test(metadata_records_the_traps_and_other_members_survive),
		cmocka_unit_test(
			profile_without_a_listener_path_differs_only_in_having_no_listener),
		cmocka_unit_test(listener_of_a_base_is_not_dropped_for_want_of_a_path),
		cmocka_unit_test(damaged_base_gives_a_profile_or_a_message),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
