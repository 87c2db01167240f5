/* SPDX-License-Identifier: MIT */
/*
 * As much of the nf_tables netlink protocol as one table of the inet family needs.
 *
 * Changes gather in a batch, which the kernel applies whole or not at all. A batch must fit
 * a socket's send buffer, so a long one is committed in parts. After a failure nothing more
 * is sent, and the last nft_commit reports it.
 */
#pragma once

#include <libmnl/libmnl.h>
#include <stdbool.h>

#define NFT_BATCH_BYTES (128 * 1024UL) /* the default send buffer holds 208 KiB */

/* The caller sets the first three members, and zeroes the rest. */
struct nft {
	int sock; /* NETLINK_NETFILTER */
	const char *table;
	char *batch; /* NFT_BATCH_BYTES long */

	size_t length;		    /* of the batch before `message` */
	struct nlmsghdr *message;   /* the last in the batch, or NULL */
	struct nlattr *expressions; /* of the rule that is being built */
	int failure;		    /* the first, as a negative errno */
};

struct nft_chain {
	const char *table, *name;
	const char *type; /* NULL unless it is a base chain, which has a hook */
};

/* Calls `each` for every chain in the namespace, of any family. */
int nft_list_chains(int sock, void (*each)(void *data, const struct nft_chain *chain), void *data);

void nft_add_table(struct nft *nft);
void nft_delete_table(struct nft *nft, const char *table);
void nft_add_chain(struct nft *nft, const char *chain);
/* A chain that filters at an NF_INET_ hook. Its first rule comes in the same batch. */
void nft_add_base_chain(struct nft *nft, const char *chain, uint32_t hook, int32_t priority);

/* A rule is nft_begin_rule, any number of loads, each with its tests, and nft_end_rule. */
void nft_begin_rule(struct nft *nft, const char *chain);
void nft_load_meta(struct nft *nft, uint32_t key);
void nft_load_payload(struct nft *nft, uint32_t base, uint32_t offset, uint32_t length);
void nft_load_ct(struct nft *nft, uint32_t key);
/* Keeps only these bits of what was loaded, which has up to 4 bytes. */
void nft_mask(struct nft *nft, const void *mask, size_t length);
/* operation is an NFT_CMP_, which orders as memcmp does. */
void nft_compare(struct nft *nft, uint32_t operation, const void *value, size_t length);
/* Has the packet reported to NFNLGRP_NFTRACE. */
void nft_trace(struct nft *nft);
/* code is NF_ACCEPT or NF_DROP, or with a chain NFT_JUMP or NFT_GOTO. */
void nft_end_rule(struct nft *nft, int code, const char *chain);

/* Sends what is left of the batch. Returns the first failure so far. */
int nft_commit(struct nft *nft);
