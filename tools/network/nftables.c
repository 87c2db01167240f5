/* SPDX-License-Identifier: MIT */
/* Builds nf_tables netlink messages. Every load and test uses register 1. */
#include "nftables.h"

#include <netinet/in.h>
/* After the C library's, with which they would clash. */
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/netlink.h"

#define BATCH_SPARE (8 * 1024UL) /* room for a few more messages */
#define NFT_TYPE(message) (NFNL_SUBSYS_NFTABLES << 8 | (message))

struct listing {
	void (*each)(void *data, const struct nft_chain *chain);
	void *data;
};

static const char *find_text(const struct nlmsghdr *message, uint16_t type)
{
	const struct nlattr *attribute = netlink_find(message, sizeof(struct nfgenmsg), type);

	return attribute ? mnl_attr_get_str(attribute) : NULL;
}

static int list_chain(const struct nlmsghdr *message, void *data)
{
	const struct listing *listing = data;
	const struct nft_chain chain = {
		.table = find_text(message, NFTA_CHAIN_TABLE) ?: "",
		.name = find_text(message, NFTA_CHAIN_NAME) ?: "",
		.type = find_text(message, NFTA_CHAIN_TYPE),
	};

	listing->each(listing->data, &chain);
	return MNL_CB_OK;
}

int nft_list_chains(int sock, void (*each)(void *data, const struct nft_chain *chain), void *data)
{
	struct listing listing = { .each = each, .data = data };
	union netlink_request request;

	netlink_begin(&request, NFT_TYPE(NFT_MSG_GETCHAIN), NLM_F_DUMP, sizeof(struct nfgenmsg));
	return netlink_ask(sock, &request, list_chain, &listing);
}

static void append(struct nft *nft, uint16_t type, uint16_t flags)
{
	bool marker = type == NFNL_MSG_BATCH_BEGIN || type == NFNL_MSG_BATCH_END;

	if (nft->message)
		nft->length += nft->message->nlmsg_len;
	nft->message = mnl_nlmsg_put_header(nft->batch + nft->length);
	nft->message->nlmsg_type = type;
	nft->message->nlmsg_flags = NLM_F_REQUEST | flags;

	struct nfgenmsg *header = mnl_nlmsg_put_extra_header(nft->message, sizeof(*header));

	header->nfgen_family = marker ? NFPROTO_UNSPEC : NFPROTO_INET;
	header->res_id = marker ? htons(NFNL_SUBSYS_NFTABLES) : 0;
}

static void begin(struct nft *nft, uint16_t type, uint16_t flags)
{
	if (!nft->message)
		append(nft, NFNL_MSG_BATCH_BEGIN, 0);
	append(nft, NFT_TYPE(type), flags);
}

int nft_commit(struct nft *nft)
{
	if (nft->message && !nft->failure) {
		/* The kernel reports errors in order, so this ACK is first only if none came. */
		nft->message->nlmsg_flags |= NLM_F_ACK;
		append(nft, NFNL_MSG_BATCH_END, 0);
		nft->failure = netlink_send_batch(nft->sock, nft->batch,
						  nft->length + nft->message->nlmsg_len);
	}
	nft->message = NULL;
	nft->length = 0;
	return nft->failure;
}

static void make_room(struct nft *nft)
{
	if (nft->length > NFT_BATCH_BYTES - BATCH_SPARE)
		nft_commit(nft);
}

void nft_add_table(struct nft *nft)
{
	make_room(nft);
	begin(nft, NFT_MSG_NEWTABLE, NLM_F_CREATE);
	mnl_attr_put_strz(nft->message, NFTA_TABLE_NAME, nft->table);
}

void nft_delete_table(struct nft *nft, const char *table)
{
	make_room(nft);
	begin(nft, NFT_MSG_DELTABLE, 0);
	mnl_attr_put_strz(nft->message, NFTA_TABLE_NAME, table);
}

