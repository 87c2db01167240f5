/* SPDX-License-Identifier: MIT */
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

/* The gRPC codes that tell of one member's trouble, not of the request. */
enum {
	GRPC_CANCELLED = 1,
	GRPC_UNKNOWN = 2,
	GRPC_DEADLINE_EXCEEDED = 4,
	GRPC_UNAVAILABLE = 14
};

static struct {
	CURLM *multi;
	struct curl_slist *headers;
	struct servers *servers;
	size_t current;
	unsigned failures; /* since the last reply */
	struct call *running;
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

bool is_due(int64_t time_ms)
{
	gateway.wake_at = MIN(gateway.wake_at, time_ms);
	return time_ms <= now_ms();
}

bool call_is_ready(const struct call *call)
{
	int64_t ready_at = MAX(call->paused_until, gateway.paused_until);

	return !call->transfer && (ready_at <= now_ms() || is_due(ready_at));
}

static size_t receive(const char *bytes, size_t one, size_t size, void *data)
{
	struct call *call = data;

	call->overflowed = call->size + size > REPLY_MAX;
	if (call->overflowed)
		return 0;
	if (call->size + size >= call->room) {
		call->room = 2 * (call->size + size) + 1;
		call->received = exit_if_null(realloc(call->received, call->room));
	}
	memcpy(call->received + call->size, bytes, size);
	call->size += size;
	call->received[call->size] = '\0';
	return size * one;
}

static void set_route(CURL *transfer, const char *method)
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

void call_start(struct call *call, const char *method, const char *format, ...)
{
	CURL *transfer = exit_if_null(curl_easy_init());
	cleanup_free char *request = NULL;
	va_list args;

	va_start(args, format);
	exit_if_null(vasprintf(&request, format, args) < 0 ? NULL : request);
	va_end(args);
	log_debug("%s %s", method, request);

	set_route(transfer, method);
	curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, gateway.headers);
	curl_easy_setopt(transfer, CURLOPT_COPYPOSTFIELDS, request);
	curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, call->timeout_ms);
	curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(transfer, CURLOPT_WRITEDATA, call);
	curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, call->error);
	exit_if_null(curl_multi_add_handle(gateway.multi, transfer) == CURLM_OK ? transfer : NULL);

	call->transfer = transfer;
	call->received = exit_if_null(strdup(""));
	call->size = call->room = 0;
	call->overflowed = false;
	call->error[0] = '\0';
	call->next = gateway.running;
	gateway.running = call;
}

void call_cancel(struct call *call)
{
	struct call **link = &gateway.running;

	if (!call->transfer)
		return;
	while (*link != call)
		link = &(*link)->next;
	*link = call->next;
	curl_multi_remove_handle(gateway.multi, call->transfer);
	curl_easy_cleanup(take_pointer(call->transfer));
	free(take_pointer(call->received));
}

static void fail(struct call *call, int error)
{
	call_cancel(call);
	if (call->failed)
		call->failed(error);
}

void call_refuse(struct call *call, const char *reason)
{
	if (!call->refused)
		log_warning("etcd refuses to %s: %.200s", call->purpose, reason);
	call->refused = true;
	call->paused_until = now_ms() + RETRY_MS;
	fail(call, -EPERM);
}

static void leave_server(const char *reason)
{
	struct servers *servers = gateway.servers;
	struct server *server = &servers->list[gateway.current];

	if (!server->reported)
		log_warning(
			"cannot use etcd at %s: %.200s; known peers stay, and it is tried again",
			server->name, reason);
	server->reported = true;
	gateway.current = (gateway.current + 1) % servers->count;
	gateway.paused_until =
		now_ms() + (++gateway.failures > servers->count ? RETRY_MS : NEXT_SERVER_MS);
	while (gateway.running)
		fail(gateway.running, -ENOTCONN);
}

static void note_reply(void)
{
	struct server *server = &gateway.servers->list[gateway.current];

	if (gateway.failures)
		log_notice("using etcd at %s", server->name);
	server->reported = false;
	gateway.failures = 0;
}

static bool is_refusal(const cJSON *code)
{
	return cJSON_IsNumber(code) && code->valueint != GRPC_CANCELLED &&
	       code->valueint != GRPC_UNKNOWN && code->valueint != GRPC_DEADLINE_EXCEEDED &&
	       code->valueint != GRPC_UNAVAILABLE;
}

/* A streaming method wraps its replies in "result", and its errors in "error". */
static void deliver(struct call *call, const char *text)
{
	cleanup_json cJSON *whole = cJSON_Parse(text);
	const cJSON *reply = json_get(whole, "result") ?: whole;

	if (json_get(reply, "header")) {
		note_reply();
		if (call->timeout_ms)
			call_cancel(call);
		call->replied(reply);
		if (call->paused_until <= now_ms())
			call->refused = false;
	} else if (is_refusal(json_get(whole, "code"))) {
		call_refuse(call, json_text(whole, "message"));
	} else {
		const char *message = json_text(json_get(whole, "error"), "message");

		leave_server(*message ? message : *text ? text : "its reply is empty");
	}
}

static void deliver_lines(struct call *call)
{
	size_t used = 0;

	for (char *end; (end = memchr(call->received + used, '\n', call->size - used));) {
		const char *line = call->received + used;

		*end = '\0';
		used = end + 1 - call->received;
		deliver(call, line);
		if (!call->transfer)
			return;
	}
	call->size -= used;
	if (used)
		memmove(call->received, call->received + used, call->size + 1);
}

static void finish(struct call *call, CURLcode code)
{
	if (call->overflowed) {
		call->paused_until = now_ms() + NEXT_SERVER_MS;
		fail(call, -EMSGSIZE);
	} else if (code != CURLE_OK) {
		leave_server(*call->error ? call->error : curl_easy_strerror(code));
	} else if (call->timeout_ms) {
		deliver(call, call->received);
	} else {
		leave_server("it ended the watch");
	}
}

void gateway_wait(struct curl_waitfd *fds, unsigned count)
{
	int64_t now = now_ms();
	struct call *call;
	int left;

	curl_multi_poll(gateway.multi, fds, count, (int)MAX(gateway.wake_at - now, 0), NULL);
	gateway.wake_at = now + SLEEP_MAX_MS;
	curl_multi_perform(gateway.multi, &left);

	/* There is one stream at most. */
	for (call = gateway.running; call && call->timeout_ms; call = call->next)
		;
	if (call)
		deliver_lines(call);

	for (const CURLMsg *done; (done = curl_multi_info_read(gateway.multi, &left));) {
		for (call = gateway.running; call && call->transfer != done->easy_handle;)
			call = call->next;
		if (call)
			finish(call, done->data.result);
	}
}
