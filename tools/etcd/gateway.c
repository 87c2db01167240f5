/* SPDX-License-Identifier: MIT */
/* Runs the RPCs with libcurl's multi interface, and moves to the next server after a failure. */
#include "gateway.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "cli/out_of_memory.h"

/* Well above one key of the 1.5 MiB that etcd allows by default. */
#define REPLY_MAX (16 << 20)
#define CONNECT_TIMEOUT_MS 2000L
#define NEXT_SERVER_MS 50
#define RETRY_MS 1000
#define SLEEP_MAX_MS 60000
#define KEEPALIVE_SECONDS 5L

/* The gRPC codes that mean trouble with one member, and not a refusal by the cluster. */
enum {
	GRPC_CANCELLED = 1,
	GRPC_UNKNOWN = 2,
	GRPC_DEADLINE_EXCEEDED = 4,
	GRPC_UNAVAILABLE = 14,
};

static struct {
	CURLM *multi;
	struct curl_slist *headers;
	struct servers *servers;
	size_t current;
	unsigned failures; /* since the last reply */
	struct rpc *running;
	int64_t paused_until, wake_at;
} gateway;

int gateway_open(struct servers *servers)
{
	static const char *const headers[] = { "Content-Type: application/json", "Expect:" };
	CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);

	if (code != CURLE_OK)
		return log_failure(-EIO, "cannot start libcurl: %s", curl_easy_strerror(code));
	gateway.servers = servers;
	gateway.multi = exit_if_null(curl_multi_init());
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
		gateway.headers = exit_if_null(curl_slist_append(gateway.headers, headers[i]));
	return 0;
}

bool gateway_timer_expired(int64_t time_ms)
{
	gateway.wake_at = MIN(gateway.wake_at, time_ms);
	return time_ms <= now_ms();
}

static bool is_stream(const struct rpc *rpc)
{
	return rpc->timeout_ms == RPC_STREAM;
}

bool rpc_is_ready(const struct rpc *rpc)
{
	int64_t ready_at = MAX(rpc->paused_until, gateway.paused_until);

	if (rpc->transfer)
		return false;
	/* A timer in the past would keep gateway_wait from sleeping. */
	return ready_at <= now_ms() || gateway_timer_expired(ready_at);
}

/* CURLOPT_WRITEFUNCTION. A short count fails the transfer. */
static size_t receive(const char *bytes, size_t item_size, size_t count, void *data)
{
	struct rpc *rpc = data;
	size_t size = item_size * count;

	rpc->overflowed = rpc->size + size > REPLY_MAX;
	if (rpc->overflowed)
		return 0;
	if (rpc->size + size >= rpc->capacity) {
		rpc->capacity = 2 * (rpc->size + size) + 1;
		rpc->received = exit_if_null(realloc(rpc->received, rpc->capacity));
	}
	memcpy(rpc->received + rpc->size, bytes, size);
	rpc->size += size;
	rpc->received[rpc->size] = '\0';
	return size;
}

static void set_destination(CURL *transfer, const char *method)
{
	const struct servers *servers = gateway.servers;
	const struct server *server = &servers->list[gateway.current];
	cleanup_free char *url = NULL;

	exit_if_null(asprintf(&url, "%sv3/%s", server->url, method) < 0 ? NULL : url);
	curl_easy_setopt(transfer, CURLOPT_URL, url);
	curl_easy_setopt(transfer, CURLOPT_UNIX_SOCKET_PATH, server->socket);
	curl_easy_setopt(transfer, CURLOPT_PROXY, ""); /* whatever the environment says */
	curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
#if LIBCURL_VERSION_NUM >= 0x075700
	curl_easy_setopt(transfer, CURLOPT_QUICK_EXIT, 1L); /* don't wait out a silent resolver */
#endif
	/* A quiet watch would not notice that a firewall has forgotten its connection. */
	curl_easy_setopt(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(transfer, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	curl_easy_setopt(transfer, CURLOPT_TCP_KEEPINTVL, 1L);

	curl_easy_setopt(transfer, CURLOPT_SSLCERT, servers->cert);
	curl_easy_setopt(transfer, CURLOPT_SSLKEY, servers->key);
	if (servers->cacert) { /* in place of the system's authorities, not beside them */
		curl_easy_setopt(transfer, CURLOPT_CAINFO, servers->cacert);
		curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
	}
}

void rpc_start(struct rpc *rpc, const char *method, const char *format, ...)
{
	CURL *transfer = exit_if_null(curl_easy_init());
	cleanup_free char *request = NULL;
	va_list args;

	va_start(args, format);
	exit_if_null(vasprintf(&request, format, args) < 0 ? NULL : request);
	va_end(args);
	log_debug("%s %s", method, request);

	set_destination(transfer, method);
	curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, gateway.headers);
	curl_easy_setopt(transfer, CURLOPT_COPYPOSTFIELDS, request);
	curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, rpc->timeout_ms);
	curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(transfer, CURLOPT_WRITEDATA, rpc);
	curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, rpc->error);
	exit_if_null(curl_multi_add_handle(gateway.multi, transfer) == CURLM_OK ? transfer : NULL);

	rpc->transfer = transfer;
	rpc->received = exit_if_null(strdup(""));
	rpc->size = 0;
	rpc->capacity = 0;
	rpc->overflowed = false;
	rpc->error[0] = '\0';
	rpc->next = gateway.running;
	gateway.running = rpc;
}

