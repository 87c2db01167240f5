/* SPDX-License-Identifier: MIT */
/* Parses --endpoints. */
#include "servers.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "cli/out_of_memory.h"

#define CLIENT_PORT "2379"

/* What etcd's Go client, and so bypass4netns, takes. The first that matches counts. */
static const struct scheme {
	const char *prefix;
	bool tls, is_socket;
} schemes[] = {
	{ .prefix = "http://" },
	{ .prefix = "https://", .tls = true },
	{ .prefix = "unix://", .is_socket = true },
	{ .prefix = "unix:", .is_socket = true },
	{ .prefix = "unixs://", .tls = true, .is_socket = true },
	{ .prefix = "unixs:", .tls = true, .is_socket = true },
};

/* An endpoint without a scheme uses TLS if there are certificates. */
static struct scheme scheme_of(const char *name, bool has_certificates)
{
	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
		if (!strncasecmp(name, schemes[i].prefix, strlen(schemes[i].prefix)))
			return schemes[i];
	return (struct scheme){ .prefix = "", .tls = has_certificates };
}

/* The URL for HOST[:PORT][/], or NULL if that is not what the text is. */
static char *make_url(const struct scheme *scheme, const char *authority)
{
	int length = (int)strcspn(authority, "/?#");
	const char *rest = authority + length;
	cleanup_free char *text = NULL;
	char *url = NULL, *port = NULL;

	if (length == 0 || rest[strspn(rest, "/")] != '\0')
		return NULL;
	if (asprintf(&text, "%s://%.*s", scheme->tls ? "https" : "http", length, authority) < 0)
		return NULL;

	CURLU *parts = exit_if_null(curl_url());

	if (curl_url_set(parts, CURLUPART_URL, text, 0) == CURLUE_OK) {
		if (curl_url_get(parts, CURLUPART_PORT, &port, 0) == CURLUE_NO_PORT)
			curl_url_set(parts, CURLUPART_PORT, CLIENT_PORT, 0);
		curl_url_get(parts, CURLUPART_URL, &url, 0);
	}
	curl_free(port);
	curl_url_cleanup(parts);
	return url;
}

static int parse_server(struct server *server, const char *name, bool has_certificates,
			struct b4ns_error *error)
{
	const struct scheme scheme = scheme_of(name, has_certificates);
	const char *rest = name + strlen(scheme.prefix);

	if (!scheme.is_socket && strchr(rest, '@'))
		return error_set(error, -EINVAL,
				 "an endpoint takes no user name or password: use --cert");
	if (has_certificates && !scheme.tls)
		return error_set(error, -EINVAL,
				 "'%s' would not use the certificates: write https://", name);
	*server = (struct server){
		.name = name,
		.url = make_url(&scheme, scheme.is_socket ? "localhost" : rest),
		.socket = scheme.is_socket ? rest : NULL,
	};
	if (!server->url || !*rest)
		return error_set(error, -EINVAL,
				 "'%s' is not [http[s]://]HOST[:PORT] or unix[s]://PATH", name);
	return 0;
}

int servers_parse(struct servers *servers, char *text, struct b4ns_error *error)
{
	for (const char *name; (name = strtok_r(text, ", \t\r\n", &text));) {
		if (servers->count == SERVERS_MAX)
			return error_set(error, -E2BIG, "name at most %d endpoints", SERVERS_MAX);

		int r = parse_server(&servers->list[servers->count++], name,
				     servers->cacert || servers->cert, error);

		if (r < 0)
			return r;
	}
	return servers->count ? 0 : error_set(error, -EINVAL, "no endpoint is named");
}
