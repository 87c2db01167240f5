/* SPDX-License-Identifier: MIT */
/*
 * The socket options that b4ns knows. To add one, give it a row in option_table or inert_options,
 * and a fallback #define if the headers of Linux 5.14 lack it.
 *
 * An option that is missing here is treated as OPTION_BLOCKS_SWITCH, which is the safe choice
 * for those of newer kernels. test_options.py checks these tables against the kernel's headers,
 * the running kernel and the manual.
 */
#include "option_table.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <linux/in6.h>
#include <linux/tcp.h>

#include "base/cleanup.h"
#include "base/sock.h"

/* musl defines the SO_ names itself, and leaves these out. */
#ifndef SO_RCVTIMEO_OLD
#define SO_RCVTIMEO_OLD 20
#define SO_SNDTIMEO_OLD 21
#define SO_TIMESTAMP_OLD 29
#define SO_TIMESTAMPNS_OLD 35
#define SO_TIMESTAMPING_OLD 37
#define SO_TIMESTAMP_NEW 63
#define SO_TIMESTAMPNS_NEW 64
#define SO_TIMESTAMPING_NEW 65
#define SO_RCVTIMEO_NEW 66
#define SO_SNDTIMEO_NEW 67
#endif

/* Older kernel headers hide these once <netinet/in.h> is included. */
#ifndef IPV6_FLOWINFO
#define IPV6_FLOWINFO 11
#define IPV6_FLOWLABEL_MGR 32
#define IPV6_FLOWINFO_SEND 33
#endif

/* Newer than the headers of Linux 5.14. */
#ifndef SO_RESERVE_MEM
#define SO_RESERVE_MEM 73
#endif
#ifndef SO_RCVMARK
#define SO_RCVMARK 75
#endif
#ifndef SO_PASSPIDFD
#define SO_PASSPIDFD 76
#endif
#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif
#ifndef SO_DEVMEM_DONTNEED
#define SO_DEVMEM_DONTNEED 80
#endif
#ifndef SO_RCVPRIORITY
#define SO_RCVPRIORITY 82
#endif
#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif
#ifndef IP_PROTOCOL
#define IP_PROTOCOL 52
#endif
#ifndef TCP_AO_ADD_KEY
#define TCP_AO_ADD_KEY 38
#endif
#ifndef TCP_AO_INFO
#define TCP_AO_INFO 40
#endif
#ifndef TCP_IS_MPTCP
#define TCP_IS_MPTCP 43
#endif
#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44
#endif
#ifndef TCP_RTO_MIN_US
#define TCP_RTO_MIN_US 45
#endif
#ifndef TCP_DELACK_MAX_US
#define TCP_DELACK_MAX_US 46
#endif

/* A row is a name, an option_kind without its prefix, and any other members by name. */
/* clang-format off */
#define ROW(level_, name_, symbol_, ...) \
	{ .level = (level_), .name = (name_), .symbol = (symbol_), .kind = __VA_ARGS__ }
#define SOCK(name, ...) ROW(SOL_SOCKET, name, #name, OPTION_##__VA_ARGS__)
#define IP4(name, ...) ROW(IPPROTO_IP, name, #name, OPTION_##__VA_ARGS__)
#define IP6(name, ...) ROW(IPPROTO_IPV6, name, #name, OPTION_##__VA_ARGS__)
#define TCP(name, ...) ROW(IPPROTO_TCP, name, #name, OPTION_##__VA_ARGS__)
/* clang-format on */

static const char *const reasons[] = {
	[REASON_INTERFACE] = "it names one of the container's interfaces",
	[REASON_ROUTES] = "it can send packets by way of another address",
	[REASON_PRIVILEGED] = "it needs a capability over the host's network",
	[REASON_PROGRAM] = "a BPF program cannot be moved to another socket",
	[REASON_PROTOCOL] = "it changes the protocol",
	[REASON_KEYS] = "the kernel does not give its keys back",
	[REASON_UNKNOWN] = "b4ns does not know it",
};

