/* SPDX-License-Identifier: MIT */
/* SCM_RIGHTS. */
#include "fdpass.h"

#include <string.h>
#include <sys/socket.h>

#include "cleanup.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(FDPASS_MAX * sizeof(int))];
};

int fdpass_send(int sock, const void *data, size_t length, const int *fds, size_t count)
{
	union control control = { 0 };
	struct iovec iov = { .iov_base = (void *)data, .iov_len = length };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	if (count > FDPASS_MAX)
		return -EMFILE;
	if (count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
	}
	return or_errno(TEMP_FAILURE_RETRY(sendmsg(sock, &message, MSG_NOSIGNAL)));
}

int fdpass_receive(int sock, void *data, size_t length, int *fds, size_t *count, int flags)
{
	union control control = { 0 };
	struct iovec iov = { .iov_base = data, .iov_len = length };
	struct msghdr message = { .msg_iov = &iov,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int received[FDPASS_MAX];
	size_t room = *count, n = 0;
	int bytes = or_errno(TEMP_FAILURE_RETRY(recvmsg(sock, &message, flags | MSG_CMSG_CLOEXEC)));

	*count = 0;
	if (bytes < 0)
		return bytes;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
		if (c->cmsg_level == SOL_SOCKET && c->cmsg_type == SCM_RIGHTS) {
			n = (c->cmsg_len - CMSG_LEN(0)) / sizeof(int);
			memcpy(received, CMSG_DATA(c), n * sizeof(int));
		}
	}
	if (n > room || (message.msg_flags & MSG_CTRUNC)) {
		while (n)
			close(received[--n]);
		return -EMFILE;
	}
	if (n)
		memcpy(fds, received, n * sizeof(int));
	*count = n;
	return bytes;
}
