/* SPDX-License-Identifier: MIT */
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
#define LOOPBACK_INDEX 1
#define MLD2_REPORT 143

struct ports {
	uint16_t first, last;
};

static const struct ports all_ports = { 0, UINT16_MAX }, dns_port = { DNS_PORT, DNS_PORT };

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
	size_t size = ip_size(&subnet->ip), skip = sizeof(first) - size;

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

	if (ports.first == 0)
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

static const struct action accept_now = { RULES_CHAIN, NF_ACCEPT },
			   drop_now = { RULES_CHAIN, NF_DROP };

static void add(struct nft *nft, const struct subnet *subnet, struct ports ports,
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

/* Whether the engine lets anything out must be found whatever the rules: see syn_probe.h. */
static void accept_probes(struct nft *nft, bool v4)
{
	nft_begin_rule(nft, RULES_CHAIN);
	match_subnet(nft, &(struct subnet){ ip_far(v4), 128 });
	probe_rule_match(nft);
	nft_end_rule(nft, NF_ACCEPT, NULL);
}

/*
 * A connection that is open stays open. Connection tracking has missed one that is older than
 * the first table, but without raw sockets, a segment that has no SYN must belong to one.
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

static void add_exemptions(struct nft *nft, const struct firewall *firewall,
			   const struct survey *survey)
{
	/* Loopback carries all that is for the container's own addresses. */
	nft_begin_rule(nft, RULES_CHAIN);
	nft_load_meta(nft, NFT_META_OIF);
	nft_compare(nft, NFT_CMP_EQ, &(uint32_t){ LOOPBACK_INDEX }, sizeof(uint32_t));
	nft_end_rule(nft, NF_ACCEPT, NULL);

	/* Answers to whoever has called. A UDP flow of the container's meets the rules each time.
	 */
	nft_begin_rule(nft, RULES_CHAIN);
	nft_load_ct(nft, NFT_CT_DIRECTION);
	nft_compare(nft, NFT_CMP_EQ, &(uint8_t){ IP_CT_DIR_REPLY }, 1);
	nft_end_rule(nft, NF_ACCEPT, NULL);
	accept_open_connections(nft, firewall->raw_sockets);

	/* IPv6 needs these to find its next hop. A forwarder passes none of them on. */
	accept_icmpv6(nft, MLD_LISTENER_QUERY, ND_NEIGHBOR_ADVERT);
	accept_icmpv6(nft, MLD2_REPORT, MLD2_REPORT);
	for (int v4 = 0; v4 <= 1 && survey->kind == NETWORK_BRIDGED; v4++)
		accept_probes(nft, v4);
}

/* What a default allows, the container's own rules may still deny. Past their end, it passes. */
static struct action action_of(const struct b4ns_rule *rule)
{
	if (!rule->is_default)
		return (struct action){ OWN_CHAIN, rule->allow ? NF_ACCEPT : NF_DROP };
	return rule->allow ? (struct action){ RULES_CHAIN, NFT_GOTO, OWN_CHAIN } : drop_now;
}

static void add_rule(struct nft *nft, const struct firewall *firewall,
		     const struct forwarder *forwarder, const struct b4ns_rule *rule)
{
	const struct ports ports = { rule->first_port, rule->last_port };
	const struct action action = action_of(rule);
	struct subnet subnet = { .bits = rule->bits };

	memcpy(&subnet.ip, rule->ip, sizeof(subnet.ip));
	if (!rule->host)
		add(nft, &subnet, ports, action);
	for (size_t i = 0; rule->host && i < firewall->host.count; i++)
		add(nft, &firewall->host.list[i], ports, action);
	for (size_t i = 0; i < forwarder->translation_count; i++)
		if (rule->host || subnet_contains(&subnet, &forwarder->translations[i].to))
			add(nft, &forwarder->translations[i].from, ports, action);
}

