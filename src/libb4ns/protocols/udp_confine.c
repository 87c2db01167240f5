/* SPDX-License-Identifier: MIT */
/* The interface, the socket filter and the withheld options of a UDP socket of the host. */
#include "udp_confine.h"

#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "base/cleanup.h"
#include "base/routing.h"
#include "base/sock.h"

/* With these, a datagram could come from ::1, or a socket from a port of its choice. */
static const struct {
	int level, name;
} withheld[] = {
	{ IPPROTO_IP, IP_FREEBIND },
	{ IPPROTO_IPV6, IPV6_FREEBIND },
	{ IPPROTO_IP, IP_LOCAL_PORT_RANGE },
};

bool udp_option_is_withheld(int level, int name)
{
	for (size_t i = 0; i < ARRAY_SIZE(withheld); i++)
		if (withheld[i].level == level && withheld[i].name == name)
			return true;
	return false;
}

int udp_clear_withheld_options(int sock)
{
	for (size_t i = 0; i < ARRAY_SIZE(withheld); i++) {
		int r = sock_set(sock, withheld[i].level, withheld[i].name, 0);

		if (r < 0 && r != -ENOPROTOOPT)
			return r;
	}
	return 0;
}

int udp_confine(int sock, int interface)
{
	/* A socket filter, which libseccomp cannot write. */
	static const struct sock_filter drop_loopback_sources[] = {
		/* The IP version is the high half of the first byte. */
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_NET_OFF),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 6 << 4, 2, 0),
		/* IPv4: drop 127.0.0.0/8. */
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_NET_OFF + (int)offsetof(struct ip, ip_src)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IN_LOOPBACKNET, 2, 3),
		/* IPv6: drop ::/32, which has ::1 and no address of a real peer. */
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 SKF_NET_OFF + (int)offsetof(struct ip6_hdr, ip6_src)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	const struct sock_fprog program = { .len = ARRAY_SIZE(drop_loopback_sources),
					    .filter = (struct sock_filter *)drop_loopback_sources };

	if (interface < 0)
		return interface;
	if (interface <= LOOPBACK_INDEX)
		return -ENETUNREACH;
	if (setsockopt(sock, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0)
		return -errno;

	int r = sock_set(sock, SOL_SOCKET, SO_LOCK_FILTER, 1);
	if (r < 0)
		return r;
	return sock_set(sock, SOL_SOCKET, SO_BINDTOIFINDEX, interface);
}

/* That of --outbound-addr or else of the default route; failing that, of any address. */
static int interface_for_family(struct outbound *outbound, bool v4)
{
	const struct in6_addr *source = policy_outbound(outbound->rules, v4);
	const struct in6_addr far = ip_far(v4);
	int interface = routing_interface(&outbound->routing, source ? source : &far);

	if (interface)
		return interface;
	source = host_addresses_get(&outbound->host_addresses, v4);
	return source ? routing_interface(&outbound->routing, source) : 0;
}

int udp_default_interface(struct outbound *outbound, int domain)
{
	int interface = domain == AF_INET6 ? interface_for_family(outbound, false) : 0;

	if (!interface)
		interface = interface_for_family(outbound, true);
	return interface == LOOPBACK_INDEX ? 0 : interface;
}

int udp_confine_published(struct outbound *outbound, int sock, int domain,
			  const struct publish *rule)
{
	if (ip_is_scoped(&rule->host.ip))
		return 0;

	int interface = routing_interface(&outbound->routing, &rule->host.ip);
	/* Datagrams for a service address that the host keeps on loopback come in elsewhere. */
	if (interface == LOOPBACK_INDEX)
		interface = udp_default_interface(outbound, domain);
	return udp_confine(sock, interface);
}
