/* SPDX-License-Identifier: MIT */
/* Opens the relay's sockets, or joins the pod's relay. */
#include "inside.h"

#include <poll.h>
#include <stddef.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/fdpass.h"
#include "dns_protocol.h"
#include "relay/relay.h"

#define POD_NAME "\0" DNS_PROGRAM
#define JOIN_ATTEMPTS 400
#define JOIN_RETRY_MS 5

/*
 * Binds the pod's socket, or else connects to it. Both fail between another helper's bind and its
 * listen, which comes once the relay's sockets are open.
 */
static int join_pod(bool *first)
{
	const struct sockaddr_un name = { .sun_family = AF_UNIX, .sun_path = POD_NAME };
	const socklen_t length = offsetof(struct sockaddr_un, sun_path) + sizeof(POD_NAME) - 1;
	cleanup_close int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (sock < 0)
		return -errno;
	for (int i = 0; i < JOIN_ATTEMPTS; i++) {
		*first = bind(sock, (const struct sockaddr *)&name, length) == 0;
		if (*first || connect(sock, (const struct sockaddr *)&name, length) == 0)
			return take_fd(&sock);
		poll(NULL, 0, JOIN_RETRY_MS);
	}
	return -errno;
}

static int answer_follow(int link, const struct dns_answer *answer, int netlink)
{
	int fds[RELAY_SOCKETS_MAX];
	size_t count = network_listen(netlink, &answer->container, fds);

	return fdpass_send(link, answer, sizeof(*answer), fds, count);
}

static int answer_join(int link, struct dns_answer *answer, int netlink)
{
	int pod = join_pod(&answer->first);
	int fds[1 + RELAY_SOCKETS_MAX] = { pod };
	size_t count = 1;

	if (pod < 0)
		return pod;
	if (answer->first) {
		count += network_listen(netlink, &answer->container, fds + 1);
		if (listen(pod, SOMAXCONN) < 0)
			return -errno;
	}
	return fdpass_send(link, answer, sizeof(*answer), fds, count);
}

int dns_answer_inside(int link, char request, int root, int netlink)
{
	struct dns_answer answer = { .first = true };

	resolvers_read_under(&answer.container, root);
	if (request == DNS_FOLLOW)
		return answer_follow(link, &answer, netlink);
	return answer_join(link, &answer, netlink);
}
