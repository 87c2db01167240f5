/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "ask.h"

#define FILE_MAX (4 << 20)
#define CLEAN "deny 192.0.2.1:80\nallow 192.0.2.0/24\nroute 127.0.0.1:80=[::1]:1\npublish 8080:80\n"

static char path[] = "/tmp/b4ns-config-XXXXXX";
static int file;

static int make_file(void **state)
{
	return drop_root(state) < 0 || (file = mkstemp(path)) < 0;
}

static int remove_file(void **state __attribute__((unused)))
{
	return unlink(path);
}

static void save(const char *text, size_t length)
{
	assert_int_equal(pwrite(file, text, length, 0), length);
	assert_int_equal(ftruncate(file, (off_t)length), 0);
	start_afresh();
}

static uint64_t behaviour_of(const char *text)
{
	save(text, strlen(text));
	expect(try_set("config", path) == 0, "'%s': %s", text, error.message);
	return behaviour();
}

TEST(file_as_people_save_it_means_the_same_as_the_flags)
{
	static const char *const texts[] = {
		CLEAN,
		"deny=192.0.2.1:80\nallow=192.0.2.0/"
		"24\nroute=127.0.0.1:80=[::1]:1\npublish=8080:80",
		"--deny 192.0.2.1:80\n--allow=192.0.2.0/24\n--route 127.0.0.1:80=[::1]:1\n-p "
		"8080:80",
		"\xef\xbb\xbf"
		"Deny = 192.0.2.1:80\r\n\r\nALLOW\t192.0.2.0/24 \r\n"
		"\t route  127.0.0.1:80 = [::1]:1\r\n-p=8080:80\r\n",
		"# first\n\n  # allow ::/0\ndeny 192.0.2.1:80 # why\nallow 192.0.2.0/24\t#\n"
		"route 127.0.0.1:80=[::1]:1\n-p8080:80\n#",
		CLEAN "udp false\nignore-bind\nignore-bind = FALSE\n",
	};

	start_afresh();
	set("deny", "192.0.2.1:80");
	set("allow", "192.0.2.0/24");
	set("route", "127.0.0.1:80=[::1]:1");
	set("publish", "8080:80");

	const uint64_t wanted = behaviour();
	foreach (text, texts)
		expect(behaviour_of(*text) == wanted, "'%s' differs", *text);
	assert_int_not_equal(behaviour_of(strchr(CLEAN, '\n')), wanted);
}

TEST(empty_file_sets_nothing_and_a_bare_name_is_true)
{
	start_afresh();

	const uint64_t empty = behaviour();
	assert_int_equal(behaviour_of(""), empty);
	assert_int_equal(behaviour_of("\r\n# nothing\n \n"), empty);
	behaviour_of("--UDP \r\n");
	assert_true(b4ns_policy_traps(policy) & B4NS_TRAP_UDP);
}

TEST(rules_of_a_file_take_its_place_among_the_flags)
{
	save(CLEAN, strlen(CLEAN));
	set("deny", "192.0.2.2");
	set("config", path);
	set("deny", "192.0.2.3");
	assert_int_equal(ask("192.0.2.2", 80), DENIED);
	assert_int_equal(ask("192.0.2.3", 80), SWITCHED);
}

TEST(error_names_the_file_line_and_cause_and_changes_nothing)
{
	static const struct {
		const char *text;
		int line;
		const char *cause;
	} cases[] = {
		{ CLEAN "alow ::/0", 5, "alow" },
		{ "\r\n# note\r\n\r\ndeny 192.0.2\r\n", 4, "'192.0.2'" },
		{ CLEAN "deny\n", 5, "needs a value" },
		{ "deny = # later\n", 1, "needs a value" },
		{ "deny 192.0.2.1 192.0.2.2\n", 1, "192.0.2.1 192.0.2.2" },
		{ "= 192.0.2.1\n", 1, "" },
		{ "deny\u00a0host\n", 1, "no-break space" },
		{ "deny =\u00a0host\n", 1, "no-break space" },
		{ CLEAN "udp\n", 5, "UDP" },
		{ CLEAN "config /dev/null\n", 5, "config" },
		{ "publish unix:a.sock:80\n", 1, "absolute" },
		{ "route 127.0.0.1:80=unix:./a.sock\n", 1, "absolute" },
	};
	const uint64_t empty = behaviour_of("");

	foreach (c, cases) {
		cleanup_free char *place = format("%s:%d: ", path, c->line);

		save(c->text, strlen(c->text));
		expect_refusal("config", path, place);
		expect(strstr(error.message + strlen(place), c->cause), "'%s' lacks '%s'",
		       error.message, c->cause);
		assert_int_equal(behaviour(), empty);
	}
}

TEST(what_is_no_readable_file_is_named)
{
	static const char *const paths[] = { "/no/such/file", "/tmp", "/dev/zero" };

	start_afresh();
	foreach (name, paths)
		expect_refusal("config", *name, *name);
	expect_refusal("config", NULL, "needs a value");
	save("\xff\xfeu\0d\0p\0", 8);
	expect_refusal("config", path, "UTF-8");
}

TEST(four_mebibytes_is_the_limit)
{
	cleanup_free char *text = format("%*s\n", FILE_MAX, "deny ::/0");

	save(text, FILE_MAX + 1);
	expect_refusal("config", path, "4 MiB");
	save(text, FILE_MAX);
	set("config", path);
	assert_int_equal(ask("2001:db8::1", 80), DENIED);
}

TEST(damaged_file_is_taken_whole_or_not_at_all)
{
	const uint64_t empty = behaviour_of("");
	int accepted = 0;

	for (int round = 0; round < 3000; round++) {
		char text[] = "# a note\r\n--ignore = auto\n" CLEAN "-p unix:/tmp/a.sock:81";

		mutate(text, sizeof(text) - 1);
		save(text, sizeof(text) - 1);

		int r = try_set("config", path);
		expect(r == 0 || (r == -EINVAL && strstr(error.message, path)), "'%s' gives %d",
		       text, r);
		assert_int_equal(behaviour() == empty, r < 0);
		accepted += r == 0;
	}
	assert_in_range(accepted, 100, 2900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(file_as_people_save_it_means_the_same_as_the_flags),
		cmocka_unit_test(empty_file_sets_nothing_and_a_bare_name_is_true),
		cmocka_unit_test(rules_of_a_file_take_its_place_among_the_flags),
		cmocka_unit_test(error_names_the_file_line_and_cause_and_changes_nothing),
		cmocka_unit_test(what_is_no_readable_file_is_named),
		cmocka_unit_test(four_mebibytes_is_the_limit),
		cmocka_unit_test(damaged_file_is_taken_whole_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, make_file, remove_file);
}
