/* SPDX-License-Identifier: MIT */
/* sock_diag requests, and the parsing of their answers. */
#include "diag.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>
#include <string.h>
#include <sys/param.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/fdpass.h"
#include "base/netlink.h"
#include "base/procfs.h"
#include "cli/namespaces.h"
#include "cli/out_of_memory.h"
#include "tree.h"

#define ALL_STATES (~0U)

/* Indexed by the kernel's numbers for TCP states, which UDP and Unix sockets use too. */
static const struct state {
	const char *name;
	bool received_fin;
} states[] = {
	{ .name = "unknown" },
	{ .name = "established" },
	{ .name = "syn-sent" },
	{ .name = "syn-received" },
	{ .name = "fin-wait-1" },
	{ .name = "fin-wait-2" },
	{ .name = "time-wait" },
	{ .name = "unconnected" },
	{ .name = "close-wait", .received_fin = true },
	{ .name = "last-ack", .received_fin = true },
	{ .name = "listening" },
	{ .name = "closing", .received_fin = true },
};

/* An answer does not repeat the protocol that was asked for. */
struct inet_dump {
	struct diag *diag;
	int protocol;
};

static const struct state *state_of(uint8_t number)
{
	return &states[number < ARRAY_SIZE(states) ? number : 0];
}

static void append(struct diag *diag, const struct diag_socket *sock)
{
	if (diag->count == diag->capacity) {
		diag->capacity = 2 * diag->capacity + 64;
		diag->list = exit_if_null(reallocarray(diag->list, diag->capacity, sizeof(*sock)));
	}
	diag->list[diag->count++] = *sock;
}

/* Copies as much of an attribute as fits. False if the message lacks it. */
static bool copy_attribute(const struct nlmsghdr *message, size_t fixed_size, uint16_t type,
			   void *to, size_t size)
{
	const struct nlattr *attribute = netlink_find(message, fixed_size, type);

	if (!attribute)
		return false;
	memcpy(to, mnl_attr_get_payload(attribute), MIN(mnl_attr_get_payload_len(attribute), size));
	return true;
}

static int on_inet_socket(const struct nlmsghdr *message, void *data)
{
	const struct inet_dump *dump = data;
	const struct inet_diag_msg *head = mnl_nlmsg_get_payload(message);
	const struct state *state = state_of(head->idiag_state);
	struct diag_socket sock = {
		.inode = head->idiag_inode,
		.protocol = dump->protocol,
		.state = state->name,
		.local.ip = ip_from_bytes(head->idiag_family, head->id.idiag_src),
		.local.port = ntohs(head->id.idiag_sport),
		.peer.ip = ip_from_bytes(head->idiag_family, head->id.idiag_dst),
		.peer.port = ntohs(head->id.idiag_dport),
	};
	struct tcp_info info = { 0 };

	if (sock.protocol == IPPROTO_TCP && sock.peer.port &&
	    copy_attribute(message, sizeof(*head), INET_DIAG_INFO, &info, sizeof(info))) {
		/* The kernel counts a byte each time that it is sent, and a FIN as one received. */
		sock.has_byte_counts = true;
		sock.sent = info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
		sock.received = info.tcpi_bytes_received - state->received_fin;
	}
	append(dump->diag, &sock);
	return MNL_CB_OK;
}

static int on_unix_socket(const struct nlmsghdr *message, void *diag)
{
	const struct unix_diag_msg *head = mnl_nlmsg_get_payload(message);
	struct diag_socket sock = {
		.inode = head->udiag_ino,
		.protocol = PROTOCOL_UNIX,
		.state = state_of(head->udiag_state)->name,
	};
	struct unix_diag_vfs file;

	if (head->udiag_type != SOCK_STREAM)
		return MNL_CB_OK;
	copy_attribute(message, sizeof(*head), UNIX_DIAG_NAME, sock.path, sizeof(sock.path) - 1);
	copy_attribute(message, sizeof(*head), UNIX_DIAG_PEER, &sock.peer_inode,
		       sizeof(sock.peer_inode));
	if (copy_attribute(message, sizeof(*head), UNIX_DIAG_VFS, &file, sizeof(file)))
		sock.file_inode = file.udiag_vfs_ino;
	append(diag, &sock);
	return MNL_CB_OK;
}

static int add_inet_sockets(struct diag *diag, int netlink, int family, int protocol)
{
	struct inet_dump dump = { .diag = diag, .protocol = protocol };
	union netlink_request request;
	struct inet_diag_req_v2 *body =
		netlink_begin(&request, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*body));

	body->sdiag_family = family;
	body->sdiag_protocol = protocol;
	body->idiag_states = ALL_STATES;
	body->idiag_ext = 1 << (INET_DIAG_INFO - 1);
	return netlink_ask(netlink, &request, on_inet_socket, &dump);
}

static int add_unix_sockets(struct diag *diag, int netlink)
{
	union netlink_request request;
	struct unix_diag_req *body =
		netlink_begin(&request, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*body));

	body->sdiag_family = AF_UNIX;
	body->udiag_states = ALL_STATES;
	body->udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_VFS | UDIAG_SHOW_PEER;
	return netlink_ask(netlink, &request, on_unix_socket, diag);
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
	};
	cleanup_close int netlink = netlink_open(NETLINK_SOCK_DIAG, 0);

	if (netlink < 0)
		return netlink;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		int r = add_inet_sockets(diag, netlink, kinds[i].family, kinds[i].protocol);

		if (r < 0)
			return r;
	}
	return add_unix_sockets(diag, netlink);
}

/* In a child: enters the process's network namespace, and sends a netlink socket made there. */
static _Noreturn void send_netlink_of(pid_t pid, int channel)
{
	int process = open(proc_path(pid, "").text, O_PATH | O_CLOEXEC);
	int identity = openat(process, "net/dev", O_PATH | O_CLOEXEC);
	struct b4ns_error error;

	if (namespaces_join_network(process, identity, &error) < 0)
		_exit(EXIT_FAILURE);

	int netlink = netlink_open(NETLINK_SOCK_DIAG, 0);

	if (netlink < 0 || fdpass_send(channel, "", 1, &netlink, 1) < 0)
		_exit(EXIT_FAILURE);
	_exit(EXIT_SUCCESS);
}

/*
 * A netlink socket stays in the network namespace where it was made. A process that has entered
 * the container's user namespace cannot return, so a child makes the socket.
 */
static int open_netlink_of(pid_t pid)
{
	int netlink = -1;
	size_t count = 1;
	int pair[2];
	char byte;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	pid_t child = or_errno(fork());

	if (child == 0)
		send_netlink_of(pid, pair[1]);
	close(pair[1]);
	fdpass_receive(pair[0], &byte, 1, &netlink, &count, 0);
	close(pair[0]);
	child_wait(child);
	return netlink < 0 ? -EACCES : netlink;
}

int diag_add_unix_of(struct diag *diag, pid_t pid)
{
	cleanup_close int netlink = open_netlink_of(pid);

	return netlink < 0 ? netlink : add_unix_sockets(diag, netlink);
}

void diag_sort(struct diag *diag)
{
	if (diag->count)
		qsort(diag->list, diag->count, sizeof(*diag->list), compare_inodes);
}

const struct diag_socket *diag_find(const struct diag *diag, uint64_t inode)
{
	return bsearch(&inode, diag->list, diag->count, sizeof(*diag->list), compare_inodes);
}
