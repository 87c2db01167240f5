/* SPDX-License-Identifier: MIT */
/* What b4ns-ports makes of pasta's command line and of rootlessport's configuration. */
#include <stdio.h>

#include "pasta_arguments.h"
#include "rootlessport_config.h"
#include "unit.h"

#define ROUNDS 20000
#define PODMANS_OPTIONS                                                                            \
	"--dns-forward 169.254.1.1 -T none -U none --no-map-gw --quiet --netns /run/n "            \
	"--map-guest-addr 169.254.1.2"
#define SETTINGS                                                                                   \
	"'NetNSPath':'/run/n','ExitFD':3,'ReadyFD':4,'TmpDir':'/t','ChildIP':'10.88.0.2',"         \
	"'ContainerID':'c','RootlessCNI':true"
#define MAPPING(ip, host_port, port, range, protocol)                                              \
	"{'host_ip':'" ip "','container_port':" #port ",'host_port':" #host_port                   \
	",'range':" #range ",'protocol':'" protocol "'}"
#define CONFIG(mappings) "{'Mappings':[" mappings "]," SETTINGS "}"
#define WEB MAPPING("", 8080, 80, 1, "tcp")

struct parser_case {
	const char *input;
	const char *offer; /* with spaces between the values; NULL for an obstacle */
	const char *rest;  /* the input without TCP, or a part of the obstacle */
};

static const struct parser_case pasta_cases[] = {
	{ "--config-net -t 8080-8080:80-80 -u none " PODMANS_OPTIONS, "8080:80",
	  "-t none --config-net -u none " PODMANS_OPTIONS },
	{ "-t 127.0.0.1/1-3:65533-65535 -u 53-53:53-53 --tcp-ports=::1/9-9:7-7 --mtu=1500",
	  "127.0.0.1:1-3:65533-65535 [::1]:9:7", "-t none -u 53-53:53-53 --mtu=1500" },
	{ "-t 0.0.0.0/1-1:2-2 -t ::/1-1:2-2", "0.0.0.0:1:2 [::]:1:2", "-t none" },
	{ "-t ::1/1-1:2-2 -t 3-3:2-2", "3:2 [::1]:1:2", "-t none" },
	{ "--hostname -t -t 1-1:2-2", "1:2", "-t none --hostname -t" },
	{ "-t 8080", NULL, "--tcp-ports 8080" },
	{ "-t auto", NULL, "auto" },
	{ "-t 1-2:1-1", NULL, "1-2:1-1" },
	{ "-t 2-1:2-1", NULL, "2-1:2-1" },
	{ "-t 0-0:1-1", NULL, "0-0:1-1" },
	{ "-t 65536-65536:1-1", NULL, "65536" },
	{ "-t 1-1:2-2,3", NULL, "1-1:2-2,3" },
	{ "-t %eth0/1-1:2-2", NULL, "%eth0" },
	{ "-t ::ffff:192.0.2.1/1-1:2-2", NULL, "::ffff" },
	{ "-t 1-1:2-2 --host-lo-to-ns-lo", NULL, "--host-lo-to-ns-lo" },
	{ "-t 1-1:2-2 --no-tcp", NULL, "--no-tcp" },
	{ "-t 1-1:2-2 -4", NULL, "-4" },
	{ "-t 1-1:2-2 -a 10.0.0.2", NULL, "-a" },
	{ "-t 1-1:2-2 --pid /p", NULL, "--pid" },
	{ "-t 1-1:2-2 -T auto", NULL, "auto" },
	{ "-t 1-1:2-2 --qui", NULL, "--qui" },
	{ "-t 1-1:2-2 --mtu", NULL, "--mtu" },
	{ "-t 1-1:2-2 --netns /a --netns /b", NULL, "--netns" },
};

static const struct parser_case rootlessport_cases[] = {
	{ CONFIG(WEB), "8080:80/any", CONFIG("") },
	{ CONFIG(MAPPING("0.0.0.0", 1, 2, 3, "tcp") "," MAPPING("::", 7, 8, 1, "tcp")),
	  "1-3:2-4/any 7:8/any", CONFIG("") },
	{ CONFIG(MAPPING("::1", 1, 2, 1, "tcp") "," MAPPING("", 53, 53, 1, "udp")), "[::1]:1:2/any",
	  CONFIG(MAPPING("", 53, 53, 1, "udp")) },
	{ CONFIG(MAPPING("127.0.0.1", 1, 2, 1, "tcp,udp")), "127.0.0.1:1:2/any",
	  CONFIG(MAPPING("127.0.0.1", 1, 2, 1, "udp")) },
	{ CONFIG(MAPPING("", 65535, 1, 2, "tcp")), NULL, "port" },
	{ CONFIG(MAPPING("", 1, 1, 0, "tcp")), NULL, "port" },
	{ CONFIG(MAPPING("", 1.5, 1, 1, "tcp")), NULL, "port" },
	{ CONFIG(MAPPING("fe80::1%eth0", 1, 1, 1, "tcp")), NULL, "address" },
	{ CONFIG(WEB "," MAPPING("", 1, 1, 1, "sctp")), NULL, "sctp" },
	{ CONFIG(WEB ",7"), NULL, "protocol" },
	{ CONFIG("{'protocol':'tcp','host_port':1,'container_port':1,'range':1,'proxy':true}"),
	  NULL, "proxy" },
	{ "{'Mappings':[" WEB "],'New':1," SETTINGS "}", NULL, "New" },
	{ "{'Mappings':[" WEB "]," SETTINGS ",'Mappings':[]}", NULL, "Mappings" },
	{ "{'Mappings':[" WEB "],'ExitFD':5,'ReadyFD':4,'ChildIP':'10.0.0.1'}", NULL, "descript" },
	{ "{'Mappings':[" WEB "],'ExitFD':3,'ReadyFD':4,'ChildIP':''}", NULL, "no address" },
};

