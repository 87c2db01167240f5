/* SPDX-License-Identifier: MIT */
/* The table of bindings, the kernel's rules of conflict, and binding past a reservation. */
#include "bindings.h"

#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/retry.h"
#include "base/sock.h"
#include "base/unix_path.h"
#include "ports.h"

static struct claim *claim_of(const struct bindings *bindings, const struct publish *rule)
{
	return &bindings->claims[rule - bindings->policy->publishes];
}

void bindings_note_local(struct bindings *bindings, const struct publish *rule,
			 const struct in6_addr *ip)
{
	claim_of(bindings, rule)->local[ip_is_v4(ip)] = *ip;
}

static void reclaim(struct bindings *bindings, const struct binding *binding)
{
	const struct publish *rule = binding->rule;
	struct claim *claim = claim_of(bindings, rule);

	bindings_note_local(bindings, rule, &binding->local.ip);
	if (rule->path)
		path_recall(rule->path, binding->inode, &claim->file);
	if (bindings_claim(bindings, rule) < 0)
		return;
	if (bindings->listen_is_trapped)
		port_forbid_bind(rule);
	else
		port_allow_bind(rule);
}

/* Takes the locks that ended with an earlier worker. */
static int reclaim_all(struct bindings *bindings)
{
	int r = b4ns_fdtable_sweep(bindings->table);

	for (size_t i = 0; i < policy_publish_count(bindings->policy); i++)
		port_forbid_bind_if_abandoned(&bindings->policy->publishes[i]);
	if (r < 0)
		return r;
	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(bindings->table, b));)
		if (b->rule)
			reclaim(bindings, b);
	return 0;
}

int bindings_init(struct bindings *bindings, const struct b4ns_policy *policy,
		  const struct fdtable_store *store, bool listen_is_trapped)
{
	*bindings = (struct bindings){ .policy = policy, .listen_is_trapped = listen_is_trapped };
	bindings->claims = calloc(policy->publish_count + 1, sizeof(struct claim));
	if (!bindings->claims)
		return -ENOMEM;
	for (size_t i = 0; i < policy->publish_count; i++)
		bindings->claims[i] = (struct claim){ .lock = -1, .file = -1 };

	int r = fdtable_new_in(&bindings->table, store, NULL);
	if (r < 0)
		return r;
	return reclaim_all(bindings);
}

void bindings_free(struct bindings *bindings, bool keep_live_paths)
{
	for (size_t i = 0; bindings->claims && i < bindings->policy->publish_count; i++) {
		const struct publish *rule = &bindings->policy->publishes[i];

		if (bindings->claims[i].lock >= 0 && rule->path)
			path_clear(rule->path, keep_live_paths ? -1 : bindings->claims[i].file);
		else if (bindings->claims[i].lock >= 0)
			port_forbid_bind(rule);
		close_fd(&bindings->claims[i].lock);
		close_fd(&bindings->claims[i].file);
	}
	free(bindings->claims);
	b4ns_fdtable_free(bindings->table);
}

struct binding binding_describe(int sock, const struct address *local, bool udp)
{
	struct stat st = { 0 };

	retry_on_enomem(fstat(sock, &st));
	return (struct binding){
		.local = *local,
		.owner = st.st_uid,
		.domain = sock_get(sock, SOL_SOCKET, SO_DOMAIN),
		.udp = udp,
		.v6only = sock_get(sock, IPPROTO_IPV6, IPV6_V6ONLY) > 0,
		.reuse_address = sock_get(sock, SOL_SOCKET, SO_REUSEADDR) > 0,
		.reuse_port = sock_get(sock, SOL_SOCKET, SO_REUSEPORT) > 0,
	};
}

struct binding *bindings_find(const struct bindings *bindings, int sock)
{
	return b4ns_fdtable_find(bindings->table, sock);
}

int bindings_add(struct bindings *bindings, int sock, const struct binding *binding)
{
	void *state;
	int r = b4ns_fdtable_track(bindings->table, sock, &state);

	if (r == 0)
		*(struct binding *)state = *binding;
	return r;
}

bool binding_covers(const struct binding *binding, const struct address *address, bool udp)
{
	const struct in6_addr *ip = &binding->local.ip;

	if (binding->local.port != address->port || binding->udp != udp)
		return false;
	if (!ip_is_any(ip))
		return ip_equal(ip, &address->ip);
	if (ip_is_v4(ip))
		return ip_is_v4(&address->ip);
	return !ip_is_v4(&address->ip) || !binding->v6only;
}

bool binding_has_family(const struct binding *binding, bool v4)
{
	const struct in6_addr *ip = &binding->local.ip;

	return ip_is_v4(ip) == v4 || (v4 && ip_is_any(ip) && !binding->v6only);
}

struct address binding_host_address(const struct binding *binding)
{
	return policy_listener_address(binding->rule, binding_has_family(binding, true));
}

static bool overlap(const struct binding *a, const struct binding *b)
{
	return binding_covers(a, &b->local, b->udp) || binding_covers(b, &a->local, a->udp);
}

static bool conflict(const struct binding *candidate, const struct binding *old)
{
	if (!overlap(candidate, old))
		return false;
	if (candidate->reuse_port && old->reuse_port && candidate->owner == old->owner)
		return false;
	return !(candidate->reuse_address && old->reuse_address && !old->listening);
}

