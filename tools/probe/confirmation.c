/* SPDX-License-Identifier: MIT */
#include "confirmation.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "peers/token.h"

static struct sockaddr_un address_of(uint64_t token)
{
	const struct token_file name = token_file(token, ".sock");
	struct sockaddr_un address = { AF_UNIX };

	memcpy(address.sun_path, name.text, strlen(name.text));
	return address;
}

static size_t size_of(const struct testimony *testimony)
{
	return offsetof(struct testimony, seen) + testimony->count * sizeof(struct syn);
}

int witness_open(uint64_t token)
{
	const struct sockaddr_un own = address_of(token);
	cleanup_close int sock = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	unlink(own.sun_path);
	if (sock < 0 || bind(sock, (const struct sockaddr *)&own, sizeof(own)) < 0)
		return -errno;
	return take_fd(&sock);
}

void witness_tell(int sock, uint64_t prober, struct testimony *testimony)
{
	const struct sockaddr_un to = address_of(prober);

	if (testimony->count)
		sendto(sock, testimony, size_of(testimony), MSG_NOSIGNAL,
		       (const struct sockaddr *)&to, sizeof(to));
	testimony->count = 0;
}

bool witness_hear(int sock, struct testimony *testimony)
{
	ssize_t n = recv(sock, testimony, sizeof(*testimony), 0);

	if (n < (ssize_t)offsetof(struct testimony, seen) || testimony->count > TESTIMONY_MAX ||
	    (size_t)n != size_of(testimony))
		testimony->count = 0;
	return n >= 0;
}
