/* SPDX-License-Identifier: MIT */
/* The table of the DNS relay's listen sockets. */
#include "dns_sockets.h"

#include "base/cleanup.h"
#include "base/sock.h"

/*
 * NULL if all are needed. A program may have read an older resolv.conf, so a socket at an address
 * that is no longer listed stays open until its slot is needed.
 */
static struct dns_socket *claim_slot(struct dns_sockets *all, const struct resolvers *listed)
{
	struct dns_socket *oldest = NULL;

	for (size_t i = 0; i < all->count; i++) {
		struct dns_socket *slot = &all->slots[i];

		if (slot->sock < 0)
			return slot;
		if (resolvers_have(listed, &slot->ip))
			continue;
		if (!oldest || slot->serial < oldest->serial)
			oldest = slot;
	}
	if (all->count < ARRAY_SIZE(all->slots))
		return &all->slots[all->count++];
	if (oldest)
		close_fd(&oldest->sock);
	return oldest;
}

int dns_sockets_add(struct dns_sockets *all, int sock, const struct resolvers *listed)
{
	cleanup_close int owned = sock;
	struct address local;
	int type = sock_get(sock, SOL_SOCKET, SO_TYPE);

	if (type < 0)
		return type;

	int r = sock_local(sock, &local);

	if (r < 0)
		return r;

	struct dns_socket *slot = claim_slot(all, listed);

	if (!slot)
		return -ENOSPC;
	*slot = (struct dns_socket){
		.sock = take_fd(&owned),
		.type = type,
		.ip = local.ip,
		.serial = all->next_serial++,
	};
	return (int)(slot - all->slots);
}

void dns_sockets_close(struct dns_sockets *all)
{
	for (size_t i = 0; i < all->count; i++)
		close_fd(&all->slots[i].sock);
}

bool dns_socket_conflicts(const struct dns_socket *socket, const struct address *local, int type)
{
	if (socket->sock < 0 || socket->type != type || local->port != DNS_PORT)
		return false;
	/* The IPv6 wildcard may be meant for both families. */
	if (ip_is_any(&local->ip))
		return !ip_is_v4(&local->ip) || ip_is_v4(&socket->ip);
	return ip_equal(&local->ip, &socket->ip);
}
