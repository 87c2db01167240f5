/* SPDX-License-Identifier: MIT */
/* The table of operations, with one entry for each kind of socket. */
#include "socket_ops.h"

#include "protocols/emulated_tcp.h"
#include "protocols/non_ip.h"
#include "protocols/other_ip.h"
#include "protocols/tcp.h"
#include "protocols/udp.h"
#include "routes.h"

const struct socket_ops socket_ops[] = {
	[SOCKET_TCP] = {
		.connect = tcp_connect,
		.connect_unswitched = tcp_connect_unswitched,
		.disconnect = tcp_connect_unswitched,
		.bind_host_socket = tcp_bind_host_socket,
		.new_published_socket = tcp_new_published_socket,
		.listen = tcp_listen,
		.setsockopt = tcp_setsockopt,
		.accept = tcp_accept_published,
	},
	[SOCKET_UDP] = {
		.connect = udp_connect,
		.connect_unswitched = udp_connect_unswitched,
		.disconnect = udp_disconnect,
		.bind_host_socket = udp_bind_host_socket,
		.new_published_socket = udp_new_published_socket,
		.listen = udp_listen,
		.setsockopt = udp_setsockopt,
	},
	[SOCKET_EMULATED_TCP] = {
		.connect = routes_connect,
		.connect_unswitched = emulated_tcp_connect_unswitched,
		.disconnect = emulated_tcp_move_inside,
		.bind_host_socket = emulated_tcp_bind_host_socket,
		.new_published_socket = emulated_tcp_new_published_socket,
		.listen = emulated_tcp_listen,
		.setsockopt = emulated_tcp_setsockopt,
		.accept = emulated_tcp_accept,
		.getsockopt = emulated_tcp_getsockopt,
	},
	[SOCKET_OTHER_IP] = {
		.connect = other_ip_connect,
		.connect_unswitched = other_ip_connect_unswitched,
		.disconnect = other_ip_connect_unswitched,
		.bind_host_socket = other_ip_bind_host_socket,
		.listen = other_ip_listen,
		.setsockopt = other_ip_setsockopt,
	},
	[SOCKET_NON_IP] = {
		.listen = non_ip_listen,
		.setsockopt = non_ip_setsockopt,
	},
};
