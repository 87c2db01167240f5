/* SPDX-License-Identifier: MIT */
/* Which announcements become shortcuts. Nothing here sends a packet. */
#include "candidates.h"
#include "directory.h"
#include "peers/shortcuts.h"

#define SENT 0 /* the time of every probe */

static struct network network;
static struct candidates candidates;

static struct in6_addr ip_of(const char *text)
{
	struct in6_addr ip;

	assert_true(ip_parse(&ip, text));
	return ip;
}

static struct b4ns_endpoint at(const char *ip, uint16_t port)
{
	return address_to_endpoint(&(struct address){ .ip = ip_of(ip), .port = port });
}

static struct interface_address own(const char *ip, unsigned bits)
{
	return (struct interface_address){ .ip = ip_of(ip),
					   .subnet = { .ip = ip_of(ip), .bits = bits } };
}

static void reread(void)
{
	network.addresses[0] = own("198.18.0.2", IPV4_PREFIX_BITS + 23);
	network.addresses[1] = own("2001:db8::2", 64);
	network.count = 2;
	assert_int_equal(candidates_read(&candidates, directory, &network), 0);
}

/* A new neighbour with one listener. Each candidate then has a probe under way. */
static int announce(uint64_t *token, const char *ip, const char *host, uint8_t mac)
{
	const struct announced entry = { at(ip, 80), at(host, 8080), { 2, mac } };
	int lock = join(token);

	assert_int_equal(announcement_write(directory, *token, &entry, 1), 0);
	reread();
	for (size_t i = 0; i < candidates.count; i++)
		candidates.list[i].syn =
			(struct syn){ at("198.18.0.2", 40000), entry.local, 7 + i };
	return lock;
}

static void confirm(const struct candidate *candidate, uint64_t sender)
{
	candidates_note_syn_ack(&candidates, &candidate->syn);
	candidates_note_confirmation(&candidates, &candidate->syn, sender);
}

/* The only shortcut, or one whose owner is 0. */
static struct shortcut shortcut(void)
{
	cleanup_close int file = candidates_table(&candidates);
	struct shortcut_table table = { 0 };

	assert_int_equal(write(file, "", 1), -1);
	assert_int_equal(shortcuts_map(&table, file), 0);
	assert_in_range(table.count, 0, 1);

	const struct shortcut peer =
		table.count ? table.entries[0] : (struct shortcut){ .owner = 0 };

	shortcuts_unmap(&table);
	return peer;
}

TEST(only_another_address_in_an_own_prefix_is_a_candidate)
{
	static const struct {
		const char *ip;
		size_t count;
	} cases[] = { { "198.18.0.3", 1 }, { "198.18.1.254", 1 }, { "198.18.2.3", 0 },
		      { "198.18.0.2", 0 }, { "2001:db8::3", 1 },  { "2001:db8:0:1::3", 0 },
		      { "2001:db8::2", 0 } };
	uint64_t token;

	foreach (c, cases) {
		cleanup_close int lock = announce(&token, c->ip, "0.0.0.0", 1);

		expect(candidates.count == c->count, "%zu for %s", candidates.count, c->ip);
	}
}

TEST(shortcut_needs_an_answer_and_the_owners_word_for_that_very_probe)
{
	enum {
		NONE,
		NO_ANSWER,
		STRANGER,
		SEQUENCE,
		SOURCE,
		PORT,
		FLAWS
	};
	uint64_t token;

	for (int flaw = NONE; flaw < FLAWS; flaw++) {
		cleanup_close int lock = announce(&token, "198.18.0.3", "0.0.0.0", 1);
		const uint64_t sender = token + (flaw == STRANGER);
		struct syn seen = candidates.list->syn;

		if (flaw != NO_ANSWER)
			candidates_note_syn_ack(&candidates, &seen);
		assert_int_equal(shortcut().owner, 0);
		seen.sequence += flaw == SEQUENCE;
		seen.from.ip[15] += flaw == SOURCE;
		seen.to.port += flaw == PORT;
		candidates_note_confirmation(&candidates, &seen, sender);
		expect(shortcut().owner == (flaw ? 0 : token), "flaw %d", flaw);
	}
}

