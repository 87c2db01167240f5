/* SPDX-License-Identifier: MIT */
/*
 * Translates the rules into three chains:
 *
 *   output  has the hook, and jumps to `egress`. It is added last, which puts the table in force.
 *   egress  the exemptions, the default rules, a jump to `own`, and an allow's implied denial
 *   own     the container's own rules
 */
#include "firewall.h"

#include <inttypes.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
/* After the C library's, with which they would clash. */
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_tables.h>

#include "base/cleanup.h"
#include "base/digest.h"
#include "nftables.h"
#include "probe_rule.h"

#define TABLE_PREFIX "b4ns-"
#define HOOK_CHAIN "output"
#define RULES_CHAIN "egress"
#define OWN_CHAIN "own"
#define MLD2_REPORT 143

struct ports {
	uint16_t first, last;
	uint8_t protocol; /* or 0 for all */
};

static const struct ports all_ports = { .first = 0, .last = UINT16_MAX };
static const struct ports dns_port = { .first = DNS_PORT, .last = DNS_PORT };

static void match_range(struct nft *nft, const void *first, const void *last, size_t length)
{
	if (memcmp(first, last, length) == 0) {
		nft_compare(nft, NFT_CMP_EQ, first, length);
		return;
	}
	nft_compare(nft, NFT_CMP_GTE, first, length);
	nft_compare(nft, NFT_CMP_LTE, last, length);
}

static void match_subnet(struct nft *nft, const struct subnet *subnet)
{
	const struct in6_addr first = subnet_first(subnet), last = subnet_last(subnet);
	bool v4 = ip_is_v4(&subnet->ip);
	size_t size = ip_size(&subnet->ip);
	size_t skip = sizeof(first) - size; /* the ::ffff: before an IPv4 address */

	nft_load_meta(nft, NFT_META_NFPROTO);
	nft_compare(nft, NFT_CMP_EQ, &(uint8_t){ v4 ? NFPROTO_IPV4 : NFPROTO_IPV6 }, 1);
	nft_load_payload(nft, NFT_PAYLOAD_NETWORK_HEADER,
			 v4 ? offsetof(struct iphdr, daddr) : offsetof(struct ip6_hdr, ip6_dst),
			 size);
	match_range(nft, first.s6_addr + skip, last.s6_addr + skip, size);
}

static void match_protocol(struct nft *nft, uint32_t operation, uint8_t protocol)
{
	nft_load_meta(nft, NFT_META_L4PROTO);
	nft_compare(nft, operation, &protocol, sizeof(protocol));
}

/* Every protocol that has ports keeps them where TCP does. ICMP has none. */
static void match_ports(struct nft *nft, struct ports ports)
{
	const uint16_t first = htons(ports.first), last = htons(ports.last);

	if (ports.protocol)
		match_protocol(nft, NFT_CMP_EQ, ports.protocol);
	if (ports.first == all_ports.first)
		return;
	match_protocol(nft, NFT_CMP_NEQ, IPPROTO_ICMP);
	match_protocol(nft, NFT_CMP_NEQ, IPPROTO_ICMPV6);
	nft_load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest),
			 sizeof(first));
	match_range(nft, &first, &last, sizeof(first));
}

/* Where a rule goes, and what it does with a packet that it matches. */
struct action {
	const char *chain;
	int code;
	const char *target; /* for NFT_GOTO */
};

static const struct action accept_now = { .chain = RULES_CHAIN, .code = NF_ACCEPT };
static const struct action drop_now = { .chain = RULES_CHAIN, .code = NF_DROP };

static void add_rule(struct nft *nft, const struct subnet *subnet, struct ports ports,
		     struct action action)
{
	nft_begin_rule(nft, action.chain);
	match_subnet(nft, subnet);
	match_ports(nft, ports);
	nft_end_rule(nft, action.code, action.target);
}

static void accept_icmpv6(struct nft *nft, uint8_t first_type, uint8_t last_type)
{
	nft_begin_rule(nft, RULES_CHAIN);
	match_protocol(nft, NFT_CMP_EQ, IPPROTO_ICMPV6);
	nft_load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, 0, sizeof(first_type));
	match_range(nft, &first_type, &last_type, sizeof(first_type));
	nft_end_rule(nft, NF_ACCEPT, NULL);
}

/* The worker probes whether the engine lets anything out (syn_probe.h), whatever the rules. */
static void accept_probes(struct nft *nft, struct in6_addr to)
{
	nft_begin_rule(nft, RULES_CHAIN);
	match_subnet(nft, &(struct subnet){ .ip = to, .bits = 128 });
	probe_rule_match(nft);
	nft_end_rule(nft, NF_ACCEPT, NULL);
}

/*
 * A TCP connection that is open stays open. Connection tracking does not know one that is older
 * than the first table. But unless the container has raw sockets, any segment without SYN must
 * belong to an open connection.
 */