void rpc_cancel(struct rpc *rpc)
{
	struct rpc **link = &gateway.running;

	if (!rpc->transfer)
		return;
	while (*link != rpc)
		link = &(*link)->next;
	*link = rpc->next;
	curl_multi_remove_handle(gateway.multi, rpc->transfer);
	curl_easy_cleanup(take_pointer(rpc->transfer));
	free(take_pointer(rpc->received));
}

static void fail(struct rpc *rpc, int error)
{
	rpc_cancel(rpc);
	rpc->failed(error);
}

void rpc_refuse(struct rpc *rpc, const char *reason)
{
	if (!rpc->refusal_logged)
		log_warning("etcd refuses to %s: %.200s", rpc->purpose, reason);
	rpc->refusal_logged = true;
	rpc->paused_until = now_ms() + RETRY_MS;
	fail(rpc, -EPERM);
}

static void fail_over(const char *reason)
{
	struct servers *servers = gateway.servers;
	struct server *server = &servers->list[gateway.current];

	if (!server->failure_logged)
		log_warning(
			"cannot use etcd at %s: %.200s; known peers stay, and it is tried again",
			server->name, reason);
	server->failure_logged = true;
	gateway.current = (gateway.current + 1) % servers->count;
	gateway.failures++;
	/* Go round the servers quickly once, and slowly after that. */
	gateway.paused_until =
		now_ms() + (gateway.failures > servers->count ? RETRY_MS : NEXT_SERVER_MS);
	while (gateway.running)
		fail(gateway.running, -ENOTCONN);
}

static void deliver_reply(struct rpc *rpc, const cJSON *reply)
{
	struct server *server = &gateway.servers->list[gateway.current];

	if (gateway.failures)
		log_notice("using etcd at %s", server->name);
	server->failure_logged = false;
	gateway.failures = 0;
	if (!is_stream(rpc))
		rpc_cancel(rpc);
	rpc->replied(reply);
	/* Unless the callback has just called rpc_refuse, the next refusal is news. */
	if (rpc->paused_until <= now_ms())
		rpc->refusal_logged = false;
}

static bool is_refusal(const cJSON *code)
{
	if (!cJSON_IsNumber(code))
		return false;
	switch (code->valueint) {
	case GRPC_CANCELLED:
	case GRPC_UNKNOWN:
	case GRPC_DEADLINE_EXCEEDED:
	case GRPC_UNAVAILABLE:
		return false;
	default:
		return true;
	}
}

/* A streaming method wraps its replies in "result", and its errors in "error". */
static void deliver(struct rpc *rpc, const char *text)
{
	cleanup_json cJSON *whole = cJSON_Parse(text);
	const cJSON *reply = json_get(whole, "result") ?: whole;
	const char *stream_error = json_text(json_get(whole, "error"), "message");

	if (json_get(reply, "header"))
		deliver_reply(rpc, reply);
	else if (is_refusal(json_get(whole, "code")))
		rpc_refuse(rpc, json_text(whole, "message"));
	else if (*stream_error)
		fail_over(stream_error);
	else
		fail_over(*text ? text : "its reply is empty");
}

/* Delivers the whole lines of a stream, and keeps the rest. */
static void deliver_lines(struct rpc *rpc)
{
	size_t used = 0;

	for (char *end; (end = memchr(rpc->received + used, '\n', rpc->size - used));) {
		const char *line = rpc->received + used;

		*end = '\0';
		used = end + 1 - rpc->received;
		deliver(rpc, line);
		if (!rpc->transfer)
			return;
	}
	rpc->size -= used;
	if (used)
		memmove(rpc->received, rpc->received + used, rpc->size + 1);
}

static void finish(struct rpc *rpc, CURLcode code)
{
	if (rpc->overflowed) {
		rpc->paused_until = now_ms() + NEXT_SERVER_MS;
		fail(rpc, -EMSGSIZE);
	} else if (code != CURLE_OK) {
		fail_over(*rpc->error ? rpc->error : curl_easy_strerror(code));
	} else if (!is_stream(rpc)) {
		deliver(rpc, rpc->received);
	} else {
		fail_over("it ended the watch");
	}
}

/* There is one at most. */
static struct rpc *find_stream(void)
{
	for (struct rpc *rpc = gateway.running; rpc; rpc = rpc->next)
		if (is_stream(rpc))
			return rpc;
	return NULL;
}

static struct rpc *find_by_transfer(const CURL *transfer)
{
	for (struct rpc *rpc = gateway.running; rpc; rpc = rpc->next)
		if (rpc->transfer == transfer)
			return rpc;
	return NULL;
}

void gateway_wait(struct curl_waitfd *fds, unsigned count)
{
	int64_t now = now_ms();
	int unused;

	curl_multi_poll(gateway.multi, fds, count, (int)MAX(gateway.wake_at - now, 0), NULL);
	gateway.wake_at = now + SLEEP_MAX_MS;
	curl_multi_perform(gateway.multi, &unused);

	struct rpc *stream = find_stream();

	if (stream)
		deliver_lines(stream);
	for (const CURLMsg *done; (done = curl_multi_info_read(gateway.multi, &unused));) {
		struct rpc *rpc = find_by_transfer(done->easy_handle);

		if (rpc)
			finish(rpc, done->data.result);
	}
}
