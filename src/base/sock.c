/* SPDX-License-Identifier: MIT */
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

	return retry_on_enomem(getsockopt(sock, level, name, &value, &length)) ?: value;
}

int sock_set(int sock, int level, int name, int value)
{
	return retry_on_enomem(setsockopt(sock, level, name, &value, sizeof(value)));
}

static uint64_t get_cookie(int sock, int name)
{
	uint64_t cookie = 0;
	socklen_t length = sizeof(cookie);

	return retry_on_enomem(getsockopt(sock, SOL_SOCKET, name, &cookie, &length)) < 0 ? 0
											 : cookie;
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

	if (retry_on_enomem(getsockname(sock, &raw.any, &raw.length)) < 0)
		return -errno;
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

static int events_of(int sock)
{
	struct pollfd p = { sock, POLLIN | POLLOUT | POLLRDHUP, 0 };

	return retry_on_enomem(poll(&p, 1, 0)) > 0 ? p.revents : 0;
}

bool sock_is_closed(int sock)
{
	return events_of(sock) & POLLHUP;
}

bool sock_is_unconnected(int sock)
{
	return (events_of(sock) & (POLLHUP | POLLRDHUP)) == POLLHUP;
}