TEST(wildcard_host_becomes_loopback_and_another_family_gives_no_shortcut)
{
	static const struct {
		const char *ip, *host, *reached;
	} cases[] = { { "198.18.0.3", "0.0.0.0", "127.0.0.1" },
		      { "198.18.0.3", "192.0.2.1", "192.0.2.1" },
		      { "2001:db8::3", "::", "::1" },
		      { "2001:db8::3", "0.0.0.0", "::" } };
	uint64_t token;

	foreach (c, cases) {
		cleanup_close int lock = announce(&token, c->ip, c->host, 1);

		confirm(candidates.list, token);

		const struct shortcut peer = shortcut();
		const struct address host = address_from_endpoint(&peer.host);

		assert_string_equal(ip_format(&host.ip).text, c->reached);
	}
}

TEST(shortcut_outlasts_a_rereading_and_one_lost_probe_but_not_two)
{
	uint64_t token;
	cleanup_close int lock = announce(&token, "198.18.0.3", "0.0.0.0", 1);

	confirm(candidates.list, token);
	reread();
	candidates_expire(&candidates, SENT + 2 * ROUND_MS);
	assert_int_equal(shortcut().owner, token);

	candidates.changed = false;
	assert_true(candidates_expire(&candidates, SENT + 3 * ROUND_MS) == INT64_MAX);
	assert_true(candidates.changed);
	assert_int_equal(shortcut().owner, 0);
}

TEST(port_that_two_neighbours_prove_goes_to_neither_until_one_dies)
{
	uint64_t first, second;
	cleanup_close int lock = announce(&first, "198.18.0.3", "0.0.0.0", 1);
	int other = announce(&second, "198.18.0.3", "0.0.0.0", 2);

	for (size_t i = 0; i < 2; i++)
		confirm(&candidates.list[i], candidates.list[i].owner);
	assert_int_equal(shortcut().owner, 0);
	close(other);
	candidates.changed = false;
	reread();
	assert_true(candidates.changed);
	assert_int_equal(shortcut().owner, first);
}

TEST(equal_address_and_mac_are_marked_on_both)
{
	uint64_t token;
	cleanup_close int lock = announce(&token, "198.18.0.3", "0.0.0.0", 1);

	for (int mac = 1; mac <= 2; mac++) {
		cleanup_close int other = announce(&token, "198.18.0.3", "0.0.0.0", mac);

		assert_int_equal(candidates.list[0].shares_mac + candidates.list[1].shares_mac,
				 mac == 1 ? 2 : 0);
	}
}

TEST(candidates_are_bounded)
{
	static struct announced entries[CANDIDATES_MAX + 1];
	uint64_t token;
	cleanup_close int lock = join(&token);

	foreach (entry, entries)
		*entry = (struct announced){ at("198.18.0.3", 1 + (entry - entries)),
					     at("0.0.0.0", 8080) };
	assert_int_equal(announcement_write(directory, token, entries, ARRAY_SIZE(entries)), 0);
	reread();
	assert_int_equal(candidates.count, CANDIDATES_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_another_address_in_an_own_prefix_is_a_candidate),
		cmocka_unit_test(shortcut_needs_an_answer_and_the_owners_word_for_that_very_probe),
		cmocka_unit_test(
			wildcard_host_becomes_loopback_and_another_family_gives_no_shortcut),
		cmocka_unit_test(shortcut_outlasts_a_rereading_and_one_lost_probe_but_not_two),
		cmocka_unit_test(port_that_two_neighbours_prove_goes_to_neither_until_one_dies),
		cmocka_unit_test(equal_address_and_mac_are_marked_on_both),
		cmocka_unit_test(candidates_are_bounded),
	};

	return cmocka_run_group_tests(tests, make_directory, remove_directory);
}
