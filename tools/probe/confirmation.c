/* SPDX-License-Identifier: MIT */
/* Sends and receives confirmations. */
#include "confirmation.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "peers/token.h"

#define HEADER_BYTES offsetof(struct confirmation, seen)

static struct sockaddr_un address_of(uint64_t token)
{
	const struct token_file name = token_file(token, ".sock");
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	memcpy(address.sun_path, name.text, strlen(name.text));
	return address;
}

static size_t size_of(const struct confirmation *batch)
{
	return HEADER_BYTES + batch->count * sizeof(struct syn);
}

int confirmation_open(uint64_t token)
{
	const struct sockaddr_un own = address_of(token);

	unlink(own.sun_path); /* that of an earlier probe, which has died */

	cleanup_close int sock = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (sock < 0 || bind(sock, (const struct sockaddr *)&own, sizeof(own)) < 0)
		return -errno;
	return take_fd(&sock);
}

void confirmation_flush(int sock, uint64_t prober, struct confirmation *batch)
{
	const struct sockaddr_un to = address_of(prober);

	if (!batch->count)
		return;
	sendto(sock, batch, size_of(batch), MSG_NOSIGNAL, (const struct sockaddr *)&to, sizeof(to));
	batch->count = 0;
}

bool confirmation_receive(int sock, struct confirmation *batch)
{
	ssize_t length = recv(sock, batch, sizeof(*batch), 0);

	if (length < 0)
		return false;
	if ((size_t)length < HEADER_BYTES || batch->count > CONFIRMATION_MAX ||
	    (size_t)length != size_of(batch))
		batch->count = 0;
	return true;
}
