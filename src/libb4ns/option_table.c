/* SPDX-License-Identifier: MIT */
/*
 * An option that is missing here is treated as OPTION_STAYS. That is right for
 * those of newer kernels, and for those of raw and multicast sockets, which a
 * TCP socket refuses or never reports.
 */
#include <netinet/in.h>
#include <sys/socket.h>

#include <linux/in6.h>
#include <linux/tcp.h>

#include "cleanup.h"
#include "option_table.h"

/* Newer than the headers of Linux 5.14. */
#ifndef SO_RESERVE_MEM
#define SO_RESERVE_MEM 73
#endif
#ifndef SO_TXREHASH
#define SO_TXREHASH 74
#endif
#ifndef SO_RCVMARK
#define SO_RCVMARK 75
#endif
#ifndef IP_LOCAL_PORT_RANGE
#define IP_LOCAL_PORT_RANGE 51
#endif
#ifndef TCP_AO_ADD_KEY
#define TCP_AO_ADD_KEY 38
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

static const char names_interface[] = "it names one of the container's interfaces";
static const char routes[] = "it can send packets by way of another address";
static const char privileged[] = "it needs a capability over the host's network";
static const char program[] = "a BPF program cannot be moved to another socket";

const struct option option_table[] = {
	SOCK(SO_KEEPALIVE, QUICK, .usual = 0),
	SOCK(SO_REUSEADDR, QUICK, .usual = 0),
	TCP(TCP_NODELAY, QUICK, .usual = 0),
	TCP(TCP_CORK, QUICK, .usual = 0),
	TCP(TCP_QUICKACK, QUICK, .usual = 1),
	TCP(TCP_KEEPIDLE, QUICK, .usual = 7200),
	TCP(TCP_KEEPINTVL, QUICK, .usual = 75),
	TCP(TCP_KEEPCNT, QUICK, .usual = 9),
	IP6(IPV6_V6ONLY, QUICK, .usual = -1),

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
	IP4(IP_OPTIONS, STAYS, .why = routes, .redirects = true),
	IP4(IP_UNICAST_IF, STAYS, .why = names_interface, .redirects = true),
	IP4(IP_TRANSPARENT, STAYS, .why = privileged),
	IP4(IP_IPSEC_POLICY, OPAQUE, .why = privileged),
	IP4(IP_XFRM_POLICY, OPAQUE, .why = privileged),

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
	IP6(IPV6_MTU, SECRET),
	IP6(IPV6_RTHDR, STAYS, .why = routes, .redirects = true),
	IP6(IPV6_2292PKTOPTIONS, OPAQUE, .why = routes, .redirects = true),
	IP6(IPV6_FLOWLABEL_MGR, OPAQUE, .why = routes, .redirects = true),
	IP6(IPV6_UNICAST_IF, STAYS, .why = names_interface, .redirects = true),
	IP6(IPV6_PKTINFO, OPAQUE, .why = names_interface, .redirects = true),
	IP6(IPV6_HOPOPTS, STAYS, .why = privileged),
	IP6(IPV6_RTHDRDSTOPTS, STAYS, .why = privileged),
	IP6(IPV6_DSTOPTS, STAYS, .why = privileged),
	IP6(IPV6_TRANSPARENT, STAYS, .why = privileged),
	IP6(IPV6_IPSEC_POLICY, OPAQUE, .why = privileged),
	IP6(IPV6_XFRM_POLICY, OPAQUE, .why = privileged),
	IP6(IPV6_JOIN_ANYCAST, OPAQUE, .why = privileged),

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
	SOCK(SO_BINDTODEVICE, STAYS, .why = names_interface, .redirects = true),
	SOCK(SO_BINDTOIFINDEX, STAYS, .why = names_interface, .redirects = true),
	SOCK(SO_MARK, STAYS, .why = privileged),
	SOCK(SO_ATTACH_FILTER, STAYS, .why = program, .refers = true),
	SOCK(SO_ATTACH_BPF, OPAQUE, .why = program, .refers = true),
	SOCK(SO_ATTACH_REUSEPORT_CBPF, OPAQUE, .why = program, .refers = true),
	SOCK(SO_ATTACH_REUSEPORT_EBPF, OPAQUE, .why = program, .refers = true),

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
	TCP(TCP_MD5SIG, SECRET),
	TCP(TCP_MD5SIG_EXT, SECRET),
	TCP(TCP_REPAIR, STAYS, .why = privileged),
	TCP(TCP_ULP, STAYS, .why = "it changes the protocol", .redirects = true),
	TCP(TCP_AO_ADD_KEY, OPAQUE, .why = "the kernel does not give its keys back"),

	/* These need a capability over the whole machine, which no rootless container has. */
	SOCK(SO_SNDBUFFORCE, INERT),
	SOCK(SO_RCVBUFFORCE, INERT),
	SOCK(SO_BUSY_POLL_BUDGET, INERT),

	/* These only report, undo, or need a connection or TCP_REPAIR. */
	SOCK(SO_TYPE, INERT),
	SOCK(SO_ERROR, INERT),
	SOCK(SO_BSDCOMPAT, INERT),
	SOCK(SO_PEERCRED, INERT),
	SOCK(SO_SNDLOWAT, INERT),
	SOCK(SO_DETACH_FILTER, INERT),
	SOCK(SO_PEERNAME, INERT),
	SOCK(SO_ACCEPTCONN, INERT),
	SOCK(SO_PEERSEC, INERT),
	SOCK(SO_PROTOCOL, INERT),
	SOCK(SO_DOMAIN, INERT),
	SOCK(SO_BPF_EXTENSIONS, INERT),
	SOCK(SO_CNX_ADVICE, INERT),
	SOCK(SO_MEMINFO, INERT),
	SOCK(SO_INCOMING_NAPI_ID, INERT),
	SOCK(SO_COOKIE, INERT),
	SOCK(SO_PEERGROUPS, INERT),
	SOCK(SO_DETACH_REUSEPORT_BPF, INERT),
	SOCK(SO_NETNS_COOKIE, INERT),
	IP4(IP_PKTOPTIONS, INERT),
	IP4(IP_MTU, INERT),
	IP6(IPV6_ADDRFORM, INERT),
	TCP(TCP_INFO, INERT),
	TCP(TCP_THIN_DUPACK, INERT),
	TCP(TCP_REPAIR_QUEUE, INERT),
	TCP(TCP_QUEUE_SEQ, INERT),
	TCP(TCP_REPAIR_OPTIONS, INERT),
	TCP(TCP_TIMESTAMP, INERT),
	TCP(TCP_CC_INFO, INERT),
	TCP(TCP_SAVED_SYN, INERT),
	TCP(TCP_REPAIR_WINDOW, INERT),
	TCP(TCP_ZEROCOPY_RECEIVE, INERT),
};

const size_t option_count = ARRAY_SIZE(option_table);
_Static_assert(ARRAY_SIZE(option_table) <= OPTION_TABLE_MAX, "a record has a bit for each option");

const struct option *option_find(int level, int name)
{
	for (size_t i = 0; i < option_count; i++)
		if (option_table[i].name == name && option_table[i].level == level)
			return &option_table[i];
	return NULL;
}
