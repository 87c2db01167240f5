/* SPDX-License-Identifier: MIT */
/* What b4ns-network reads from the command lines of pasta and slirp4netns. */
#include <stdio.h>

#include "engine/inspect.h"
#include "forwarder_options.h"
#include "unit.h"

#define PODMAN_PASTA                                                                               \
	"--dns-forward 169.254.1.1 -t none -u none -T none -U none --no-map-gw --quiet "           \
	"--netns /run/netns/a --map-guest-addr 169.254.1.2"

/* line is cut up, and must last as long as the options. */
static bool parse(struct forwarder_options *options, char *line)
{
	char *argv[128];
	int argc = 0;

	while ((argv[argc] = strtok_r(line, " ", &line)))
		argc++;
	return forwarder_options_parse(options, argc, argv);
}

static void print_ip(FILE *file, const char *label, const struct in6_addr *ip)
{
	fprintf(file, " %s%s", label, address_format(&(struct address){ *ip }).text);
}

/* To be freed. */
static char *summary(const struct forwarder_options *options)
{
	const struct forwarder *forwarder = &options->forwarder;
	char *text;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	assert_non_null(file);
	fprintf(file, "%s%s%s%s%s%s%s", options->target, forwarder->unknown[0] ? " unknown" : "",
		forwarder->no_tcp ? " no-tcp" : "", forwarder->no_udp ? " no-udp" : "",
		forwarder->no_ipv4 ? " no-4" : "", forwarder->no_ipv6 ? " no-6" : "",
		options->maps_gateway ? " gateway" : "");
	for (size_t i = 0; i < forwarder->translation_count; i++)
		print_ip(file, "host=", &forwarder->translations[i].from.ip);
	for (size_t i = 0; i < forwarder->name_server_count; i++)
		print_ip(file, "dns=", &forwarder->name_servers[i]);
	fclose(file);
	return text;
}

static const struct {
	const char *line, *summary;
} cases[] = {
	{ "/usr/bin/pasta --config-net " PODMAN_PASTA,
	  "/run/netns/a host=169.254.1.2:0 dns=169.254.1.1:0" },
	{ "pasta -t 80:80 --mtu=1500 -I eth9 --no-tcp -4 42", "42 no-tcp no-6 gateway" },
	{ "pasta.avx2 -q6 --no-udp --map-host-loopback ::9 --map-guest-addr none 42",
	  "42 no-udp no-4 gateway host=[::9]:0" },
	{ "pasta -o 192.0.2.1 --no-map-gw 42", "42 unknown" },
	{ "pasta -qo192.0.2.1 --no-map-gw 42", "42 unknown" },
	{ "pasta --outbound-if4=eth1 --no-map-gw 42", "42 unknown" },
	{ "pasta --next-years-option x " PODMAN_PASTA,
	  "/run/netns/a unknown host=169.254.1.2:0 dns=169.254.1.1:0" },
	{ "pasta --hostname --no-tcp --no-map-gw 42", "42" },
	{ "slirp4netns --mtu 65520 -r 3 --disable-host-loopback --enable-sandbox 42 tap0",
	  "42 no-6 host=10.0.2.2:0 host=255.255.255.255:0 dns=10.0.2.3:0" },
	{ "slirp4netns --cidr=10.9.8.0/24 --enable-ipv6 -c -e 4 --netns-type=path /run/netns/a "
	  "tap0",
	  "/run/netns/a host=10.9.8.2:0 host=255.255.255.255:0 host=[fd00::]:0 host=[ff02::1]:0 "
	  "dns=10.9.8.3:0" },
	{ "slirp4netns --outbound-addr=eth1 42",
	  "42 unknown no-6 host=10.0.2.2:0 host=255.255.255.255:0 dns=10.0.2.3:0" },
	{ "pasta --config-net" },
	{ "passwd 42" },
	{ "" },
};

TEST(each_command_line_is_read_as_its_program_reads_it)
{
	foreach (c, cases) {
		cleanup_free char *line = strdup(c->line);
		struct forwarder_options options;

		assert_int_equal(parse(&options, line), c->summary != NULL);
		if (!c->summary)
			continue;

		cleanup_free char *text = summary(&options);

		assert_string_equal(text, c->summary);
	}
}

TEST(a_damaged_command_line_stays_within_the_tables)
{
	unsigned understood = 0;

	for (int round = 0; round < 5000; round++) {
		cleanup_free char *line =
			format("%s %s %s", random_item(cases).line, PODMAN_PASTA, PODMAN_PASTA);
		struct forwarder_options options;
		const struct forwarder *forwarder = &options.forwarder;

		mutate(line, strlen(line));
		understood += parse(&options, line) && !forwarder->unknown[0];
		assert_in_range(forwarder->translation_count, 0,
				ARRAY_SIZE(forwarder->translations));
		assert_in_range(forwarder->name_server_count, 0,
				ARRAY_SIZE(forwarder->name_servers));
		assert_in_range(forwarder->subnet.bits, 0, 128);
	}
	assert_in_range(understood, 50, 4950);
}

TEST(an_engines_bundle_is_known_by_its_path)
{
	assert_true(bundle_belongs_to_engine("/home/a/storage/overlay-containers/0123/userdata"));
	assert_true(bundle_belongs_to_engine("/var/tmp/buildah1234567"));
	assert_true(bundle_belongs_to_engine(
		"/run/containerd/io.containerd.runtime.v2.task/moby/0123"));
	assert_false(bundle_belongs_to_engine("/home/a/my-containers/web"));
	assert_false(bundle_belongs_to_engine(""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_command_line_is_read_as_its_program_reads_it),
		cmocka_unit_test(a_damaged_command_line_stays_within_the_tables),
		cmocka_unit_test(an_engines_bundle_is_known_by_its_path),
	};

	return cmocka_run_group_tests(tests, drop_root, NULL);
}