static void accept_open_connections(struct nft *nft, bool raw_sockets)
{
	const uint32_t established = NF_CT_STATE_BIT(IP_CT_ESTABLISHED);

	nft_begin_rule(nft, RULES_CHAIN);
	match_protocol(nft, NFT_CMP_EQ, IPPROTO_TCP);
	if (raw_sockets) {
		nft_load_ct(nft, NFT_CT_STATE);
		nft_compare(nft, NFT_CMP_EQ, &established, sizeof(established));
	} else {
		nft_load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER,
				 offsetof(struct tcphdr, th_flags), 1);
		nft_mask(nft, &(uint8_t){ TH_SYN }, 1);
		nft_compare(nft, NFT_CMP_EQ, &(uint8_t){ 0 }, 1);
	}
	nft_end_rule(nft, NF_ACCEPT, NULL);
}

static void accept_link(struct nft *nft, uint32_t index)
{
	nft_begin_rule(nft, RULES_CHAIN);
	nft_load_meta(nft, NFT_META_OIF);
	nft_compare(nft, NFT_CMP_EQ, &index, sizeof(index));
	nft_end_rule(nft, NF_ACCEPT, NULL);
}

/* The link whose packets meet these same rules in the relay, or 0. */
static unsigned relayed_link(const struct firewall *firewall, const struct network_info *info)
{
	return firewall->request->has_interface ? info->interface : 0;
}

static void add_exemptions(struct nft *nft, const struct firewall *firewall,
			   const struct network_info *info)
{
	/* Loopback carries all that is for the container's own addresses. */
	accept_link(nft, LOOPBACK_INDEX);
	if (relayed_link(firewall, info))
		accept_link(nft, relayed_link(firewall, info));

	/* Replies. A UDP flow that the container began meets the rules with each datagram. */
	nft_begin_rule(nft, RULES_CHAIN);
	nft_load_ct(nft, NFT_CT_DIRECTION);
	nft_compare(nft, NFT_CMP_EQ, &(uint8_t){ IP_CT_DIR_REPLY }, 1);
	nft_end_rule(nft, NF_ACCEPT, NULL);
	accept_open_connections(nft, firewall->raw_sockets);

	/* IPv6 needs these to find its next hop. A forwarder passes none of them on. */
	accept_icmpv6(nft, MLD_LISTENER_QUERY, ND_NEIGHBOR_ADVERT);
	accept_icmpv6(nft, MLD2_REPORT, MLD2_REPORT);
	if (info->kind == NETWORK_BRIDGED) {
		accept_probes(nft, ip_far(false));
		accept_probes(nft, ip_far(true));
	}
}

static struct action action_of(const struct b4ns_rule *rule)
{
	if (!rule->is_default)
		return (struct action){ .chain = OWN_CHAIN,
					.code = rule->allow ? NF_ACCEPT : NF_DROP };
	if (!rule->allow)
		return drop_now;
	/*
	 * The container's own rules may still deny what a default allows. After a goto, a packet
	 * that none of them matches returns to the hook's chain, which accepts it.
	 */
	return (struct action){ .chain = RULES_CHAIN, .code = NFT_GOTO, .target = OWN_CHAIN };
}

static void add_policy_rule(struct nft *nft, const struct firewall *firewall,
			    const struct forwarder *forwarder, const struct b4ns_rule *rule)
{
	const struct ports ports = { .first = rule->first_port,
				     .last = rule->last_port,
				     .protocol = rule->protocol };
	const struct action action = action_of(rule);
	struct subnet subnet = { .bits = rule->bits };

	memcpy(&subnet.ip, rule->ip, sizeof(subnet.ip));
	if (rule->host) {
		for (size_t i = 0; i < firewall->host.count; i++)
			add_rule(nft, &firewall->host.list[i], ports, action);
	} else {
		add_rule(nft, &subnet, ports, action);
	}
	/* The rule also covers the addresses that the forwarder turns into one that it names. */
	for (size_t i = 0; i < forwarder->translation_count; i++)
		if (rule->host || subnet_contains(&subnet, &forwarder->translations[i].to))
			add_rule(nft, &forwarder->translations[i].from, ports, action);
}

/* An allow rule denies all else, except what engine/paths.c answers B4NS_PATH_PRIVATE for. */
static void add_implied_denial(struct nft *nft, const struct network_info *info, bool dns)
{
	const struct forwarder *forwarder = &info->forwarder;

	for (size_t i = 0; i < forwarder->translation_count; i++)
		add_rule(nft, &forwarder->translations[i].from, all_ports, drop_now);
	for (size_t i = 0; dns && i < forwarder->name_server_count; i++) {
		const struct subnet server = { .ip = forwarder->name_servers[i], .bits = 128 };

		add_rule(nft, &server, dns_port, accept_now);
	}
	for (size_t i = 0; i < info->private_count; i++) {
		if (!dns)
			add_rule(nft, &info->private_subnets[i], dns_port, drop_now);
		add_rule(nft, &info->private_subnets[i], all_ports, accept_now);
	}
	nft_begin_rule(nft, RULES_CHAIN);
	nft_end_rule(nft, NF_DROP, NULL);
}