/* To be freed. */
static char *offer_of(const struct mappings *mappings)
{
	size_t length;
	char *text = mappings_format(mappings, &length);

	assert_non_null(text);
	for (size_t i = 0; i + 1 < length; i++)
		if (!text[i])
			text[i] = ' ';
	return text;
}

static void check_case(const struct parser_case *row, const struct mappings *mappings)
{
	cleanup_free char *offer = offer_of(mappings);

	expect(mappings->has_tcp, "%s: no TCP", row->input);
	if (!row->offer) {
		expect(strstr(mappings->obstacle, row->rest), "%s: '%s'", row->input,
		       mappings->obstacle);
		return;
	}
	assert_string_equal(mappings->obstacle, "");
	assert_string_equal(offer, row->offer);
}

/* The arguments point into line. */
static void parse_line(struct pasta_arguments *arguments, char *line)
{
	const char *words[256];
	size_t count = 0;

	for (char *rest = line; (words[count] = strtok_r(rest, " ", &rest));)
		count++;
	assert_true(pasta_arguments_parse(arguments, words));
}

TEST(each_command_line_gives_its_offer_or_its_obstacle)
{
	foreach (row, pasta_cases) {
		cleanup_free char *line = strdup(row->input);
		struct pasta_arguments arguments;
		char rest[512] = "";
		int length = 0;

		parse_line(&arguments, line);
		check_case(row, &arguments.mappings);
		for (const char **word = arguments.without_tcp; *word; word++)
			length += snprintf(rest + length, sizeof(rest) - length, " %s", *word);
		if (row->offer)
			assert_string_equal(rest + 1, row->rest);
		pasta_arguments_clear(&arguments);
	}
}

TEST(each_configuration_gives_its_offer_or_its_obstacle)
{
	foreach (row, rootlessport_cases) {
		cleanup_free char *text = requote(strdup(row->input));
		cleanup_free char *rest = requote(strdup(row->rest));
		struct rootlessport_config config;

		rootlessport_config_parse(&config, text);
		check_case(row, &config.mappings);
		if (row->offer)
			assert_string_equal(config.without_tcp, rest);
		rootlessport_config_clear(&config);
	}
}

TEST(a_forwarder_without_tcp_ports_is_left_alone)
{
	static const char *const texts[] = { "", "[1]", "{'Mappings':null}",
					     CONFIG(MAPPING("", 53, 53, 1, "udp")) };
	char line[] = "--config-net --pid /p -t none -u 53-53:53-53 " PODMANS_OPTIONS;
	struct pasta_arguments arguments;

	parse_line(&arguments, line);
	assert_false(arguments.mappings.has_tcp);
	pasta_arguments_clear(&arguments);
	foreach (row, texts) {
		cleanup_free char *text = requote(strdup(*row));
		struct rootlessport_config config;

		rootlessport_config_parse(&config, text);
		expect(!config.mappings.has_tcp, "%s", text);
		rootlessport_config_clear(&config);
	}
}

static void assert_ports_in_range(const struct mappings *mappings)
{
	for (const struct mapping *it = mappings->tcp; it && it < mappings->tcp + mappings->count;
	     it++) {
		assert_in_range(it->count, 1, UINT16_MAX);
		assert_in_range(it->port, 1, UINT16_MAX + 1 - it->count);
		assert_in_range(it->host_port, 1, UINT16_MAX + 1 - it->count);
	}
}

TEST(whatever_command_line_is_offered_loses_its_tcp_ports_and_keeps_udp)
{
	int offered = 0;

	for (int round = 0; round < ROUNDS; round++) {
		cleanup_free char *line = strdup(random_item(pasta_cases).input);
		struct pasta_arguments first, second;

		mutate(line, strlen(line));
		parse_line(&first, line);
		if (first.mappings.has_tcp && !first.mappings.obstacle[0]) {
			offered++;
			assert_ports_in_range(&first.mappings);
			assert_true(pasta_arguments_parse(&second, first.without_tcp));
			assert_false(second.mappings.has_tcp);
			assert_int_equal(second.mappings.has_udp, first.mappings.has_udp);
			pasta_arguments_clear(&second);
		}
		pasta_arguments_clear(&first);
	}
	assert_true(offered > 0);
}

TEST(whatever_configuration_is_offered_loses_its_tcp_ports_and_keeps_udp)
{
	int offered = 0;

	for (int round = 0; round < ROUNDS; round++) {
		cleanup_free char *text = requote(strdup(random_item(rootlessport_cases).input));
		struct rootlessport_config first, second;

		mutate(text, strlen(text));
		rootlessport_config_parse(&first, text);
		if (first.mappings.has_tcp && !first.mappings.obstacle[0]) {
			offered++;
			assert_ports_in_range(&first.mappings);
			rootlessport_config_parse(&second, first.without_tcp);
			assert_false(second.mappings.has_tcp);
			assert_int_equal(second.mappings.has_udp, first.mappings.has_udp);
			rootlessport_config_clear(&second);
		}
		rootlessport_config_clear(&first);
	}
	assert_true(offered > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_command_line_gives_its_offer_or_its_obstacle),
		cmocka_unit_test(each_configuration_gives_its_offer_or_its_obstacle),
		cmocka_unit_test(a_forwarder_without_tcp_ports_is_left_alone),
		cmocka_unit_test(
			whatever_command_line_is_offered_loses_its_tcp_ports_and_keeps_udp),
		cmocka_unit_test(
			whatever_configuration_is_offered_loses_its_tcp_ports_and_keeps_udp),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
