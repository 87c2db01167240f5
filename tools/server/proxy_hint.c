/* SPDX-License-Identifier: MIT */
/*
 * A proxy on the host's loopback is out of reach, and programs report only a refused connection.
 * So the first connect to each loopback port is compared with the proxy variables of the
 * container's first process. Their values may hold a password, and are never logged.
 */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <strings.h>

#include "base/address.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/procfs.h"
#include "cli/log.h"
#include "server.h"

#define LARGEST_ENVIRONMENT (1 << 20)
#define CURL_PROXY_PORT 1080

/* What a variable leads to: one address, or for localhost one of each family. */
struct proxy {
	struct address addresses[2];
	size_t count;
};

static bool is_proxy_variable(const char *name)
{
	return strcasecmp(name, "http_proxy") == 0 || strcasecmp(name, "https_proxy") == 0 ||
	       strcasecmp(name, "all_proxy") == 0;
}

/* The kernel takes the wildcard address for loopback. */
static struct in6_addr as_dialled(struct in6_addr ip)
{
	return ip_is_any(&ip) ? ip_loopback(ip_is_v4(&ip)) : ip;
}

/* [SCHEME://][USER:PASSWORD@]HOST[:PORT][/], which is overwritten. False for another port. */
static bool parse_proxy(char *url, uint16_t port, struct proxy *proxy)
{
	url += strspn(url, " ");

	char *at = strrchr(url, '@'), *scheme_end = strstr(url, "://");
	char *host = at ? at + 1 : scheme_end ? scheme_end + strlen("://") : url;
	bool is_bracketed = *host == '[';
	char *end = host + strcspn(host, is_bracketed ? "]" : ":/ ");
	const char *colon = end + (*end == ']');
	uint16_t usual_port = strncasecmp(url, "https:", strlen("https:")) == 0 ? 443 : 80;

	if (*colon == ':' ? strtol(colon + 1, NULL, 10) != port
			  : port != usual_port && port != CURL_PROXY_PORT)
		return false;
	*end = '\0';
	*proxy = (struct proxy){ { { ip_loopback(true), port }, { ip_loopback(false), port } }, 2 };
	if (strcasecmp(host, "localhost") == 0)
		return true;

	struct in6_addr ip;

	if (!ip_parse(&ip, host + is_bracketed))
		return false;
	proxy->addresses[0].ip = as_dialled(ip);
	proxy->count = 1;
	return true;
}

/* "ADDRESS:PORT ADDRESS:PORT STATE" of proc_net(5). An address is 32-bit words in hexadecimal. */
static bool parse_listener(const char *line, struct address *local)
{
	const char *text = strchr(line, ':');
	uint32_t words[4] = { 0 };
	size_t count = 0;
	char *end;

	if (!text)
		return false;
	for (text += strlen(": "); count < ARRAY_SIZE(words) && strcspn(text, ":") >= 8;
	     text += 8) {
		char word[9] = "";

		words[count++] = strtoul(memcpy(word, text, 8), NULL, 16);
	}
	local->ip = ip_from_bytes(count == 1 ? AF_INET : AF_INET6, words);
	local->port = strtoul(text + 1, &end, 16);
	end = strchr(end + 1, ' ');
	return end && strtoul(end, NULL, 16) == TCP_LISTEN;
}

static bool table_has_listener(pid_t pid, const char *name, const struct address *to)
{
	FILE *table = fopen(proc_path(pid, name).text, "re");
	struct address local;
	bool found = false;
	char line[256];

	if (!table)
		return false;
	/* After the heading, the kernel lists the listeners first. */
	if (fgets(line, sizeof(line), table))
		while (!found && fgets(line, sizeof(line), table) && parse_listener(line, &local))
			found = local.port == to->port &&
				(ip_is_any(&local.ip) || ip_equal(&local.ip, &to->ip));
	fclose(table);
	return found;
}

/* In the network namespace of pid. */
static bool has_listener(pid_t pid, const struct address *to)
{
	return (ip_is_v4(&to->ip) && table_has_listener(pid, "net/tcp", to)) ||
	       table_has_listener(pid, "net/tcp6", to);
}

static bool is_served(const struct serve_args *args, const struct address *to)
{
	const struct raw_address raw = address_to_raw(to, ip_family(&to->ip));
	struct b4ns_port published;

	for (size_t i = 0; b4ns_policy_port(args->worker.policy, i, &published); i++)
		if (published.protocol == IPPROTO_TCP && published.port == to->port)
			return true;
	return b4ns_policy_would_connect(worker_rules(&args->worker), &raw.any, raw.length, NULL) ||
	       has_listener(args->container.pid, to);
}

/* A program tries every address of localhost, so one that is served is enough. */
static void advise(const struct serve_args *args, const char *variable, const struct proxy *proxy)
{
	const struct address *first = &proxy->addresses[0], *last = first + proxy->count - 1;

	if (is_served(args, first) || (last != first && is_served(args, last)))
		return;

	bool prefer_last =
		last != first && !has_listener(getpid(), first) && has_listener(getpid(), last);
	const struct address *target = prefer_last ? last : first;
	const struct address_text address = address_format(target);
	const char *quote = ip_is_v4(&target->ip) ? "" : "'"; /* a shell would expand brackets */

	log_warning("%s names %s, but the host's loopback is out of reach: add --route %s%s=%s%s",
		    variable, address.text, quote, address.text, address.text, quote);
}

static void examine(const struct serve_args *args, const struct address *to)
{
	cleanup_free char *text = NULL;
	int length = file_read_at(AT_FDCWD, proc_path(args->container.pid, "environ").text, 0,
				  LARGEST_ENVIRONMENT, &text);
	struct proxy proxy;

	for (int next = 0; next < length;) {
		char *value = text + next;

		next += (int)strlen(value) + 1;

		const char *name = strsep(&value, "=");

		if (!value || !is_proxy_variable(name) || !parse_proxy(value, to->port, &proxy))
			continue;
		if (address_equal(to, &proxy.addresses[0]) ||
		    address_equal(to, &proxy.addresses[proxy.count - 1])) {
			advise(args, name, &proxy);
			return;
		}
	}
}

static void note_connect(const struct serve_args *args, const struct b4ns_endpoint *endpoint)
{
	static uint8_t examined[(UINT16_MAX + 1) / 8];
	struct address to = address_from_endpoint(endpoint);
	uint8_t bit = 1 << to.port % 8;

	to.ip = as_dialled(to.ip);
	if (!ip_is_loopback(&to.ip) || (examined[to.port / 8] & bit))
		return;
	examined[to.port / 8] |= bit;
	examine(args, &to);
}

static int on_socket_call(void *data, const struct b4ns_endpoint *to, int type)
{
	const struct serve_args *args = data;

	if (to && type == SOCK_STREAM)
		note_connect(args, to);
	return args->worker.dns && dns_takes(args->worker.dns, to, type);
}

void proxy_hint_watch(struct serve_args *args)
{
	b4ns_context_set_service(args->worker.context, on_socket_call, args);
}
