/* SPDX-License-Identifier: MIT */
#include "api.h"

#include <microhttpd.h>
#include <string.h>
#include <sys/param.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/log.h"

#define BODY_MAX (1024 * 1024UL)
/* An answer before the body's end closes the connection, so a client that writes on misses it. */
#define DISCARD_MAX (16 * BODY_MAX)
#define CONNECTIONS_MAX 256U
#define IDLE_SECONDS 30U
#define ACCEPT_PAUSE_MS 100
#define COLLECTION "/v1/bypass"

struct request {
	struct MHD_Connection *connection;
	char *body;
	size_t length;
	unsigned status; /* 0 until there is an answer */
	cJSON *answer;
	const char *allow;
	bool suspended;
};

static void answer(struct request *request, unsigned status, cJSON *json)
{
	request->status = status;
	request->answer = json;
}

static void refuse(struct request *request, unsigned status, const char *message)
{
	answer(request, status, cJSON_CreateObject());
	cJSON_AddStringToObject(request->answer, "message", message);
}

static void refuse_size(struct request *request)
{
	refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, "the request's body is over 1 MiB");
}

static cJSON *describe(const struct child *child)
{
	cJSON *json = cJSON_CreateObject();

	cJSON_AddStringToObject(json, "id", child->spec.id);
	cJSON_AddNumberToObject(json, "pid", child->pid);
	cJSON_AddItemToObjectCS(json, "spec", cJSON_Duplicate(child->spec.json, true));
	return json;
}

static void finish(void *data, const struct child *child, const char *failure)
{
	struct request *request = data;

	if (failure)
		refuse(request, MHD_HTTP_BAD_REQUEST, failure);
	else if (child && child->state == CHILD_RUNNING)
		answer(request, MHD_HTTP_CREATED, describe(child));
	else
		answer(request, MHD_HTTP_OK, NULL);
	if (request->suspended)
		MHD_resume_connection(request->connection);
}

static void list(struct request *request, const struct children *children)
{
	answer(request, MHD_HTTP_OK, cJSON_CreateArray());
	for (size_t i = 0; i < children->count; i++)
		if (children->list[i]->state == CHILD_RUNNING)
			cJSON_AddItemToArray(request->answer, describe(children->list[i]));
}

/* Stops id's supervisor, or with NULL starts that of the body. */
static void change(struct request *request, struct children *children, const char *id)
{
	__attribute__((cleanup(spec_release))) struct spec spec = { 0 };
	const struct waiter waiter = { finish, request };
	struct b4ns_error error;
	int r;

	if (id) {
		r = children_stop(children, id, waiter, &error);
	} else {
		r = spec_parse(&spec, request->body ?: "", request->length, &error);
		if (r == 0)
			r = children_start(children, &spec, waiter, &error);
	}
	if (r < 0)
		finish(request, NULL, error.message);
}

static void route(struct request *request, struct children *children, const char *method,
		  const char *path)
{
	bool collection = !strcmp(path, COLLECTION);
	const char *id = strncmp(path, COLLECTION "/", sizeof(COLLECTION)) == 0
				 ? path + sizeof(COLLECTION)
				 : NULL;

	if (!collection && (!id || !*id || strchr(id, '/'))) {
		refuse(request, MHD_HTTP_NOT_FOUND,
		       "no such route: there are " COLLECTION " and " COLLECTION "/ID");
	} else if (collection && !strcmp(method, "GET")) {
		list(request, children);
	} else if (!strcmp(method, collection ? "POST" : "DELETE")) {
		change(request, children, id);
	} else {
		request->allow = collection ? "GET, POST" : "DELETE";
		refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED,
		       collection ? "this route takes GET and POST" : "this route takes DELETE");
	}
}

static enum MHD_Result send_answer(const struct request *request)
{
	cleanup_free char *text = request->answer ? cJSON_PrintUnformatted(request->answer) : NULL;
	struct MHD_Response *response = MHD_create_response_from_buffer(
		text ? strlen(text) : 0, text, MHD_RESPMEM_MUST_COPY);

	if (!response)
		return MHD_NO;
	/* By this, b4ns-oci tells us from bypass4netnsd. */
	MHD_add_response_header(response, "Server", "b4nsd");
	if (text)
		MHD_add_response_header(response, "Content-Type", "application/json");
	if (request->allow)
		MHD_add_response_header(response, "Allow", request->allow);

	enum MHD_Result result = MHD_queue_response(request->connection, request->status, response);

	MHD_destroy_response(response);
	return result;
}

