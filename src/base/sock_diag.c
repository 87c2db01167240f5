/* SPDX-License-Identifier: MIT */
/* A request for one socket is a hash lookup, as for a packet, where a dump would walk the table. */
#include "sock_diag.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <string.h>

#include "netlink.h"

static int stop(const struct nlmsghdr *message, void *data)
{
	(void)message;
	(void)data;
	return MNL_CB_STOP;
}

int sock_diag_has_server(int diag, int protocol, const struct address *from,
			 const struct address *to, unsigned link)
{
	union netlink_request request;
	struct inet_diag_req_v2 *body =
		netlink_begin(&request, SOCK_DIAG_BY_FAMILY, 0, sizeof(*body));
	struct inet_diag_sockid *id = &body->id;
	/* For TCP the socket's own end is called the source, and for UDP the destination. */
	bool is_tcp = protocol == IPPROTO_TCP;

	body->sdiag_family = ip_family(&to->ip);
	body->sdiag_protocol = protocol;
	memcpy(is_tcp ? id->idiag_src : id->idiag_dst, ip_bytes(&to->ip), ip_size(&to->ip));
	*(is_tcp ? &id->idiag_sport : &id->idiag_dport) = htons(to->port);
	memcpy(is_tcp ? id->idiag_dst : id->idiag_src, ip_bytes(&from->ip), ip_size(&from->ip));
	*(is_tcp ? &id->idiag_dport : &id->idiag_sport) = htons(from->port);
	id->idiag_if = link;
	id->idiag_cookie[0] = id->idiag_cookie[1] = INET_DIAG_NOCOOKIE;

	int r = netlink_ask(diag, &request, stop, NULL);

	if (r == -ENOENT)
		return 0;
	return r < 0 ? r : 1;
}
