/* SPDX-License-Identifier: MIT */
/*
 * Parses as the forwarders themselves do, with getopt_long. An option that is not listed here might
 * change where a connection ends, so it keeps the container's connections unswitched.
 */
#include "forwarder_options.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

/* What getopt_long returns for the options that have no letter. */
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
#define FLAG(text) { .name = (text), .has_arg = no_argument, .val = HARMLESS }
#define VALUE(text) { .name = (text), .has_arg = required_argument, .val = HARMLESS }

static const struct option pasta_options[] = {
	{ "netns", required_argument, NULL, NETNS },
	{ "no-map-gw", no_argument, NULL, NO_MAP_GW },
	{ "map-host-loopback", required_argument, NULL, MAP_LOOPBACK },
	{ "map-guest-addr", required_argument, NULL, MAP_GUEST },
	{ "dns-forward", required_argument, NULL, DNS_FORWARD },
	{ "no-tcp", no_argument, NULL, NO_TCP },
	{ "no-udp", no_argument, NULL, NO_UDP },
	{ "ipv4-only", no_argument, NULL, '4' },
	{ "ipv6-only", no_argument, NULL, '6' },
	{ "interface", required_argument, NULL, 'i' },
	{ "outbound", required_argument, NULL, 'o' },
	{ "outbound-if4", required_argument, NULL, 'o' },
	{ "outbound-if6", required_argument, NULL, 'o' },
	FLAG("config-net"), FLAG("debug"), FLAG("dhcp-dns"), FLAG("dhcp-search"),
	FLAG("foreground"), FLAG("freebind"), FLAG("host-lo-to-ns-lo"), FLAG("netns-only"),
	FLAG("no-copy-addrs"), FLAG("no-copy-routes"), FLAG("no-dhcp"), FLAG("no-dhcpv6"),
	FLAG("no-icmp"), FLAG("no-ndp"), FLAG("no-netns-quit"), FLAG("no-ra"), FLAG("no-splice"),
	FLAG("quiet"), FLAG("stderr"), FLAG("trace"),
	VALUE("address"), VALUE("dns"), VALUE("dns-host"), VALUE("fqdn"), VALUE("gateway"),
	VALUE("hostname"), VALUE("log-file"), VALUE("log-size"), VALUE("mac-addr"), VALUE("mtu"),
	VALUE("netmask"), VALUE("ns-ifname"), VALUE("ns-mac-addr"), VALUE("pcap"), VALUE("pid"),
	VALUE("search"), VALUE("tcp-ns"), VALUE("tcp-ports"), VALUE("udp-ns"), VALUE("udp-ports"),
	VALUE("userns"),
	{ 0 },
};

static const struct option slirp_options[] = {
	{ "cidr", required_argument, NULL, CIDR },
	{ "enable-ipv6", no_argument, NULL, '6' },
	{ "outbound-addr", required_argument, NULL, 'o' },
	{ "outbound-addr6", required_argument, NULL, 'o' },
	FLAG("configure"), FLAG("disable-dns"), FLAG("disable-host-loopback"),
	FLAG("enable-sandbox"), FLAG("enable-seccomp"),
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
			(struct translation){ .from = from, .to = *to };
}

void forwarder_translate(struct forwarder *forwarder, const struct in6_addr *from,
			 const struct in6_addr *to)
{
	add_translation(forwarder, (struct subnet){ .ip = *from, .bits = 128 }, to);
}

/* target is ip_loopback, or ip_any for the address of the served namespace. */
static void map_address(struct forwarder *forwarder, const char *text,
			struct in6_addr (*target)(bool v4))
{
	struct in6_addr from;

	/* pasta also takes "none". */
	if (!ip_parse(&from, text))
		return;

	const struct in6_addr to = target(ip_is_v4(&from));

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

static void apply_pasta_option(struct forwarder_options *options, int option, const char *value)
{
	struct forwarder *forwarder = &options->forwarder;

	switch (option) {
	case NETNS:
		options->target = value;
		break;
	case NO_TCP:
		forwarder->no_tcp = true;
		break;
	case NO_UDP:
		forwarder->no_udp = true;
		break;
	case '4':
		forwarder->no_ipv6 = true;
		break;
	case '6':
		forwarder->no_ipv4 = true;
		break;
	case NO_MAP_GW:
		options->maps_gateway = false;
		break;
	case MAP_LOOPBACK:
		map_address(forwarder, value, ip_loopback);
		break;
	case MAP_GUEST:
		map_address(forwarder, value, ip_any);
		break;
	case DNS_FORWARD:
		forward_dns(forwarder, value);
		break;
	case 'i':
	case 'o':
		note_unknown(forwarder, "an outbound address or link");
		break;
	case '?':
		note_unknown(forwarder, "an unknown option");
		break;
	default: /* HARMLESS, and the other letters */
		break;
	}
}

static void parse_pasta(struct forwarder_options *options, int argc, char **argv)
{
	static const char letters[] = "46defqa:g:i:l:m:n:o:p:t:u:D:H:I:M:P:S:T:U:";
	int option;

	options->maps_gateway = true;
	while ((option = getopt_long(argc, argv, letters, pasta_options, NULL)) >= 0)
		apply_pasta_option(options, option, optarg);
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

/* In its subnet, libslirp has the host at .2 and its name server at .3. */
static void set_slirp_subnet(struct forwarder *forwarder, struct subnet subnet)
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
	int option;

	forwarder->no_ipv6 = true;
	while ((option = getopt_long(argc, argv, "6ca:e:m:r:", slirp_options, NULL)) >= 0) {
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
	set_slirp_subnet(forwarder, subnet);
	/* These lead to the host's loopback too. */
	map_address(forwarder, "255.255.255.255", ip_loopback);
	if (!forwarder->no_ipv6) {
		add_translation(forwarder, parse_subnet("fd00::", "64"), &in6addr_loopback);
		map_address(forwarder, "ff02::1", ip_loopback);
	}
	if (optind < argc)
		options->target = argv[optind];
}

bool forwarder_options_parse(struct forwarder_options *options, int argc, char **argv)
{
	*options = (struct forwarder_options){ 0 };
	if (argc == 0)
		return false;

	const char *slash = strrchr(argv[0], '/');
	const char *name = slash ? slash + 1 : argv[0];

	optind = 0; /* makes getopt_long start afresh */
	opterr = 0;
	if (!strcmp(name, "pasta") || !strcmp(name, "pasta.avx2"))
		parse_pasta(options, argc, argv);
	else if (!strcmp(name, "slirp4netns"))
		parse_slirp(options, argc, argv);
	return options->target != NULL;
}

void forwarder_assume_defaults(struct forwarder *forwarder)
{
	*forwarder = (struct forwarder){ 0 };
	set_slirp_subnet(forwarder, parse_subnet("10.0.2.0", "24"));
	map_address(forwarder, "169.254.1.2", ip_loopback);
	forward_dns(forwarder, "169.254.1.1");
}