int bindings_check(const struct bindings *bindings, const struct binding *binding)
{
	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(bindings->table, b));)
		/* Between two sockets inside, the kernel knows better. */
		if (b != binding && (b->rule || binding->rule) && conflict(binding, b))
			return -EADDRINUSE;
	return 0;
}

/* With SO_REUSEPORT the two share the clients, of which those on loopback must not stray. */
static bool may_share_port(const struct binding *a, const struct binding *b)
{
	return a->reuse_port && b->reuse_port && !ip_is_loopback(&a->local.ip) &&
	       !ip_is_loopback(&b->local.ip);
}

bool bindings_have_rival(const struct bindings *bindings, const struct binding *binding)
{
	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(bindings->table, b));)
		if (b->rule == binding->rule && !b->has_connected &&
		    ip_is_v4(&b->local.ip) == ip_is_v4(&binding->local.ip) &&
		    !overlap(b, binding) && !may_share_port(b, binding))
			return true;
	return false;
}

bool bindings_use(const struct bindings *bindings, const struct publish *rule)
{
	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(bindings->table, b));)
		if (b->rule == rule)
			return true;
	return false;
}

int bindings_claim(struct bindings *bindings, const struct publish *rule)
{
	int *lock = &claim_of(bindings, rule)->lock;
	bool was_locked = *lock >= 0;

	if (!was_locked)
		*lock = port_lock(rule);
	if (*lock < 0)
		return *lock;
	if (rule->path || (was_locked && !rule->udp) || bindings_use(bindings, rule))
		return 0;

	/*
	 * With SO_REUSEADDR or SO_REUSEPORT, the bind itself could join whoever has the
	 * port by now: for UDP any program, and for TCP a container whose worker is being replaced.
	 */
	int r = port_check_free(rule);
	if (r < 0 && !was_locked)
		close_fd(lock);
	return r;
}

/*
 * The socket keeps SO_REUSEADDR. Its connections inherit it, and without it
 * they would keep the port from the next container for a minute.
 */
static int allow_bind_by(int sock, const struct publish *rule)
{
	if (rule->udp || rule->path)
		return 0;

	int r = sock_set(sock, SOL_SOCKET, SO_REUSEADDR, 1);
	if (r < 0)
		return r;
	return port_allow_bind(rule);
}

static int bind_path(int sock, struct binding *binding, struct claim *claim)
{
	int r = path_bind(sock, binding->rule->path, &claim->file);

	binding->inode = path_inode(claim->file);
	return r;
}

static int bind_port(int sock, int domain, const struct binding *binding,
		     const struct address *host)
{
	bool takes_ipv4 = ip_is_any(&binding->local.ip) && binding->rule->both_families;
	int r = allow_bind_by(sock, binding->rule);

	if (r < 0)
		return r;
	/* The host's :: must not take IPv4 if the program's address or the rule's does not. */
	if (!ip_is_v4(&host->ip) && !takes_ipv4) {
		r = sock_set(sock, IPPROTO_IPV6, IPV6_V6ONLY, 1);
		if (r < 0)
			return r;
	}
	return sock_bind(sock, host, domain);
}

int bindings_bind_host(struct bindings *bindings, int sock, int domain, struct binding *binding,
		       const struct address *host)
{
	struct claim *claim = claim_of(bindings, binding->rule);

	if (binding->rule->path)
		return bind_path(sock, binding, claim);

	int r = bind_port(sock, domain, binding, host);
	if (r == 0)
		bindings_note_local(bindings, binding->rule, &binding->local.ip);
	/* A listen that we will not see must still be allowed. */
	if (bindings->listen_is_trapped)
		port_forbid_bind(binding->rule);
	return r;
}

int bindings_listen_host(int sock, const struct binding *binding, int backlog)
{
	int r = allow_bind_by(sock, binding->rule);

	if (r == 0)
		r = or_errno(listen(sock, backlog));
	port_forbid_bind(binding->rule);
	return r;
}

const struct publish *bindings_rule_for(const struct bindings *bindings, const struct address *to,
					bool udp)
{
	const struct publish *found = NULL;

	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(bindings->table, b));) {
		if (b->has_connected || !binding_covers(b, to, udp))
			continue;
		/* A socket inside that is bound to the very address wins over a wildcard. */
		if (b->rule)
			found = b->rule;
		else if ((b->listening || udp) && !ip_is_any(&b->local.ip))
			return NULL;
	}
	return found;
}

bool bindings_listen_for(const struct bindings *bindings, const struct address *local)
{
	for (const struct binding *b = NULL; (b = b4ns_fdtable_next(bindings->table, b));)
		if (b->rule && b->listening && binding_covers(b, local, false))
			return true;
	return false;
}

bool bindings_translate(const struct bindings *bindings, struct address *address)
{
	const struct publish *rule = policy_find_host(bindings->policy, address);

	if (!rule)
		return false;

	const struct in6_addr *local = &claim_of(bindings, rule)->local[ip_is_v4(&address->ip)];
	if (!ip_is_any(local))
		address->ip = *local;
	address->port = rule->port;
	return true;
}
