/* SPDX-License-Identifier: MIT */
/* getsockopt, getsockname and poll on a socket, retried on ENOMEM. */
#include "sock.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "cleanup.h"
#include "retry.h"

int sock_get(int sock, int level, int name)
{
	int value = 0;
	socklen_t length = sizeof(value);
	int r = retry_on_enomem(getsockopt(sock, level, name, &value, &length));

	return r < 0 ? r : value;
}

int sock_set(int sock, int level, int name, int value)
{
	return retry_on_enomem(setsockopt(sock, level, name, &value, sizeof(value)));
}

static uint64_t get_cookie(int sock, int name)
{
	uint64_t cookie = 0;
	socklen_t length = sizeof(cookie);
	int r = retry_on_enomem(getsockopt(sock, SOL_SOCKET, name, &cookie, &length));

	return r < 0 ? 0 : cookie;
}

uint64_t sock_cookie(int sock)
{
	return get_cookie(sock, SO_COOKIE);
}

uint64_t sock_netns(int sock)
{
	return get_cookie(sock, SO_NETNS_COOKIE);
}

int sock_own_netns(uint64_t *cookie)
{
	cleanup_close int sock = or_errno(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	if (sock < 0)
		return sock;
	*cookie = sock_netns(sock);
	return *cookie ? 0 : -ENOSYS;
}

int sock_local(int sock, struct address *address)
{
	struct raw_address raw = { .length = sizeof(raw.storage) };
	int r = retry_on_enomem(getsockname(sock, &raw.any, &raw.length));

	if (r < 0)
		return r;
	return address_from_raw(address, &raw, raw.any.sa_family) ? 0 : -EAFNOSUPPORT;
}

int sock_bind(int sock, const struct address *address, int domain)
{
	struct raw_address raw = address_to_raw(address, domain);

	return or_errno(bind(sock, &raw.any, raw.length));
}

bool sock_blocks(int sock)
{
	return !(retry_on_enomem(fcntl(sock, F_GETFL)) & O_NONBLOCK);
}

int sock_set_blocking(int sock, bool blocks)
{
	return retry_on_enomem(ioctl(sock, FIONBIO, &(int){ !blocks }));
}

bool sock_has_peer(int sock)
{
	struct raw_address peer = { .length = sizeof(peer.storage) };

	return retry_on_enomem(getpeername(sock, &peer.any, &peer.length)) == 0;
}

static int poll_events(int sock)
{
	struct pollfd p = { .fd = sock, .events = POLLIN | POLLOUT | POLLRDHUP };

	return retry_on_enomem(poll(&p, 1, 0)) > 0 ? p.revents : 0;
}

bool sock_is_closed(int sock)
{
	return poll_events(sock) & POLLHUP;
}

bool sock_is_unconnected(int sock)
{
	return (poll_events(sock) & (POLLHUP | POLLRDHUP)) == POLLHUP;
}
