/* SPDX-License-Identifier: MIT */
#include "forwarder_options.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

/* Beside the letters. */
enum {
	HARMLESS = 256, /* it does not change where a connection ends, or from which address */
	NETNS,
	NO_TCP,
	NO_UDP,
	NO_MAP_GW,
	MAP_LOOPBACK,
	MAP_GUEST,
	DNS_FORWARD,
	CIDR,
};

/* clang-format off */
static const struct option pasta_options[] = {
	{ "netns", 1, NULL, NETNS },			{ "no-map-gw", 0, NULL, NO_MAP_GW },
	{ "map-host-loopback", 1, NULL, MAP_LOOPBACK },	{ "map-guest-addr", 1, NULL, MAP_GUEST },
	{ "dns-forward", 1, NULL, DNS_FORWARD },
	{ "no-tcp", 0, NULL, NO_TCP },			{ "no-udp", 0, NULL, NO_UDP },
	{ "ipv4-only", 0, NULL, '4' },			{ "ipv6-only", 0, NULL, '6' },
	{ "interface", 1, NULL, 'i' },			{ "outbound", 1, NULL, 'o' },
	{ "outbound-if4", 1, NULL, 'o' },		{ "outbound-if6", 1, NULL, 'o' },
#define FLAG(name) { name, no_argument, NULL, HARMLESS }
#define VALUE(name) { name, required_argument, NULL, HARMLESS }
	FLAG("config-net"), FLAG("debug"), FLAG("dhcp-dns"), FLAG("dhcp-search"), FLAG("foreground"),
	FLAG("freebind"), FLAG("host-lo-to-ns-lo"), FLAG("netns-only"), FLAG("no-copy-addrs"),
	FLAG("no-copy-routes"), FLAG("no-dhcp"), FLAG("no-dhcpv6"), FLAG("no-icmp"), FLAG("no-ndp"),
	FLAG("no-netns-quit"), FLAG("no-ra"), FLAG("no-splice"), FLAG("quiet"), FLAG("stderr"),
	FLAG("trace"),
	VALUE("address"), VALUE("dns"), VALUE("dns-host"), VALUE("fqdn"), VALUE("gateway"),
	VALUE("hostname"), VALUE("log-file"), VALUE("log-size"), VALUE("mac-addr"), VALUE("mtu"),
	VALUE("netmask"), VALUE("ns-ifname"), VALUE("ns-mac-addr"), VALUE("pcap"), VALUE("pid"),
	VALUE("search"), VALUE("tcp-ns"), VALUE("tcp-ports"), VALUE("udp-ns"), VALUE("udp-ports"),
	VALUE("userns"),
	{ 0 },
};

static const struct option slirp_options[] = {
	{ "cidr", 1, NULL, CIDR },			{ "enable-ipv6", 0, NULL, '6' },
	{ "outbound-addr", 1, NULL, 'o' },		{ "outbound-addr6", 1, NULL, 'o' },
	FLAG("configure"), FLAG("disable-dns"), FLAG("disable-host-loopback"), FLAG("enable-sandbox"),
	FLAG("enable-seccomp"),
	VALUE("api-socket"), VALUE("exit-fd"), VALUE("macaddress"), VALUE("mtu"),
	VALUE("netns-type"), VALUE("ready-fd"), VALUE("userns-path"),
	{ 0 },
};
/* clang-format on */

static void note_unknown(struct forwarder *forwarder, const char *what)
{
	if (!forwarder->unknown[0])
		snprintf(forwarder->unknown, sizeof(forwarder->unknown), "its forwarder has %s",
			 what);
}

static void add_translation(struct forwarder *forwarder, struct subnet from,
			    const struct in6_addr *to)
{
	if (forwarder->translation_count == ARRAY_SIZE(forwarder->translations))
		note_unknown(forwarder, "too many mapped addresses");
	else
		forwarder->translations[forwarder->translation_count++] =
			(struct translation){ from, *to };
}

void forwarder_translate(struct forwarder *forwarder, const struct in6_addr *from,
			 const struct in6_addr *to)
{
	add_translation(forwarder, (struct subnet){ *from, 128 }, to);
}

static void map_address(struct forwarder *forwarder, const char *text, bool to_loopback)
{
	struct in6_addr from;

	/* The other value is "none". */
	if (!ip_parse(&from, text))
		return;

	const struct in6_addr to = (to_loopback ? ip_loopback : ip_any)(ip_is_v4(&from));

	forwarder_translate(forwarder, &from, &to);
}

static void add_name_server(struct forwarder *forwarder, const struct in6_addr *ip)
{
	if (forwarder->name_server_count == ARRAY_SIZE(forwarder->name_servers))
		note_unknown(forwarder, "too many name servers");
	else
		forwarder->name_servers[forwarder->name_server_count++] = *ip;
}

