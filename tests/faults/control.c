/* SPDX-License-Identifier: MIT */
/* control BYTES DESCRIPTORS...: for each pair, the outcome of a sendmsg with such control data. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* With a single thread, the kernel could be left to make the call. */
static void *keep_company(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 ||
	    pthread_create(&thread, NULL, keep_company, NULL) != 0)
		return 1;
	for (int i = 1; i + 1 < argc; i += 2) {
		/* Descriptor 0 many times, and then a message of a level that is passed over. */
		static struct cmsghdr control[256];
		size_t size = strtoul(argv[i], NULL, 10);
		size_t rights = CMSG_LEN(strtoul(argv[i + 1], NULL, 10) * sizeof(int));
		const struct msghdr message = { .msg_iov = &(struct iovec){ "!", 1 },
						.msg_iovlen = 1,
						.msg_control = control,
						.msg_controllen = size };

		memset(control, 0, sizeof(control));
		control[0] = (struct cmsghdr){ rights, SOL_SOCKET, SCM_RIGHTS };
		((struct cmsghdr *)((char *)control + rights))->cmsg_len = size - rights;
		puts(sendmsg(pair[0], &message, 0) == 1 ? "OK" : strerrorname_np(errno));
	}
	return 0;
}