static bool implies_denial(const struct firewall *firewall)
{
	for (size_t i = 0; i < firewall->rule_count; i++)
		if (firewall->rules[i].allow)
			return true;
	return false;
}

bool firewall_needs_host(const struct firewall *firewall)
{
	for (size_t i = 0; i < firewall->rule_count; i++)
		if (firewall->rules[i].host)
			return true;
	return implies_denial(firewall);
}

static void add_table(struct nft *nft, const struct firewall *firewall,
		      const struct network_info *info)
{
	nft_add_table(nft);
	nft_add_chain(nft, RULES_CHAIN);
	nft_add_chain(nft, OWN_CHAIN);
	add_exemptions(nft, firewall, info);
	for (size_t i = 0; i < firewall->rule_count; i++)
		add_policy_rule(nft, firewall, &info->forwarder, &firewall->rules[i]);
	nft_begin_rule(nft, RULES_CHAIN);
	nft_end_rule(nft, NFT_JUMP, OWN_CHAIN);
	if (implies_denial(firewall))
		add_implied_denial(nft, info, firewall->request->dns);
	/* The priority puts it after connection tracking and address translation. */
	nft_add_base_chain(nft, HOOK_CHAIN, NF_INET_LOCAL_OUT, 0);
	nft_begin_rule(nft, HOOK_CHAIN);
	nft_end_rule(nft, NFT_JUMP, RULES_CHAIN);
}

/* Of what the table is made from, so that an unchanged one is left as it is. */
static uint64_t digest_of(const struct firewall *firewall, const struct network_info *info)
{
	const struct forwarder *forwarder = &info->forwarder;
	const unsigned relayed = relayed_link(firewall, info);
	uint64_t digest = digest_add(0, &info->kind, sizeof(info->kind));

	digest = digest_add(digest, &relayed, sizeof(relayed));
	digest = digest_add(digest, firewall->rules,
			    firewall->rule_count * sizeof(*firewall->rules));
	digest = digest_add(digest, firewall->host.list,
			    firewall->host.count * sizeof(struct subnet));
	digest = digest_add(digest, forwarder->translations, sizeof(forwarder->translations));
	digest = digest_add(digest, forwarder->name_servers, sizeof(forwarder->name_servers));
	return digest_add(digest, info->private_subnets, sizeof(info->private_subnets));
}

/* This keeper's tables. */
struct tables {
	char prefix[24];
	char wanted[48];      /* the name of the one that should exist, or "" */
	bool wanted_has_hook; /* it exists and is in force */
	char existing[8][48];
	size_t count;
};

static bool has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void note_own_table(void *data, const struct nft_chain *chain)
{
	struct tables *tables = data;

	if (!has_prefix(chain->table, tables->prefix))
		return;
	if (chain->type && !strcmp(chain->table, tables->wanted))
		tables->wanted_has_hook = true;
	/* Each table has this chain from the start, so it is listed exactly once. */
	if (!strcmp(chain->name, RULES_CHAIN) && tables->count < ARRAY_SIZE(tables->existing))
		snprintf(tables->existing[tables->count++], sizeof(tables->existing[0]), "%s",
			 chain->table);
}

int firewall_update(int netlink, const struct firewall *firewall, const struct network_info *info)
{
	struct tables tables = { 0 };
	cleanup_free char *batch = malloc(NFT_BATCH_BYTES);
	struct nft nft = { .sock = netlink, .table = tables.wanted, .batch = batch };

	if (!batch)
		return -ENOMEM;
	snprintf(tables.prefix, sizeof(tables.prefix), TABLE_PREFIX "%d-",
		 firewall->request->keeper);
	if (firewall->rule_count)
		snprintf(tables.wanted, sizeof(tables.wanted), "%s%016" PRIx64, tables.prefix,
			 digest_of(firewall, info));

	int r = nft_list_chains(netlink, note_own_table, &tables);

	if (r < 0)
		return r;
	if (firewall->rule_count && !tables.wanted_has_hook) {
		/* If it exists without its hook, an earlier helper did not finish it. */
		for (size_t i = 0; i < tables.count; i++)
			if (!strcmp(tables.existing[i], tables.wanted))
				nft_delete_table(&nft, tables.wanted);
		add_table(&nft, firewall, info);
	}
	for (size_t i = 0; i < tables.count; i++)
		if (strcmp(tables.existing[i], tables.wanted) != 0)
			nft_delete_table(&nft, tables.existing[i]);
	return nft_commit(&nft);
}

static void note_other(void *data, const struct nft_chain *chain)
{
	struct network_info *info = data;

	if (!chain->type || has_prefix(chain->table, TABLE_PREFIX))
		return;
	/* Docker redirects its name server's address with NAT, and a probe shows what NAT does. */
	if (info->kind == NETWORK_BRIDGED && !strcmp(chain->type, "nat"))
		return;
	info->has_firewall = true;
}

int firewall_find_others(int netlink, struct network_info *info)
{
	return nft_list_chains(netlink, note_other, info);
}
