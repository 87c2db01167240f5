/* SPDX-License-Identifier: MIT */
/* Copying a 32-bit message, and sending it in chunks. */
#include "send.h"

#include <fcntl.h>
#include <linux/net.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "request/as_caller.h"
#include "request/race.h"
#include "request/restart.h"
#include "switch/notify.h"
#include "switch/tasks.h"

#define CHUNK_SIZE (64 * 1024UL)
#define CONTROL_MAX 512

/* The caller's 32-bit layouts. */
struct iovec32 {
	uint32_t base, length;
};

struct msghdr32 {
	uint32_t name, name_length, iov, iov_count, control, control_length, flags;
};

struct cmsghdr32 {
	uint32_t length;
	int32_t level, type;
};

struct message {
	int flags;
	struct raw_address to;
	size_t control_length;
	/* Our headers are up to twice as long. */
	_Alignas(struct cmsghdr) char control[2 * CONTROL_MAX];
	char data[CHUNK_SIZE];
};

/* One chunk of a call's message, with the socket and then the descriptors that it passes. */
struct chunk {
	struct message message;
	size_t length;	     /* of its data */
	size_t total_length; /* of the whole message's */
	int fds[NSHELPER_FDS_MAX];
	size_t fd_count;
};

static void chunk_free(struct chunk **chunk)
{
	while (*chunk && (*chunk)->fd_count > 1)
		close((*chunk)->fds[--(*chunk)->fd_count]);
	free(*chunk);
}

static bool passes_fds(const struct cmsghdr *header)
{
	return header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS;
}

static size_t fds_in(const struct cmsghdr *header)
{
	return passes_fds(header) ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
}

static int send_task(const int *fds, void *data, size_t length)
{
	struct message *message = data;
	struct iovec iov = { message->data, length - offsetof(struct message, data) };
	struct msghdr header = { .msg_name = message->to.length ? &message->to.storage : NULL,
				 .msg_namelen = message->to.length,
				 .msg_iov = &iov,
				 .msg_iovlen = 1,
				 .msg_control = message->control,
				 .msg_controllen = message->control_length };
	const int *passed = fds + 1;

	for (struct cmsghdr *c = CMSG_FIRSTHDR(&header); c; c = CMSG_NXTHDR(&header, c)) {
		memcpy(CMSG_DATA(c), passed, fds_in(c) * sizeof(int));
		passed += fds_in(c);
	}
	return or_errno(sendmsg(fds[0], &header, message->flags | MSG_DONTWAIT | MSG_NOSIGNAL));
}

static int take_passed_fds(const struct call *call, const struct cmsghdr *header,
			   struct chunk *chunk)
{
	for (size_t i = 0; i < fds_in(header); i++) {
		int number;

		if (chunk->fd_count == ARRAY_SIZE(chunk->fds))
			return -ETOOMANYREFS;
		memcpy(&number, CMSG_DATA(header) + i * sizeof(int), sizeof(int));

		int fd =
			b4ns_switch_take(call->container->sw, call->notify, &call->request, number);
		if (fd < 0)
			return fd;
		chunk->fds[chunk->fd_count++] = fd;
	}
	return 0;
}

