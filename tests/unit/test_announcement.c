/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <sys/stat.h>

#include "directory.h"
#include "peers/announcement.h"

#define ENTRY(local, port, host, mac)                                                              \
	"{'local':{'ip':'" local "','port':" port "},'host':{'ip':'" host "','port':8080},"        \
	"'mac':'" mac "'}"
#define GOOD ENTRY("198.18.0.2", "80", "0.0.0.0", "2:0:0:0:0:1")

static struct announced got[ANNOUNCEMENT_MAX + 1];
static size_t count;

static int collect(void *data, uint64_t token, const struct announced *entry)
{
	assert_int_equal(token, *(uint64_t *)data);
	got[count++] = *entry;
	return 0;
}

static size_t read_from(uint64_t token)
{
	count = 0;
	assert_int_equal(announcements_read(directory, collect, &token), 0);
	return count;
}

static size_t read_text(uint64_t token, const char *text)
{
	cleanup_close int fd = openat(directory, token_file(token, ".json").text,
				      O_WRONLY | O_CREAT | O_TRUNC, 0600);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	return read_from(token);
}

static void make_ipv4(struct b4ns_endpoint *endpoint)
{
	const struct in6_addr ip = ip_from_bytes(AF_INET, endpoint->ip);

	memcpy(endpoint->ip, &ip, sizeof(ip));
}

static bool is_routable(const struct b4ns_endpoint *endpoint)
{
	const struct address address = address_from_endpoint(endpoint);

	return ip_is_routable(&address.ip);
}

static struct announced random_entry(void)
{
	struct announced entry;

	for (size_t i = 0; i < sizeof(entry); i++)
		((uint8_t *)&entry)[i] = random_bits() | 1;
	entry.local.ip[0] = 0x20;
	if (random_bits() % 2)
		make_ipv4(&entry.local);
	if (random_bits() % 2)
		make_ipv4(&entry.host);
	return entry;
}

TEST(whatever_is_written_is_read_back_up_to_the_limit)
{
	static const size_t counts[] = { 0, 1, 7, ANNOUNCEMENT_MAX };
	static struct announced entries[ANNOUNCEMENT_MAX + 1];
	uint64_t token;
	cleanup_close int lock = join(&token);

	foreach (n, counts) {
		for (size_t i = 0; i < *n; i++)
			entries[i] = random_entry();
		assert_int_equal(announcement_write(directory, token, entries, *n), 0);
		assert_int_equal(read_from(token), *n);
		assert_memory_equal(got, entries, *n * sizeof(*got));
	}
	assert_int_equal(announcement_write(directory, token, entries, ARRAY_SIZE(entries)),
			 -E2BIG);
	assert_int_equal(read_from(token), ANNOUNCEMENT_MAX);
}

TEST(bad_entry_is_skipped_and_the_rest_are_kept)
{
	static const char *const bad[] = {
		ENTRY("127.0.0.1", "80", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("::ffff:127.0.0.1", "80", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("0.0.0.0", "80", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("169.254.0.2", "80", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("224.0.0.1", "80", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("::1", "80", "::", "2:0:0:0:0:1"),
		ENTRY("fe80::1", "80", "::", "2:0:0:0:0:1"),
		ENTRY("ff02::1", "80", "::", "2:0:0:0:0:1"),
		ENTRY("198.18.0.2", "0", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("198.18.0.2", "65616", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("198.18.0.2", "80.5", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("198.18.0.2", "'80'", "0.0.0.0", "2:0:0:0:0:1"),
		ENTRY("198.18.0.2", "80", "localhost", "2:0:0:0:0:1"),
		ENTRY("198.18.0.2", "80", "0.0.0.0", "2:0:0"),
		"null",
		"[" GOOD "]",
	};
	uint64_t token;
	cleanup_close int lock = join(&token);

	foreach (entry, bad) {
		cleanup_free char *text = requote(format("[%s,\r\n " GOOD "]", *entry));

		expect(read_text(token, text) == 1, "%zu entries from %s", count, text);
	}
}

TEST(bad_file_is_skipped)
{
	static const char *const bad[] = { "", "[" GOOD, "[" GOOD "]x", "{'a':" GOOD "}" };
	cleanup_free char *huge = requote(format("[" GOOD "]%*s", 256 * ANNOUNCEMENT_MAX, ""));
	uint64_t token;
	cleanup_close int lock = join(&token);
	const struct token_file name = token_file(token, ".json");

	foreach (file, bad) {
		cleanup_free char *text = requote(strdup(*file));

		expect(read_text(token, text) == 0, "accepted %s", text);
	}
	assert_int_equal(read_text(token, huge), 0);
	huge[1000] = '\0';
	assert_int_equal(read_text(token, huge), 1);

	assert_return_code(unlinkat(directory, name.text, 0), errno);
	assert_return_code(mkfifoat(directory, name.text, 0600), errno);
	assert_int_equal(read_from(token), 0);
}

TEST(dead_neighbour_is_skipped_and_removed)
{
	const struct announced entry = random_entry();
	uint64_t token;
	int lock = join(&token);

	assert_int_equal(announcement_write(directory, token, &entry, 1), 0);
	assert_int_equal(read_from(token), 1);
	close(lock);
	assert_int_equal(read_from(token), 0);
	assert_int_equal(faccessat(directory, token_file(token, ".json").text, F_OK, 0), -1);
}

TEST(neighbour_whose_lock_cannot_be_read_is_skipped_but_kept)
{
	const struct announced entry = random_entry();
	uint64_t token;
	cleanup_close int lock = join(&token);

	assert_int_equal(announcement_write(directory, token, &entry, 1), 0);
	assert_int_equal(fchmod(lock, 0), 0);
	assert_int_equal(read_from(token), 0);
	assert_int_equal(fchmod(lock, 0600), 0);
	assert_int_equal(read_from(token), 1);
}

TEST(damaged_file_gives_only_entries_that_are_valid)
{
	uint64_t token;
	cleanup_close int lock = join(&token);
	size_t outcomes[3] = { 0 };

	for (int i = 0; i < 3000; i++) {
		char text[] = "[" GOOD "," ENTRY("2001:db8::2", "65535", "::", "a:b:c:d:e:f") "]";

		mutate(requote(text), strlen(text));
		assert_in_range(read_text(token, text), 0, 2);
		outcomes[count]++;
		for (const struct announced *e = got; e < got + count; e++)
			expect(is_routable(&e->local) && e->local.port && e->host.port,
			       "an invalid entry from %s", text);
	}
	foreach (outcome, outcomes)
		assert_true(*outcome > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whatever_is_written_is_read_back_up_to_the_limit),
		cmocka_unit_test(bad_entry_is_skipped_and_the_rest_are_kept),
		cmocka_unit_test(bad_file_is_skipped),
		cmocka_unit_test(dead_neighbour_is_skipped_and_removed),
		cmocka_unit_test(neighbour_whose_lock_cannot_be_read_is_skipped_but_kept),
		cmocka_unit_test(damaged_file_gives_only_entries_that_are_valid),
	};

	return cmocka_run_group_tests(tests, make_directory, remove_directory);
}