void nft_add_chain(struct nft *nft, const char *chain)
{
	make_room(nft);
	begin(nft, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
	mnl_attr_put_strz(nft->message, NFTA_CHAIN_TABLE, nft->table);
	mnl_attr_put_strz(nft->message, NFTA_CHAIN_NAME, chain);
}

static void put_number(struct nft *nft, uint16_t type, uint32_t number)
{
	mnl_attr_put_u32(nft->message, type, htonl(number));
}

static void put_value(struct nft *nft, uint16_t type, const void *value, size_t length)
{
	struct nlattr *data = mnl_attr_nest_start(nft->message, type);

	mnl_attr_put(nft->message, NFTA_DATA_VALUE, length, value);
	mnl_attr_nest_end(nft->message, data);
}

void nft_add_base_chain(struct nft *nft, const char *chain, uint32_t hook, int32_t priority)
{
	/* Leave room for its first rule, so that the hook never goes live without that. */
	if (nft->length > BATCH_SPARE)
		nft_commit(nft);
	nft_add_chain(nft, chain);
	mnl_attr_put_strz(nft->message, NFTA_CHAIN_TYPE, "filter");

	struct nlattr *nest = mnl_attr_nest_start(nft->message, NFTA_CHAIN_HOOK);

	put_number(nft, NFTA_HOOK_HOOKNUM, hook);
	put_number(nft, NFTA_HOOK_PRIORITY, priority);
	mnl_attr_nest_end(nft->message, nest);
}

void nft_begin_rule(struct nft *nft, const char *chain)
{
	make_room(nft);
	begin(nft, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
	mnl_attr_put_strz(nft->message, NFTA_RULE_TABLE, nft->table);
	mnl_attr_put_strz(nft->message, NFTA_RULE_CHAIN, chain);
	nft->expressions = mnl_attr_nest_start(nft->message, NFTA_RULE_EXPRESSIONS);
}

struct expression {
	struct nlattr *element, *data;
};

static struct expression begin_expression(struct nft *nft, const char *name)
{
	struct nlattr *element = mnl_attr_nest_start(nft->message, NFTA_LIST_ELEM);

	mnl_attr_put_strz(nft->message, NFTA_EXPR_NAME, name);

	struct nlattr *data = mnl_attr_nest_start(nft->message, NFTA_EXPR_DATA);

	return (struct expression){ .element = element, .data = data };
}

static void end_expression(struct nft *nft, struct expression expression)
{
	mnl_attr_nest_end(nft->message, expression.data);
	mnl_attr_nest_end(nft->message, expression.element);
}

void nft_load_meta(struct nft *nft, uint32_t key)
{
	const struct expression meta = begin_expression(nft, "meta");

	put_number(nft, NFTA_META_DREG, NFT_REG_1);
	put_number(nft, NFTA_META_KEY, key);
	end_expression(nft, meta);
}

void nft_load_payload(struct nft *nft, uint32_t base, uint32_t offset, uint32_t length)
{
	const struct expression payload = begin_expression(nft, "payload");

	put_number(nft, NFTA_PAYLOAD_DREG, NFT_REG_1);
	put_number(nft, NFTA_PAYLOAD_BASE, base);
	put_number(nft, NFTA_PAYLOAD_OFFSET, offset);
	put_number(nft, NFTA_PAYLOAD_LEN, length);
	end_expression(nft, payload);
}

void nft_load_ct(struct nft *nft, uint32_t key)
{
	const struct expression ct = begin_expression(nft, "ct");

	put_number(nft, NFTA_CT_DREG, NFT_REG_1);
	put_number(nft, NFTA_CT_KEY, key);
	end_expression(nft, ct);
}

void nft_mask(struct nft *nft, const void *mask, size_t length)
{
	const struct expression bitwise = begin_expression(nft, "bitwise");

	put_number(nft, NFTA_BITWISE_SREG, NFT_REG_1);
	put_number(nft, NFTA_BITWISE_DREG, NFT_REG_1);
	put_number(nft, NFTA_BITWISE_LEN, length);
	put_value(nft, NFTA_BITWISE_MASK, mask, length);
	put_value(nft, NFTA_BITWISE_XOR, &(uint32_t){ 0 }, length);
	end_expression(nft, bitwise);
}

void nft_trace(struct nft *nft)
{
	const struct expression immediate = begin_expression(nft, "immediate");

	put_number(nft, NFTA_IMMEDIATE_DREG, NFT_REG_1);
	put_value(nft, NFTA_IMMEDIATE_DATA, &(uint8_t){ 1 }, 1);
	end_expression(nft, immediate);

	const struct expression meta = begin_expression(nft, "meta");

	put_number(nft, NFTA_META_SREG, NFT_REG_1);
	put_number(nft, NFTA_META_KEY, NFT_META_NFTRACE);
	end_expression(nft, meta);
}

void nft_compare(struct nft *nft, uint32_t operation, const void *value, size_t length)
{
	const struct expression comparison = begin_expression(nft, "cmp");

	put_number(nft, NFTA_CMP_SREG, NFT_REG_1);
	put_number(nft, NFTA_CMP_OP, operation);
	put_value(nft, NFTA_CMP_DATA, value, length);
	end_expression(nft, comparison);
}

void nft_end_rule(struct nft *nft, int code, const char *chain)
{
	const struct expression immediate = begin_expression(nft, "immediate");

	put_number(nft, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);

	struct nlattr *data = mnl_attr_nest_start(nft->message, NFTA_IMMEDIATE_DATA);
	struct nlattr *verdict = mnl_attr_nest_start(nft->message, NFTA_DATA_VERDICT);

	put_number(nft, NFTA_VERDICT_CODE, code);
	if (chain)
		mnl_attr_put_strz(nft->message, NFTA_VERDICT_CHAIN, chain);
	mnl_attr_nest_end(nft->message, verdict);
	mnl_attr_nest_end(nft->message, data);
	end_expression(nft, immediate);
	mnl_attr_nest_end(nft->message, nft->expressions);
}
