/* SPDX-License-Identifier: MIT */
/* One lookup with sock_diag(7). */
#include "inside_socket.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <string.h>

#include "base/netlink.h"

static int note_socket(const struct nlmsghdr *message, void *found)
{
	(void)message;
	*(bool *)found = true;
	return MNL_CB_STOP;
}

bool inside_socket_takes(int diag, const struct address *source, const struct address *destination)
{
	union netlink_request request;
	struct inet_diag_req_v2 *query =
		netlink_begin(&request, SOCK_DIAG_BY_FAMILY, 0, sizeof(*query));
	bool found = false;

	query->sdiag_family = ip_family(&destination->ip);
	query->sdiag_protocol = IPPROTO_UDP;
	/* Unlike TCP's, this lookup takes the addresses as they are in the arriving packet. */
	query->id.idiag_sport = htons(source->port);
	query->id.idiag_dport = htons(destination->port);
	memcpy(query->id.idiag_src, ip_bytes(&source->ip), ip_size(&source->ip));
	memcpy(query->id.idiag_dst, ip_bytes(&destination->ip), ip_size(&destination->ip));
	query->id.idiag_cookie[0] = INET_DIAG_NOCOOKIE;
	query->id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
	netlink_ask(diag, &request, note_socket, &found);
	return found;
}
