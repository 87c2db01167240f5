/* SPDX-License-Identifier: MIT */
/*
 * An option that is missing here is treated as OPTION_BLOCKS_SWITCH, which is right for
 * those of newer kernels. tests/sockets/test_options.py holds these tables against
 * the kernel's headers, the running kernel and docs/options.md.
 */
#include <netinet/in.h>
#include <sys/socket.h>

#include <linux/in6.h>
#include <linux/tcp.h>

#include "base/cleanup.h"
#include "base/sock.h"
#include "option_table.h"

/* musl has its own list in place of the kernel's. */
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

#define SOCK(name, kind, ...)                                                                      \
	{                                                                                          \
		SOL_SOCKET, name, #name, OPTION_##kind, __VA_ARGS__                                \
	}
#define IP4(name, kind, ...)                                                                       \
	{                                                                                          \
		IPPROTO_IP, name, #name, OPTION_##kind, __VA_ARGS__                                \
	}
#define IP6(name, kind, ...)                                                                       \
	{                                                                                          \
		IPPROTO_IPV6, name, #name, OPTION_##kind, __VA_ARGS__                              \
	}
#define TCP(name, kind, ...)                                                                       \
	{                                                                                          \
		IPPROTO_TCP, name, #name, OPTION_##kind, __VA_ARGS__                               \
	}

static const char *const reasons[] = {
	[WHY_INTERFACE] = "it names one of the container's interfaces",
	[WHY_ROUTES] = "it can send packets by way of another address",
	[WHY_PRIVILEGED] = "it needs a capability over the host's network",
	[WHY_PROGRAM] = "a BPF program cannot be moved to another socket",
	[WHY_PROTOCOL] = "it changes the protocol",
	[WHY_KEYS] = "the kernel does not give its keys back",
	[WHY_UNKNOWN] = "b4ns does not know it",
};