static void forward_dns(struct forwarder *forwarder, const char *text)
{
	struct in6_addr ip;

	if (ip_parse(&ip, text))
		add_name_server(forwarder, &ip);
}

static void parse_pasta(struct forwarder_options *options, int argc, char **argv)
{
	static const char letters[] = "46defqa:g:i:l:m:n:o:p:t:u:D:H:I:M:P:S:T:U:";
	struct forwarder *forwarder = &options->forwarder;

	options->maps_gateway = true;
	for (int option; (option = getopt_long(argc, argv, letters, pasta_options, NULL)) >= 0;) {
		forwarder->no_tcp |= option == NO_TCP;
		forwarder->no_udp |= option == NO_UDP;
		forwarder->no_ipv4 |= option == '6';
		forwarder->no_ipv6 |= option == '4';
		if (option == NETNS)
			options->target = optarg;
		else if (option == NO_MAP_GW)
			options->maps_gateway = false;
		else if (option == MAP_LOOPBACK || option == MAP_GUEST)
			map_address(forwarder, optarg, option == MAP_LOOPBACK);
		else if (option == DNS_FORWARD)
			forward_dns(forwarder, optarg);
		else if (option == 'o' || option == 'i')
			note_unknown(forwarder, "an outbound address or link");
		else if (option == '?')
			note_unknown(forwarder, "an unknown option");
	}
	if (!options->target && optind < argc)
		options->target = argv[optind];
}

static struct subnet parse_subnet(const char *text, const char *bits)
{
	struct subnet subnet = { .bits = strtoul(bits, NULL, 10) };

	if (ip_parse(&subnet.ip, text) && ip_is_v4(&subnet.ip))
		subnet.bits += IPV4_PREFIX_BITS;
	if (subnet.bits > 128)
		subnet.bits = 128;
	return subnet;
}

/* libslirp takes the second address for the host and the third for DNS. */
static void lay_out_slirp(struct forwarder *forwarder, struct subnet subnet)
{
	const in_addr_t first = ntohl(subnet_first(&subnet).s6_addr32[3]);
	const struct in6_addr host = ip_from_v4(htonl(first + 2));
	const struct in6_addr name_server = ip_from_v4(htonl(first + 3));
	const struct in6_addr loopback = ip_loopback(true);

	forwarder->has_subnet = true;
	forwarder->subnet = subnet;
	forwarder_translate(forwarder, &host, &loopback);
	add_name_server(forwarder, &name_server);
}

static void parse_slirp(struct forwarder_options *options, int argc, char **argv)
{
	struct forwarder *forwarder = &options->forwarder;
	struct subnet subnet = parse_subnet("10.0.2.0", "24");

	forwarder->no_ipv6 = true;
	for (int option;
	     (option = getopt_long(argc, argv, "6ca:e:m:r:", slirp_options, NULL)) >= 0;) {
		if (option == '6') {
			forwarder->no_ipv6 = false;
		} else if (option == CIDR) {
			const char *address = strsep(&optarg, "/");

			subnet = parse_subnet(address, optarg ?: "24");
		} else if (option == 'o') {
			note_unknown(forwarder, "an outbound address or link");
		} else if (option == '?') {
			note_unknown(forwarder, "an unknown option");
		}
	}
	lay_out_slirp(forwarder, subnet);
	/* These lead to the host's loopback too. */
	map_address(forwarder, "255.255.255.255", true);
	if (!forwarder->no_ipv6) {
		add_translation(forwarder, parse_subnet("fd00::", "64"), &in6addr_loopback);
		map_address(forwarder, "ff02::1", true);
	}
	if (optind < argc)
		options->target = argv[optind];
}

bool options_parse(struct forwarder_options *options, int argc, char **argv)
{
	const char *slash = argc ? strrchr(argv[0], '/') : NULL;
	const char *name = slash ? slash + 1 : argc ? argv[0] : "";

	*options = (struct forwarder_options){ 0 };
	optind = 0;
	opterr = 0;
	if (!strcmp(name, "pasta") || !strcmp(name, "pasta.avx2"))
		parse_pasta(options, argc, argv);
	else if (!strcmp(name, "slirp4netns"))
		parse_slirp(options, argc, argv);
	return options->target != NULL;
}

void options_assume(struct forwarder *forwarder)
{
	*forwarder = (struct forwarder){ 0 };
	lay_out_slirp(forwarder, parse_subnet("10.0.2.0", "24"));
	map_address(forwarder, "169.254.1.2", true);
	forward_dns(forwarder, "169.254.1.1");
}