const struct socket_option option_table[] = {
	SOCK(SO_KEEPALIVE, UNTRAPPED, .default_value = 0),
	SOCK(SO_REUSEADDR, UNTRAPPED, .default_value = 0),
	TCP(TCP_NODELAY, UNTRAPPED, .default_value = 0),
	TCP(TCP_CORK, UNTRAPPED, .default_value = 0),
	TCP(TCP_QUICKACK, UNTRAPPED, .default_value = 1),
	TCP(TCP_KEEPIDLE, UNTRAPPED, .default_value = -1),
	TCP(TCP_KEEPINTVL, UNTRAPPED, .default_value = -1),
	TCP(TCP_KEEPCNT, UNTRAPPED, .default_value = -1),
	IP6(IPV6_V6ONLY, UNTRAPPED, .default_value = -1),

	/* Before SOL_SOCKET, because IP_TOS also sets SO_PRIORITY. */
	IP4(IP_TOS, COPY),
	IP4(IP_TTL, COPY, .depends_on_netns = true),
	IP4(IP_RECVOPTS, COPY),
	IP4(IP_RETOPTS, COPY),
	IP4(IP_PKTINFO, COPY),
	IP4(IP_MTU_DISCOVER, COPY, .depends_on_netns = true),
	IP4(IP_RECVERR, COPY),
	IP4(IP_RECVTTL, COPY),
	IP4(IP_RECVTOS, COPY),
	IP4(IP_FREEBIND, COPY),
	IP4(IP_PASSSEC, COPY),
	IP4(IP_ORIGDSTADDR, COPY),
	IP4(IP_MINTTL, COPY),
	IP4(IP_CHECKSUM, COPY),
	IP4(IP_BIND_ADDRESS_NO_PORT, COPY),
	IP4(IP_RECVERR_RFC4884, COPY),
	IP4(IP_MULTICAST_LOOP, COPY),
	IP4(IP_MULTICAST_ALL, COPY),
	IP4(IP_LOCAL_PORT_RANGE, COPY),
	IP4(IP_OPTIONS, BLOCKS_SWITCH, .reason = REASON_ROUTES, .can_redirect = true),
	IP4(IP_UNICAST_IF, BLOCKS_SWITCH, .reason = REASON_INTERFACE, .can_redirect = true),
	/* Unlike IP_ADD_MEMBERSHIP, these join a group on a TCP socket too. */
	IP4(IP_ADD_SOURCE_MEMBERSHIP, UNREADABLE, .reason = REASON_INTERFACE),
	IP4(MCAST_JOIN_GROUP, UNREADABLE, .reason = REASON_INTERFACE),
	IP4(MCAST_JOIN_SOURCE_GROUP, UNREADABLE, .reason = REASON_INTERFACE),
	IP4(IP_TRANSPARENT, BLOCKS_SWITCH, .reason = REASON_PRIVILEGED),
	IP4(IP_IPSEC_POLICY, UNREADABLE, .reason = REASON_PRIVILEGED),
	IP4(IP_XFRM_POLICY, UNREADABLE, .reason = REASON_PRIVILEGED),

	IP6(IPV6_2292PKTINFO, COPY),
	IP6(IPV6_2292HOPOPTS, COPY),
	IP6(IPV6_2292DSTOPTS, COPY),
	IP6(IPV6_2292RTHDR, COPY),
	IP6(IPV6_2292HOPLIMIT, COPY),
	IP6(IPV6_FLOWINFO, COPY),
	IP6(IPV6_UNICAST_HOPS, COPY, .depends_on_netns = true),
	IP6(IPV6_MULTICAST_LOOP, COPY),
	IP6(IPV6_MTU_DISCOVER, COPY, .depends_on_netns = true),
	IP6(IPV6_RECVERR, COPY),
	IP6(IPV6_MULTICAST_ALL, COPY),
	IP6(IPV6_ROUTER_ALERT_ISOLATE, COPY),
	IP6(IPV6_RECVERR_RFC4884, COPY),
	IP6(IPV6_FLOWINFO_SEND, COPY),
	IP6(IPV6_RECVPKTINFO, COPY),
	IP6(IPV6_RECVHOPLIMIT, COPY),
	IP6(IPV6_RECVHOPOPTS, COPY),
	IP6(IPV6_RECVRTHDR, COPY),
	IP6(IPV6_RECVDSTOPTS, COPY),
	IP6(IPV6_RECVPATHMTU, COPY),
	IP6(IPV6_DONTFRAG, COPY),
	IP6(IPV6_RECVTCLASS, COPY),
	IP6(IPV6_TCLASS, COPY),
	IP6(IPV6_AUTOFLOWLABEL, COPY, .depends_on_netns = true),
	IP6(IPV6_ADDR_PREFERENCES, COPY),
	IP6(IPV6_MINHOPCOUNT, COPY),
	IP6(IPV6_ORIGDSTADDR, COPY),
	IP6(IPV6_RECVFRAGSIZE, COPY),
	IP6(IPV6_FREEBIND, COPY),
	IP6(IPV6_MTU, WRITE_ONLY),
	IP6(IPV6_RTHDR, BLOCKS_SWITCH, .reason = REASON_ROUTES, .can_redirect = true),
	IP6(IPV6_2292PKTOPTIONS, UNREADABLE, .reason = REASON_ROUTES, .can_redirect = true),
	IP6(IPV6_FLOWLABEL_MGR, UNREADABLE, .reason = REASON_ROUTES, .can_redirect = true),
	IP6(IPV6_UNICAST_IF, BLOCKS_SWITCH, .reason = REASON_INTERFACE, .can_redirect = true),
	IP6(IPV6_PKTINFO, UNREADABLE, .reason = REASON_INTERFACE, .can_redirect = true),
	IP6(MCAST_JOIN_GROUP, UNREADABLE, .reason = REASON_INTERFACE),
	IP6(MCAST_JOIN_SOURCE_GROUP, UNREADABLE, .reason = REASON_INTERFACE),
	IP6(IPV6_HOPOPTS, BLOCKS_SWITCH, .reason = REASON_PRIVILEGED),
	IP6(IPV6_RTHDRDSTOPTS, BLOCKS_SWITCH, .reason = REASON_PRIVILEGED),
	IP6(IPV6_DSTOPTS, BLOCKS_SWITCH, .reason = REASON_PRIVILEGED),
	IP6(IPV6_TRANSPARENT, BLOCKS_SWITCH, .reason = REASON_PRIVILEGED),
	IP6(IPV6_IPSEC_POLICY, UNREADABLE, .reason = REASON_PRIVILEGED),
	IP6(IPV6_XFRM_POLICY, UNREADABLE, .reason = REASON_PRIVILEGED),
	IP6(IPV6_JOIN_ANYCAST, UNREADABLE, .reason = REASON_PRIVILEGED),

	SOCK(SO_SNDBUF, BUFFER),
	SOCK(SO_RCVBUF, BUFFER),
	SOCK(SO_BUF_LOCK, COPY),
	SOCK(SO_DEBUG, COPY),
	SOCK(SO_DONTROUTE, COPY),
	SOCK(SO_BROADCAST, COPY),
	SOCK(SO_OOBINLINE, COPY),
	SOCK(SO_NO_CHECK, COPY),
	SOCK(SO_PRIORITY, COPY, .depends_on_netns = true),
	SOCK(SO_LINGER, COPY),
	SOCK(SO_REUSEPORT, COPY),
	SOCK(SO_PASSCRED, COPY),
	SOCK(SO_PASSSEC, COPY),
	SOCK(SO_PASSPIDFD, COPY),
	SOCK(SO_RCVLOWAT, COPY),
	SOCK(SO_RCVTIMEO_OLD, COPY),
	SOCK(SO_SNDTIMEO_OLD, COPY),
	SOCK(SO_RCVTIMEO_NEW, COPY),
	SOCK(SO_SNDTIMEO_NEW, COPY),
	SOCK(SO_TIMESTAMP_OLD, COPY),
	SOCK(SO_TIMESTAMPNS_OLD, COPY),
	SOCK(SO_TIMESTAMPING_OLD, COPY),
	SOCK(SO_TIMESTAMP_NEW, COPY),
	SOCK(SO_TIMESTAMPNS_NEW, COPY),
	SOCK(SO_TIMESTAMPING_NEW, COPY),
	SOCK(SO_RXQ_OVFL, COPY),
	SOCK(SO_WIFI_STATUS, COPY),
	SOCK(SO_PEEK_OFF, COPY),
	SOCK(SO_NOFCS, COPY),
	SOCK(SO_LOCK_FILTER, COPY),
	SOCK(SO_SELECT_ERR_QUEUE, COPY),
	SOCK(SO_BUSY_POLL, COPY),
	SOCK(SO_PREFER_BUSY_POLL, COPY),
	SOCK(SO_MAX_PACING_RATE, COPY),
	SOCK(SO_INCOMING_CPU, COPY),
	SOCK(SO_ZEROCOPY, COPY),
	SOCK(SO_TXTIME, COPY, .depends_on_netns = true),
	SOCK(SO_RESERVE_MEM, COPY),
	SOCK(SO_TXREHASH, COPY, .depends_on_netns = true),
	SOCK(SO_RCVMARK, COPY, .depends_on_netns = true),
	SOCK(SO_RCVPRIORITY, COPY),
	SOCK(SO_BINDTODEVICE, BLOCKS_SWITCH, .reason = REASON_INTERFACE, .can_redirect = true),
	SOCK(SO_BINDTOIFINDEX, BLOCKS_SWITCH, .reason = REASON_INTERFACE, .can_redirect = true),
	SOCK(SO_MARK, BLOCKS_SWITCH, .reason = REASON_PRIVILEGED),
	SOCK(SO_ATTACH_FILTER, BLOCKS_SWITCH, .reason = REASON_PROGRAM, .has_pointer_or_fd = true),
	SOCK(SO_ATTACH_BPF, UNREADABLE, .reason = REASON_PROGRAM, .has_pointer_or_fd = true),
	SOCK(SO_ATTACH_REUSEPORT_CBPF, UNREADABLE, .reason = REASON_PROGRAM,
	     .has_pointer_or_fd = true),
	SOCK(SO_ATTACH_REUSEPORT_EBPF, UNREADABLE, .reason = REASON_PROGRAM,
	     .has_pointer_or_fd = true),

	TCP(TCP_SYNCNT, COPY, .depends_on_netns = true),
	TCP(TCP_LINGER2, COPY, .depends_on_netns = true),
	TCP(TCP_DEFER_ACCEPT, COPY),
	TCP(TCP_CONGESTION, COPY, .depends_on_netns = true),
	TCP(TCP_THIN_LINEAR_TIMEOUTS, COPY),
	TCP(TCP_USER_TIMEOUT, COPY),
	TCP(TCP_FASTOPEN, COPY, .depends_on_netns = true),
	TCP(TCP_FASTOPEN_KEY, COPY, .depends_on_netns = true),
	TCP(TCP_FASTOPEN_CONNECT, COPY, .depends_on_netns = true),
	TCP(TCP_FASTOPEN_NO_COOKIE, COPY),
	TCP(TCP_NOTSENT_LOWAT, COPY),
	TCP(TCP_SAVE_SYN, COPY),
	TCP(TCP_INQ, COPY),
	TCP(TCP_TX_DELAY, COPY),
	TCP(TCP_RTO_MAX_MS, COPY, .depends_on_netns = true),
	TCP(TCP_RTO_MIN_US, COPY, .depends_on_netns = true),
	TCP(TCP_DELACK_MAX_US, COPY),
	TCP(TCP_MAXSEG, DERIVED),
	TCP(TCP_WINDOW_CLAMP, DERIVED),
	TCP(TCP_MD5SIG, WRITE_ONLY),
	TCP(TCP_MD5SIG_EXT, WRITE_ONLY, .depends_on_netns = true),
	TCP(TCP_REPAIR, BLOCKS_SWITCH, .reason = REASON_PRIVILEGED),
	TCP(TCP_ULP, BLOCKS_SWITCH, .reason = REASON_PROTOCOL, .can_redirect = true),
	TCP(TCP_AO_ADD_KEY, UNREADABLE, .reason = REASON_KEYS),
	TCP(TCP_AO_INFO, UNREADABLE, .reason = REASON_KEYS),
};