/* No answer can be sent in the middle of a body, so the excess is discarded. */
static enum MHD_Result receive(struct request *request, const char *data, size_t size)
{
	if (!request->status && size > BODY_MAX - request->length)
		refuse_size(request);
	if (request->status)
		return MHD_YES;

	char *grown = realloc(request->body, request->length + size + 1);

	if (!grown)
		return MHD_NO;
	memcpy(grown + request->length, data, size);
	request->length += size;
	grown[request->length] = '\0';
	request->body = grown;
	return MHD_YES;
}

static enum MHD_Result begin(struct MHD_Connection *connection, void **state)
{
	const char *length =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");
	struct request *request = *state = calloc(1, sizeof(*request));

	if (!request)
		return MHD_NO;
	request->connection = connection;
	if (!length || strtoull(length, NULL, 10) <= DISCARD_MAX)
		return MHD_YES;
	refuse_size(request);
	return send_answer(request);
}

/* Called for the headers, for each piece of the body, at its end, and again after a resume. */
static enum MHD_Result handle(void *children, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *data,
			      size_t *size, void **state)
{
	struct request *request = *state;
	size_t received = *size;

	(void)version;
	*size = 0;
	if (!request)
		return begin(connection, state);
	if (received)
		return receive(request, data, received);
	if (!request->status)
		route(request, children, method, path);
	if (!request->status) {
		request->suspended = true;
		MHD_suspend_connection(connection);
		return MHD_YES;
	}
	log_debug("%s %s: %u", method, path, request->status);
	return send_answer(request);
}

static void release(void *data, struct MHD_Connection *connection, void **state,
		    enum MHD_RequestTerminationCode reason)
{
	cleanup_free struct request *request = take_pointer(*state);

	(void)data, (void)connection, (void)reason;
	if (request) {
		cJSON_Delete(request->answer);
		free(request->body);
	}
}

/* An id needs no escapes, and %00 would cut one short to name another. */
static size_t keep_escapes(void *data, struct MHD_Connection *connection, char *text)
{
	(void)data, (void)connection;
	return strlen(text);
}

int api_start(struct api *api, int sock, struct children *children)
{
	const unsigned mode = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;

	*api = (struct api){ .sock = sock };
	/* clang-format off */
	api->http = MHD_start_daemon(mode, 0, NULL, NULL, handle, children,
				     MHD_OPTION_NOTIFY_COMPLETED, release, NULL,
				     MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
				     MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
				     MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
				     MHD_OPTION_END);
	/* clang-format on */
	if (api->http)
		return 0;
	close_fd(&api->sock);
	return log_failure(-EIO, "cannot start the HTTP server");
}

void api_stop(struct api *api)
{
	MHD_stop_daemon(take_pointer(api->http));
	close_fd(&api->sock);
}

int64_t api_prepare_poll(const struct api *api, struct pollfd *fds)
{
	int64_t now = now_ms(), wake = now < api->accept_after ? api->accept_after : INT64_MAX;
	unsigned connections = MHD_get_daemon_info(api->http, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
				       ->num_connections;
	int events = MHD_get_daemon_info(api->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	bool accepts = now >= api->accept_after && connections < CONNECTIONS_MAX;
	MHD_UNSIGNED_LONG_LONG timeout;

	fds[API_LISTENER] = (struct pollfd){ accepts ? api->sock : -1, POLLIN };
	fds[API_CONNECTIONS] = (struct pollfd){ events, POLLIN };
	if (MHD_get_timeout(api->http, &timeout) == MHD_YES)
		wake = MIN(wake, now + (int64_t)timeout);
	return wake;
}

/* libmicrohttpd's own accept spins while it has neither a connection nor a free descriptor. */
static void admit(struct api *api)
{
	struct sockaddr_un peer;
	socklen_t length = sizeof(peer);
	int sock = or_errno(accept4(api->sock, (struct sockaddr *)&peer, &length,
				    SOCK_NONBLOCK | SOCK_CLOEXEC));

	if (sock >= 0) {
		api->accept_after = 0;
		/* On failure it closes the socket. */
		MHD_add_connection(api->http, sock, (struct sockaddr *)&peer, length);
	} else if (sock != -EAGAIN && sock != -ECONNABORTED) {
		if (!api->accept_after)
			log_failure(sock, "cannot accept a request, which has to wait: %m");
		api->accept_after = now_ms() + ACCEPT_PAUSE_MS;
	}
}

void api_attend(struct api *api, const struct pollfd *fds)
{
	if (fds[API_LISTENER].revents)
		admit(api);
	MHD_run(api->http);
}