/* Converts the control messages to our own layout. */
static int copy_control(const struct call *call, const struct msghdr32 *header, struct chunk *chunk)
{
	struct message *message = &chunk->message;
	size_t length = header->control_length;
	char control[CONTROL_MAX];
	struct cmsghdr32 narrow;

	if (length > sizeof(control))
		return -ENOBUFS;

	int r = call_read(call, header->control, control, length);
	if (r < 0)
		return r;
	for (size_t at = 0; at + sizeof(narrow) <= length;
	     at += roundup(narrow.length, sizeof(uint32_t))) {
		memcpy(&narrow, control + at, sizeof(narrow));
		if (narrow.length < sizeof(narrow) || narrow.length > length - at)
			return -EINVAL;

		size_t size = narrow.length - sizeof(narrow);
		struct cmsghdr *wide = (void *)(message->control + message->control_length);
		*wide = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
					  .cmsg_level = narrow.level,
					  .cmsg_type = narrow.type };
		memcpy(CMSG_DATA(wide), control + at + sizeof(narrow), size);
		message->control_length += CMSG_SPACE(size);
		r = take_passed_fds(call, wide, chunk);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Adds the part of a buffer that has not been sent and still fits. */
static int copy_buffer(const struct call *call, struct iovec32 buffer, struct chunk *chunk)
{
	size_t bytes_sent = call->bytes_sent;
	size_t skip = bytes_sent > chunk->total_length ? bytes_sent - chunk->total_length : 0;
	size_t unsent = skip < buffer.length ? buffer.length - skip : 0;
	size_t size = MIN(unsent, CHUNK_SIZE - chunk->length);
	char *end = chunk->message.data + chunk->length;

	chunk->total_length += buffer.length;
	chunk->length += size;
	if (chunk->total_length > INT32_MAX)
		return -EINVAL;
	return call_read(call, buffer.base + skip, end, size);
}

/* sendto's arguments are put in the same form. */
static int copy_header(const struct call *call, struct msghdr32 *header, struct iovec32 *iov)
{
	const uint64_t *args = call->args;

	if (call->socketcall == SYS_SENDTO) {
		*header = (struct msghdr32){ .name = args[4],
					     .name_length = args[5],
					     .iov_count = 1 };
		*iov = (struct iovec32){ .base = args[1], .length = args[2] };
		return 0;
	}

	int r = call_read(call, args[1], header, sizeof(*header));
	if (r < 0)
		return r;
	if (header->iov_count > UIO_MAXIOV)
		return -EMSGSIZE;
	return call_read(call, header->iov, iov, header->iov_count * sizeof(*iov));
}

static int copy_destination(const struct call *call, const struct msghdr32 *header,
			    struct raw_address *to)
{
	to->length = header->name ? header->name_length : 0;
	if (to->length > sizeof(to->storage))
		return -EINVAL;
	return call_read(call, header->name, &to->storage, to->length);
}

static int copy_message(const struct call *call, struct chunk *chunk)
{
	struct iovec32 iov[UIO_MAXIOV];
	struct msghdr32 header;

	int r = copy_header(call, &header, iov);
	if (r < 0)
		return r;
	r = copy_destination(call, &header, &chunk->message.to);
	if (r < 0)
		return r;
	/* The control messages go with the first chunk. */
	r = call->bytes_sent ? 0 : copy_control(call, &header, chunk);
	if (r < 0)
		return r;
	for (size_t i = 0; i < header.iov_count; i++) {
		r = copy_buffer(call, iov[i], chunk);
		if (r < 0)
			return r;
	}
	return 0;
}

static int flags_of(const struct call *call)
{
	return (int)call->args[call->socketcall == SYS_SENDMSG ? 2 : 3];
}

/* Sends the next chunk. Returns 1 if more remains. */
static int send_chunk(struct call *call)
{
	__attribute__((cleanup(chunk_free))) struct chunk *chunk = calloc(1, sizeof(*chunk));

	if (!chunk)
		return -ENOMEM;
	chunk->fds[chunk->fd_count++] = call->sock;
	/*
	 * The kernel would go on reading a zero-copy buffer that the namespace helper has reused.
	 */
	chunk->message.flags = flags_of(call) & ~MSG_ZEROCOPY;

	int r = copy_message(call, chunk);
	if (r < 0)
		return r;
	if (chunk->total_length > CHUNK_SIZE && call->type != SOCK_STREAM)
		return -EMSGSIZE;

	const struct nshelper_job job = {
		.task = send_task,
		.fds = chunk->fds,
		.fd_count = chunk->fd_count,
		.data = &chunk->message,
		.length = offsetof(struct message, data) + chunk->length,
		.uses_cwd = as_caller_needs_cwd(call, &chunk->message.to),
	};
	r = as_caller_run(call, job);
	if (r < 0)
		return r;
	call->bytes_sent += r;
	restart_note_bytes_sent(call);
	return (size_t)call->bytes_sent < chunk->total_length;
}

/* sendmmsg may stop after any message, so we send only its first, and write that one's msg_len. */
static int result_of(const struct call *call)
{
	if (call->socketcall != SYS_SENDMMSG)
		return call->bytes_sent;

	int r = call_write(call, call->args[1] + sizeof(struct msghdr32), &call->bytes_sent,
			   sizeof(uint32_t));
	return r < 0 ? r : 1;
}

static int send_rest(struct call *call)
{
	bool blocks =
		!(flags_of(call) & MSG_DONTWAIT) && !(fcntl(call->sock, F_GETFL) & O_NONBLOCK);
	int r;

	do
		r = send_chunk(call);
	while (r > 0);
	if (r == -EAGAIN && blocks && !(call->bytes_sent && call->socketcall == SYS_SENDMMSG))
		return CALL_PENDING;
	return r == 0 || call->bytes_sent ? result_of(call) : r;
}

int handle_send(struct call *call)
{
	int r = call_take_socket(call);

	if (r < 0)
		return r;
	if (flags_of(call) & MSG_FASTOPEN)
		return -EOPNOTSUPP;
	call->bytes_sent = restart_bytes_sent(call);
	if (call->bytes_sent)
		return result_of(call);
	if (call_may_continue(call))
		return CALL_CONTINUE;
	if (call->socketcall == SYS_SENDMMSG && call->args[2] == 0)
		return 0;

	r = send_rest(call);
	/* An unconnected datagram socket is always writable, whatever its peer's queue. */
	if (r == CALL_PENDING)
		r = call_wait(call, (struct wait_spec){
					    .resume = send_rest,
					    .events = call->type == SOCK_STREAM ? EPOLLOUT : 0,
					    .timeout_result = -EAGAIN,
				    });
	if (r != -EPIPE || (flags_of(call) & MSG_NOSIGNAL))
		return r;
	/* SIGPIPE comes after the reply, or its handler would restart the call for ever. */
	if (notify_reply(call->notify, call->request.id, r) == 0)
		syscall(SYS_tgkill, call->thread->process->pid, call->request.pid, SIGPIPE);
	return CALL_ANSWERED;
}