/* The denial that an allow rule implies spares what the library takes for B4NS_PATH_PRIVATE. */
static void add_implied_denial(struct nft *nft, const struct survey *survey, bool dns)
{
	const struct forwarder *forwarder = &survey->forwarder;

	for (size_t i = 0; i < forwarder->translation_count; i++)
		add(nft, &forwarder->translations[i].from, all_ports, drop_now);
	for (size_t i = 0; dns && i < forwarder->name_server_count; i++)
		add(nft, &(struct subnet){ forwarder->name_servers[i], 128 }, dns_port, accept_now);
	for (size_t i = 0; i < survey->private_count; i++) {
		if (!dns)
			add(nft, &survey->private[i], dns_port, drop_now);
		add(nft, &survey->private[i], all_ports, accept_now);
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

static void add_table(struct nft *nft, const struct firewall *firewall, const struct survey *survey)
{
	nft_add_table(nft);
	nft_add_chain(nft, RULES_CHAIN);
	nft_add_chain(nft, OWN_CHAIN);
	add_exemptions(nft, firewall, survey);
	for (size_t i = 0; i < firewall->rule_count; i++)
		add_rule(nft, firewall, &survey->forwarder, &firewall->rules[i]);
	nft_begin_rule(nft, RULES_CHAIN);
	nft_end_rule(nft, NFT_JUMP, OWN_CHAIN);
	if (implies_denial(firewall))
		add_implied_denial(nft, survey, firewall->request->dns);
	/* The priority puts it after connection tracking and address translation. */
	nft_add_base_chain(nft, HOOK_CHAIN, NF_INET_LOCAL_OUT, 0);
	nft_begin_rule(nft, HOOK_CHAIN);
	nft_end_rule(nft, NFT_JUMP, RULES_CHAIN);
}

static uint64_t digest_of(const struct firewall *firewall, const struct survey *survey)
{
	const struct forwarder *forwarder = &survey->forwarder;
	uint64_t digest = digest_add(0, &survey->kind, sizeof(survey->kind));

	digest = digest_add(digest, firewall->rules,
			    firewall->rule_count * sizeof(*firewall->rules));
	digest = digest_add(digest, firewall->host.list,
			    firewall->host.count * sizeof(struct subnet));
	digest = digest_add(digest, forwarder->translations, sizeof(forwarder->translations));
	digest = digest_add(digest, forwarder->name_servers, sizeof(forwarder->name_servers));
	return digest_add(digest, survey->private, sizeof(survey->private));
}

/* This keeper's tables that are there already. */
struct tables {
	char prefix[24], wanted[48];
	bool in_force; /* the wanted one has its hook */
	char names[8][48];
	size_t count;
};

static void note_table(void *data, const struct nft_chain *chain)
{
	struct tables *tables = data;

	if (strncmp(chain->table, tables->prefix, strlen(tables->prefix)) != 0)
		return;
	tables->in_force |= chain->type && !strcmp(chain->table, tables->wanted);
	if (!strcmp(chain->name, RULES_CHAIN) && tables->count < ARRAY_SIZE(tables->names))
		snprintf(tables->names[tables->count++], sizeof(tables->names[0]), "%s",
			 chain->table);
}

int firewall_update(int netlink, const struct firewall *firewall, const struct survey *survey)
{
	struct tables tables = { 0 };
	cleanup_free char *batch = malloc(NFT_BATCH_BYTES);
	struct nft nft = { netlink, tables.wanted, batch };

	if (!batch)
		return -ENOMEM;
	snprintf(tables.prefix, sizeof(tables.prefix), TABLE_PREFIX "%d-",
		 firewall->request->keeper);
	if (firewall->rule_count)
		snprintf(tables.wanted, sizeof(tables.wanted), "%s%016" PRIx64, tables.prefix,
			 digest_of(firewall, survey));

	int r = nft_list_chains(netlink, note_table, &tables);

	if (r < 0)
		return r;
	/* A table without its hook is one that an earlier helper did not finish. */
	for (size_t i = 0; i < tables.count; i++)
		if (!tables.in_force && !strcmp(tables.names[i], tables.wanted))
			nft_delete_table(&nft, tables.wanted);
	if (firewall->rule_count && !tables.in_force)
		add_table(&nft, firewall, survey);
	for (size_t i = 0; i < tables.count; i++)
		if (strcmp(tables.names[i], tables.wanted) != 0)
			nft_delete_table(&nft, tables.names[i]);
	return nft_commit(&nft);
}

/* Docker translates the address of its name server in there, and a probe sees past that. */
static void note_other(void *data, const struct nft_chain *chain)
{
	struct survey *survey = data;

	if (chain->type && strncmp(chain->table, TABLE_PREFIX, strlen(TABLE_PREFIX)) != 0)
		survey->has_firewall |=
			survey->kind != NETWORK_BRIDGED || strcmp(chain->type, "nat") != 0;
}

int firewall_find_others(int netlink, struct survey *survey)
{
	return nft_list_chains(netlink, note_other, survey);
}