static const struct {
	int level, name;
} inert_options[] = {
	/* These need a capability over the whole machine, which no rootless container has. */
	{ SOL_SOCKET, SO_SNDBUFFORCE },
	{ SOL_SOCKET, SO_RCVBUFFORCE },
	{ SOL_SOCKET, SO_BUSY_POLL_BUDGET },

	/* These are read-only, undo another option, or need a connection or TCP_REPAIR. */
	{ SOL_SOCKET, SO_TYPE },
	{ SOL_SOCKET, SO_ERROR },
	{ SOL_SOCKET, SO_BSDCOMPAT },
	{ SOL_SOCKET, SO_PEERCRED },
	{ SOL_SOCKET, SO_SNDLOWAT },
	{ SOL_SOCKET, SO_DETACH_FILTER },
	{ SOL_SOCKET, SO_PEERNAME },
	{ SOL_SOCKET, SO_ACCEPTCONN },
	{ SOL_SOCKET, SO_PEERSEC },
	{ SOL_SOCKET, SO_PROTOCOL },
	{ SOL_SOCKET, SO_DOMAIN },
	{ SOL_SOCKET, SO_BPF_EXTENSIONS },
	{ SOL_SOCKET, SO_CNX_ADVICE },
	{ SOL_SOCKET, SO_MEMINFO },
	{ SOL_SOCKET, SO_INCOMING_NAPI_ID },
	{ SOL_SOCKET, SO_COOKIE },
	{ SOL_SOCKET, SO_PEERGROUPS },
	{ SOL_SOCKET, SO_DETACH_REUSEPORT_BPF },
	{ SOL_SOCKET, SO_NETNS_COOKIE },
	{ SOL_SOCKET, SO_PEERPIDFD },
	{ SOL_SOCKET, SO_DEVMEM_DONTNEED },
	{ IPPROTO_IP, IP_PKTOPTIONS },
	{ IPPROTO_IP, IP_MTU },
	{ IPPROTO_IP, IP_PROTOCOL },
	{ IPPROTO_IPV6, IPV6_ADDRFORM },
	{ IPPROTO_IPV6, IPV6_PATHMTU },
	{ IPPROTO_TCP, TCP_INFO },
	{ IPPROTO_TCP, TCP_THIN_DUPACK },
	{ IPPROTO_TCP, TCP_REPAIR_QUEUE },
	{ IPPROTO_TCP, TCP_QUEUE_SEQ },
	{ IPPROTO_TCP, TCP_REPAIR_OPTIONS },
	{ IPPROTO_TCP, TCP_TIMESTAMP },
	{ IPPROTO_TCP, TCP_CC_INFO },
	{ IPPROTO_TCP, TCP_SAVED_SYN },
	{ IPPROTO_TCP, TCP_REPAIR_WINDOW },
	{ IPPROTO_TCP, TCP_ZEROCOPY_RECEIVE },
	{ IPPROTO_TCP, TCP_IS_MPTCP },

	/* These change a multicast membership, and joining has already blocked the switch. */
	{ IPPROTO_IP, IP_DROP_MEMBERSHIP },
	{ IPPROTO_IP, IP_UNBLOCK_SOURCE },
	{ IPPROTO_IP, IP_BLOCK_SOURCE },
	{ IPPROTO_IP, IP_DROP_SOURCE_MEMBERSHIP },
	{ IPPROTO_IP, IP_MSFILTER },
	{ IPPROTO_IP, MCAST_BLOCK_SOURCE },
	{ IPPROTO_IP, MCAST_UNBLOCK_SOURCE },
	{ IPPROTO_IP, MCAST_LEAVE_GROUP },
	{ IPPROTO_IP, MCAST_LEAVE_SOURCE_GROUP },
	{ IPPROTO_IP, MCAST_MSFILTER },
	{ IPPROTO_IPV6, IPV6_DROP_MEMBERSHIP },
	{ IPPROTO_IPV6, IPV6_LEAVE_ANYCAST },
	{ IPPROTO_IPV6, MCAST_BLOCK_SOURCE },
	{ IPPROTO_IPV6, MCAST_UNBLOCK_SOURCE },
	{ IPPROTO_IPV6, MCAST_LEAVE_GROUP },
	{ IPPROTO_IPV6, MCAST_LEAVE_SOURCE_GROUP },
	{ IPPROTO_IPV6, MCAST_MSFILTER },

	/* These are for other kinds of socket, for control messages, or not implemented. */
	{ SOL_SOCKET, SO_SECURITY_AUTHENTICATION },
	{ SOL_SOCKET, SO_SECURITY_ENCRYPTION_TRANSPORT },
	{ SOL_SOCKET, SO_SECURITY_ENCRYPTION_NETWORK },
	{ SOL_SOCKET, SO_PASSRIGHTS },
	{ IPPROTO_IP, IP_HDRINCL },
	{ IPPROTO_IP, IP_ROUTER_ALERT },
	{ IPPROTO_IP, IP_NODEFRAG },
	{ IPPROTO_IP, IP_RECVFRAGSIZE },
	{ IPPROTO_IP, IP_MULTICAST_IF },
	{ IPPROTO_IP, IP_MULTICAST_TTL },
	{ IPPROTO_IP, IP_ADD_MEMBERSHIP },
	{ IPPROTO_IPV6, IPV6_CHECKSUM },
	{ IPPROTO_IPV6, IPV6_NEXTHOP },
	{ IPPROTO_IPV6, IPV6_AUTHHDR },
	{ IPPROTO_IPV6, IPV6_MULTICAST_IF },
	{ IPPROTO_IPV6, IPV6_MULTICAST_HOPS },
	{ IPPROTO_IPV6, IPV6_ADD_MEMBERSHIP },
	{ IPPROTO_IPV6, IPV6_ROUTER_ALERT },
	{ IPPROTO_IPV6, IPV6_HDRINCL },
	{ IPPROTO_IPV6, IPV6_HOPLIMIT },
};

const size_t option_count = ARRAY_SIZE(option_table);
_Static_assert(ARRAY_SIZE(option_table) <= OPTION_TABLE_MAX, "a record has a bit for each option");

const struct socket_option *option_find(int level, int name)
{
	static const struct socket_option inert = { .level = -1, .kind = OPTION_INERT };

	for (size_t i = 0; i < option_count; i++)
		if (option_table[i].name == name && option_table[i].level == level)
			return &option_table[i];
	for (size_t i = 0; i < ARRAY_SIZE(inert_options); i++)
		if (inert_options[i].name == name && inert_options[i].level == level)
			return &inert;
	return NULL;
}

const char *option_reason_text(enum option_reason reason)
{
	return reasons[reason];
}

bool option_needs_tcp(int level, int name)
{
	return level != SOL_SOCKET || name == SO_DOMAIN || name == SO_PROTOCOL ||
	       name == SO_REUSEPORT || name == SO_TXREHASH;
}