const struct option option_table[] = {
	SOCK(SO_KEEPALIVE, UNTRAPPED, .usual = 0),
	SOCK(SO_REUSEADDR, UNTRAPPED, .usual = 0),
	TCP(TCP_NODELAY, UNTRAPPED, .usual = 0),
	TCP(TCP_CORK, UNTRAPPED, .usual = 0),
	TCP(TCP_QUICKACK, UNTRAPPED, .usual = 1),
	TCP(TCP_KEEPIDLE, UNTRAPPED, .usual = 7200),
	TCP(TCP_KEEPINTVL, UNTRAPPED, .usual = 75),
	TCP(TCP_KEEPCNT, UNTRAPPED, .usual = 9),
	IP6(IPV6_V6ONLY, UNTRAPPED, .usual = -1),

	/* Before SOL_SOCKET, because IP_TOS also sets SO_PRIORITY. */
	IP4(IP_TOS, COPY),
	IP4(IP_TTL, COPY),
	IP4(IP_RECVOPTS, COPY),
	IP4(IP_RETOPTS, COPY),
	IP4(IP_PKTINFO, COPY),
	IP4(IP_MTU_DISCOVER, COPY),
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
	IP4(IP_OPTIONS, BLOCKS_SWITCH, .why = WHY_ROUTES, .redirects = true),
	IP4(IP_UNICAST_IF, BLOCKS_SWITCH, .why = WHY_INTERFACE, .redirects = true),
	/* Unlike IP_ADD_MEMBERSHIP, these join a group on a TCP socket too. */
	IP4(IP_ADD_SOURCE_MEMBERSHIP, UNREADABLE, .why = WHY_INTERFACE),
	IP4(MCAST_JOIN_GROUP, UNREADABLE, .why = WHY_INTERFACE),
	IP4(MCAST_JOIN_SOURCE_GROUP, UNREADABLE, .why = WHY_INTERFACE),
	IP4(IP_TRANSPARENT, BLOCKS_SWITCH, .why = WHY_PRIVILEGED),
	IP4(IP_IPSEC_POLICY, UNREADABLE, .why = WHY_PRIVILEGED),
	IP4(IP_XFRM_POLICY, UNREADABLE, .why = WHY_PRIVILEGED),

	IP6(IPV6_2292PKTINFO, COPY),
	IP6(IPV6_2292HOPOPTS, COPY),
	IP6(IPV6_2292DSTOPTS, COPY),
	IP6(IPV6_2292RTHDR, COPY),
	IP6(IPV6_2292HOPLIMIT, COPY),
	IP6(IPV6_FLOWINFO, COPY),
	IP6(IPV6_UNICAST_HOPS, COPY),
	IP6(IPV6_MULTICAST_LOOP, COPY),
	IP6(IPV6_MTU_DISCOVER, COPY),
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
	IP6(IPV6_AUTOFLOWLABEL, COPY),
	IP6(IPV6_ADDR_PREFERENCES, COPY),
	IP6(IPV6_MINHOPCOUNT, COPY),
	IP6(IPV6_ORIGDSTADDR, COPY),
	IP6(IPV6_RECVFRAGSIZE, COPY),
	IP6(IPV6_FREEBIND, COPY),
	IP6(IPV6_MTU, WRITE_ONLY),
	IP6(IPV6_RTHDR, BLOCKS_SWITCH, .why = WHY_ROUTES, .redirects = true),
	IP6(IPV6_2292PKTOPTIONS, UNREADABLE, .why = WHY_ROUTES, .redirects = true),
	IP6(IPV6_FLOWLABEL_MGR, UNREADABLE, .why = WHY_ROUTES, .redirects = true),
	IP6(IPV6_UNICAST_IF, BLOCKS_SWITCH, .why = WHY_INTERFACE, .redirects = true),
	IP6(IPV6_PKTINFO, UNREADABLE, .why = WHY_INTERFACE, .redirects = true),
	IP6(MCAST_JOIN_GROUP, UNREADABLE, .why = WHY_INTERFACE),
	IP6(MCAST_JOIN_SOURCE_GROUP, UNREADABLE, .why = WHY_INTERFACE),
	IP6(IPV6_HOPOPTS, BLOCKS_SWITCH, .why = WHY_PRIVILEGED),
	IP6(IPV6_RTHDRDSTOPTS, BLOCKS_SWITCH, .why = WHY_PRIVILEGED),
	IP6(IPV6_DSTOPTS, BLOCKS_SWITCH, .why = WHY_PRIVILEGED),
	IP6(IPV6_TRANSPARENT, BLOCKS_SWITCH, .why = WHY_PRIVILEGED),
	IP6(IPV6_IPSEC_POLICY, UNREADABLE, .why = WHY_PRIVILEGED),
	IP6(IPV6_XFRM_POLICY, UNREADABLE, .why = WHY_PRIVILEGED),
	IP6(IPV6_JOIN_ANYCAST, UNREADABLE, .why = WHY_PRIVILEGED),

	SOCK(SO_SNDBUF, BUFFER),
	SOCK(SO_RCVBUF, BUFFER),
	SOCK(SO_BUF_LOCK, COPY),
	SOCK(SO_DEBUG, COPY),
	SOCK(SO_DONTROUTE, COPY),
	SOCK(SO_BROADCAST, COPY),
	SOCK(SO_OOBINLINE, COPY),
	SOCK(SO_NO_CHECK, COPY),
	SOCK(SO_PRIORITY, COPY),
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
	SOCK(SO_TXTIME, COPY),
	SOCK(SO_RESERVE_MEM, COPY),
	SOCK(SO_TXREHASH, COPY),
	SOCK(SO_RCVMARK, COPY),
	SOCK(SO_RCVPRIORITY, COPY),
	SOCK(SO_BINDTODEVICE, BLOCKS_SWITCH, .why = WHY_INTERFACE, .redirects = true),
	SOCK(SO_BINDTOIFINDEX, BLOCKS_SWITCH, .why = WHY_INTERFACE, .redirects = true),
	SOCK(SO_MARK, BLOCKS_SWITCH, .why = WHY_PRIVILEGED),
	SOCK(SO_ATTACH_FILTER, BLOCKS_SWITCH, .why = WHY_PROGRAM, .refers = true),
	SOCK(SO_ATTACH_BPF, UNREADABLE, .why = WHY_PROGRAM, .refers = true),
	SOCK(SO_ATTACH_REUSEPORT_CBPF, UNREADABLE, .why = WHY_PROGRAM, .refers = true),
	SOCK(SO_ATTACH_REUSEPORT_EBPF, UNREADABLE, .why = WHY_PROGRAM, .refers = true),

	TCP(TCP_SYNCNT, COPY),
	TCP(TCP_LINGER2, COPY),
	TCP(TCP_DEFER_ACCEPT, COPY),
	TCP(TCP_CONGESTION, COPY),
	TCP(TCP_THIN_LINEAR_TIMEOUTS, COPY),
	TCP(TCP_USER_TIMEOUT, COPY),
	TCP(TCP_FASTOPEN, COPY),
	TCP(TCP_FASTOPEN_KEY, COPY),
	TCP(TCP_FASTOPEN_CONNECT, COPY),
	TCP(TCP_FASTOPEN_NO_COOKIE, COPY),
	TCP(TCP_NOTSENT_LOWAT, COPY),
	TCP(TCP_SAVE_SYN, COPY),
	TCP(TCP_INQ, COPY),
	TCP(TCP_TX_DELAY, COPY),
	TCP(TCP_RTO_MAX_MS, COPY),
	TCP(TCP_RTO_MIN_US, COPY),
	TCP(TCP_DELACK_MAX_US, COPY),
	TCP(TCP_MAXSEG, DERIVED),
	TCP(TCP_WINDOW_CLAMP, DERIVED),
	TCP(TCP_MD5SIG, WRITE_ONLY),
	TCP(TCP_MD5SIG_EXT, WRITE_ONLY),
	TCP(TCP_REPAIR, BLOCKS_SWITCH, .why = WHY_PRIVILEGED),
	TCP(TCP_ULP, BLOCKS_SWITCH, .why = WHY_PROTOCOL, .redirects = true),
	TCP(TCP_AO_ADD_KEY, UNREADABLE, .why = WHY_KEYS),
	TCP(TCP_AO_INFO, UNREADABLE, .why = WHY_KEYS),

	{ .level = -1, .kind = OPTION_INERT }, /* stands for all of the next table */
};

static const struct {
	unsigned short level, name;
} inert[] = {
	/* These need a capability over the whole machine, which no rootless container has. */
	{ SOL_SOCKET, SO_SNDBUFFORCE },
	{ SOL_SOCKET, SO_RCVBUFFORCE },
	{ SOL_SOCKET, SO_BUSY_POLL_BUDGET },

	/* These only report, undo, or need a connection or TCP_REPAIR. */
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

	/* These change a membership, and joining has already kept the socket inside. */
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

const struct option *option_find(int level, int name)
{
	for (size_t i = 0; i < option_count; i++)
		if (option_table[i].name == name && option_table[i].level == level)
			return &option_table[i];
	for (size_t i = 0; i < ARRAY_SIZE(inert); i++)
		if (inert[i].name == name && inert[i].level == level)
			return &option_table[option_count - 1];
	return NULL;
}

const char *option_why_text(enum option_why why)
{
	return reasons[why];
}

bool option_needs_tcp(int level, int name)
{
	return level != SOL_SOCKET || name == SO_DOMAIN || name == SO_PROTOCOL ||
	       name == SO_REUSEPORT || name == SO_TXREHASH;
}
