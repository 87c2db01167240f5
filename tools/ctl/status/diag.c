/* SPDX-License-Identifier: MIT */
#include "diag.h"

#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/endpoint.h"
#include "base/fdpass.h"
#include "cli/namespaces.h"
#include "ctl.h"
#include "process.h"

#define DUMP_BYTES 32768 /* the most that the kernel sends at once */

/* By the kernel's numbers for TCP, which the other protocols borrow. */
static const struct state {
	const char *name;
	bool got_fin;
} states[] = {
	{ "unknown" },		{ "established" },    { "syn-sent" },  { "syn-received" },
	{ "fin-wait-1" },	{ "fin-wait-2" },     { "time-wait" }, { "unconnected" },
	{ "close-wait", true }, { "last-ack", true }, { "listening" }, { "closing", true },
};

struct dump {
	struct diag *diag;
	int protocol;
};

static const struct state *state_of(uint8_t number)
{
	return &states[number < ARRAY_SIZE(states) ? number : 0];
}

static struct diag_socket *add(const struct dump *dump, uint32_t inode, uint8_t state)
{
	struct diag *diag = dump->diag;

	if (diag->count == diag->room) {
		diag->room = 2 * diag->room + 64;
		diag->list =
			exit_if_null(reallocarray(diag->list, diag->room, sizeof(*diag->list)));
	}
	diag->list[diag->count] =
		(struct diag_socket){ inode, dump->protocol, state_of(state)->name };
	return &diag->list[diag->count++];
}

/* Copies as much of an attribute as fits, if the message has it. */
static bool attribute(const struct nlmsghdr *message, size_t head, int type, void *to, size_t size)
{
	const struct nlattr *found;

	mnl_attr_for_each(found, message, head)
	{
		size_t length = mnl_attr_get_payload_len(found);

		if (mnl_attr_get_type(found) == type) {
			memcpy(to, mnl_attr_get_payload(found), length < size ? length : size);
			return true;
		}
	}
	return false;
}

static int on_inet(const struct nlmsghdr *message, void *data)
{
	const struct inet_diag_msg *head = mnl_nlmsg_get_payload(message);
	struct diag_socket *sock = add(data, head->idiag_inode, head->idiag_state);
	const struct inet_diag_sockid *id = &head->id;
	struct tcp_info info = { 0 };

	sock->local = endpoint_make(head->idiag_family, id->idiag_src, ntohs(id->idiag_sport));
	sock->peer = endpoint_make(head->idiag_family, id->idiag_dst, ntohs(id->idiag_dport));
	sock->counted = sock->protocol == IPPROTO_TCP && sock->peer.port &&
			attribute(message, sizeof(*head), INET_DIAG_INFO, &info, sizeof(info));
	/* The kernel counts a byte each time that it is sent, and a FIN as one received. */
	sock->sent = info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
	sock->received = info.tcpi_bytes_received - state_of(head->idiag_state)->got_fin;
	return MNL_CB_OK;
}

static int on_unix(const struct nlmsghdr *message, void *data)
{
	const struct unix_diag_msg *head = mnl_nlmsg_get_payload(message);
	struct unix_diag_vfs file = { 0 };

	if (head->udiag_type != SOCK_STREAM)
		return MNL_CB_OK;

	struct diag_socket *sock = add(data, head->udiag_ino, head->udiag_state);

	attribute(message, sizeof(*head), UNIX_DIAG_NAME, sock->path, sizeof(sock->path) - 1);
	attribute(message, sizeof(*head), UNIX_DIAG_PEER, &sock->peer_inode, sizeof(uint32_t));
	attribute(message, sizeof(*head), UNIX_DIAG_VFS, &file, sizeof(file));
	sock->file_inode = file.udiag_vfs_ino;
	return MNL_CB_OK;
}

static int add_all(struct diag *diag, int netlink, int family, int protocol)
{
	union {
		struct nlmsghdr header;
		char space[DUMP_BYTES];
	} buffer = { .space = { 0 } };
	struct nlmsghdr *request = mnl_nlmsg_put_header(&buffer);
	const struct inet_diag_req_v2 inet = { family, protocol, 1 << (INET_DIAG_INFO - 1),
					       .idiag_states = ~0U };
	const struct unix_diag_req local = { family, .udiag_states = ~0U,
					     .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_VFS |
							   UDIAG_SHOW_PEER };
	size_t size = protocol ? sizeof(inet) : sizeof(local);

	request->nlmsg_type = SOCK_DIAG_BY_FAMILY;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	memcpy(mnl_nlmsg_put_extra_header(request, size), protocol ? (const void *)&inet : &local,
	       size);

	int r = or_errno(send(netlink, request, request->nlmsg_len, 0));

	while (r > 0) {
		r = or_errno(recv(netlink, &buffer, sizeof(buffer), 0));
		if (r > 0)
			r = or_errno(mnl_cb_run(&buffer, r, 0, 0, protocol ? on_inet : on_unix,
						&(struct dump){ diag, protocol }));
	}
	return r;
}

static int open_netlink(void)
{
	return or_errno(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
}

int diag_add_own(struct diag *diag)
{
	static const struct {
		int family, protocol;
	} kinds[] = {
		{ AF_INET, IPPROTO_TCP },
		{ AF_INET6, IPPROTO_TCP },
		{ AF_INET, IPPROTO_UDP },
		{ AF_INET6, IPPROTO_UDP },
		{ AF_UNIX },
	};
	cleanup_close int netlink = open_netlink();
	int r = netlink;

	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(kinds); i++)
		r = add_all(diag, netlink, kinds[i].family, kinds[i].protocol);
	return r;
}

static _Noreturn void send_netlink_of(pid_t pid, int channel)
{
	struct b4ns_error error;
	int process = open(process_path(pid, "").text, O_PATH | O_CLOEXEC);
	int r = namespaces_join_network(process, openat(process, "net/dev", O_PATH | O_CLOEXEC),
					&error);
	int netlink = r < 0 ? r : open_netlink();

	_exit(netlink < 0 || fdpass_send(channel, "", 1, &netlink, 1) < 0);
}

/* A netlink socket stays in the namespace that made it. There is no way back, hence a child. */
int diag_add_unix_of(struct diag *diag, pid_t pid)
{
	cleanup_close int netlink = -1;
	size_t count = 1;
	int pair[2];
	char byte;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	pid_t child = fork();

	if (child == 0)
		send_netlink_of(pid, pair[1]);
	close(pair[1]);
	fdpass_receive(pair[0], &byte, 1, &netlink, &count, 0);
	close(pair[0]);
	if (child > 0)
		waitpid(child, NULL, 0);
	return netlink < 0 ? -EACCES : add_all(diag, netlink, AF_UNIX, 0);
}
