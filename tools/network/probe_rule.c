/* SPDX-License-Identifier: MIT */
/* Recognises a probe by its sequence number, its flags and its window. */
#include "probe_rule.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <string.h>
/* After the C library's, with which they would clash. */
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "base/cleanup.h"
#include "base/netlink.h"
#include "engine/syn_probe.h"
#include "nftables.h"

#define TABLE "b4ns-probes"
#define CHAIN "postrouting"
#define PRIORITY (INT32_MAX - 1) /* after all others, but before conntrack confirms */

static void note_chain(void *data, const struct nft_chain *chain)
{
	bool *found = data;

	if (!strcmp(chain->table, TABLE))
		*found = true;
}

int probe_rule_add(void)
{
	cleanup_close int netlink = netlink_open(NETLINK_NETFILTER, 0);
	bool found = false;

	if (netlink < 0)
		return netlink;

	int r = nft_list_chains(netlink, note_chain, &found);

	if (r < 0 || found)
		return r;

	cleanup_free char *batch = malloc(NFT_BATCH_BYTES);
	struct nft nft = { .sock = netlink, .table = TABLE, .batch = batch };

	if (!batch)
		return -ENOMEM;
	nft_add_table(&nft);
	nft_add_base_chain(&nft, CHAIN, NF_INET_POST_ROUTING, PRIORITY);
	nft_begin_rule(&nft, CHAIN);
	probe_rule_match(&nft);
	nft_trace(&nft);
	nft_end_rule(&nft, NF_DROP, NULL);
	return nft_commit(&nft);
}

void probe_rule_match(struct nft *nft)
{
	const uint32_t sequence = htonl(SYN_PROBE_SEQUENCE);
	const uint8_t flags_and_window[] = { TH_SYN, SYN_PROBE_WINDOW, SYN_PROBE_WINDOW };

	nft_load_meta(nft, NFT_META_L4PROTO);
	nft_compare(nft, NFT_CMP_EQ, &(uint8_t){ IPPROTO_TCP }, 1);
	nft_load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, seq),
			 sizeof(sequence));
	nft_compare(nft, NFT_CMP_EQ, &sequence, sizeof(sequence));
	nft_load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags),
			 sizeof(flags_and_window));
	nft_compare(nft, NFT_CMP_EQ, flags_and_window, sizeof(flags_and_window));
}
