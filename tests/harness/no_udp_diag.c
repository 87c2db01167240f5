/* SPDX-License-Identifier: MIT */
/* For LD_PRELOAD: sock_diag requests for UDP get the kernel's answer for a module that it lacks. */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#define EXPERIMENTAL_PROTOCOL 253 /* RFC 3692 */

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t send(int sock, const void *data, size_t length, int flags)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request;

	if (length != sizeof(request))
		return sendto(sock, data, length, flags, NULL, 0);
	memcpy(&request, data, length);
	if (request.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
	    request.body.sdiag_protocol == IPPROTO_UDP)
		request.body.sdiag_protocol = EXPERIMENTAL_PROTOCOL;
	return sendto(sock, &request, length, flags, NULL, 0);
}
