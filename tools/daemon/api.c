/* SPDX-License-Identifier: MIT */
/* The routes, and libmicrohttpd driven from the daemon's own loop. */
#include "api.h"

#include <microhttpd.h>
#include <string.h>
#include <sys/param.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/log.h"

#define BODY_MAX (1024 * 1024UL)
/*
 * An answer before the end of the body closes the connection, and a client that is still writing
 * gets EPIPE in its place. So a body that is too long is read and discarded, up to this size.
 */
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
	const char *allow; /* the Allow header, or NULL */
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

static cJSON *describe_child(const struct child *child)
{
	cJSON *json = cJSON_CreateObject();

	cJSON_AddStringToObject(json, "id", child->spec.id);
	cJSON_AddNumberToObject(json, "pid", child->pid);
	cJSON_AddItemToObjectCS(json, "spec", cJSON_Duplicate(child->spec.json, true));
	return json;
}

static void on_child_done(void *data, const struct child *child, const char *failure)
{
	struct request *request = data;

	if (failure)
		refuse(request, MHD_HTTP_BAD_REQUEST, failure);
	else if (child && child->state == CHILD_RUNNING)
		answer(request, MHD_HTTP_CREATED, describe_child(child));
	else
		answer(request, MHD_HTTP_OK, NULL);
	if (request->suspended)
		MHD_resume_connection(request->connection);
}

static void list_children(struct request *request, const struct children *children)
{
	answer(request, MHD_HTTP_OK, cJSON_CreateArray());
	for (size_t i = 0; i < children->count; i++)
		if (children->list[i]->state == CHILD_RUNNING)
			cJSON_AddItemToArray(request->answer, describe_child(children->list[i]));
}

static struct waiter waiter_for(struct request *request)
{
	return (struct waiter){ .done = on_child_done, .data = request };
}

static void start_child(struct request *request, struct children *children)
{
	__attribute__((cleanup(spec_release))) struct spec spec = { 0 };
	struct b4ns_error error;

	if (spec_parse(&spec, request->body ?: "", request->length, &error) < 0 ||
	    children_start(children, &spec, waiter_for(request), &error) < 0)
		refuse(request, MHD_HTTP_BAD_REQUEST, error.message);
}

static void stop_child(struct request *request, struct children *children, const char *id)
{
	struct b4ns_error error;

	if (children_stop(children, id, waiter_for(request), &error) < 0)
		refuse(request, MHD_HTTP_BAD_REQUEST, error.message);
}

static void route_collection(struct request *request, struct children *children, const char *method)
{
	if (!strcmp(method, "GET")) {
		list_children(request, children);
	} else if (!strcmp(method, "POST")) {
		start_child(request, children);
	} else {
		request->allow = "GET, POST";
		refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "this route takes GET and POST");
	}
}

static void route_item(struct request *request, struct children *children, const char *method,
		       const char *id)
{
	if (!strcmp(method, "DELETE")) {
		stop_child(request, children, id);
	} else {
		request->allow = "DELETE";
		refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "this route takes DELETE");
	}
}

/* The ID of a path that is COLLECTION/ID, or NULL. */
static const char *id_in_path(const char *path)
{
	static const char prefix[] = COLLECTION "/";

	if (strncmp(path, prefix, strlen(prefix)) != 0)
		return NULL;

	const char *id = path + strlen(prefix);

	return *id && !strchr(id, '/') ? id : NULL;
}

/* Leaves the request without a status if its answer has to wait for a supervisor. */
static void route(struct request *request, struct children *children, const char *method,
		  const char *path)
{
	const char *id = id_in_path(path);

	if (!strcmp(path, COLLECTION))
		route_collection(request, children, method);
	else if (id)
		route_item(request, children, method, id);
	else
		refuse(request, MHD_HTTP_NOT_FOUND,
		       "no such route: there are " COLLECTION " and " COLLECTION "/ID");
}

static enum MHD_Result send_answer(const struct request *request)
{
	cleanup_free char *text = request->answer ? cJSON_PrintUnformatted(request->answer) : NULL;
	struct MHD_Response *response = MHD_create_response_from_buffer(
		text ? strlen(text) : 0, text, MHD_RESPMEM_MUST_COPY);

	if (!response)
		return MHD_NO;
	/* b4ns-oci reads this header to tell b4nsd from bypass4netnsd. */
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
static enum MHD_Result receive_body(struct request *request, const char *data, size_t size)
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

static enum MHD_Result begin_request(struct MHD_Connection *connection, void **state)
{
	const char *length =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");
	struct request *request = calloc(1, sizeof(*request));

	if (!request)
		return MHD_NO;
	*state = request;
	request->connection = connection;
	if (!length || strtoull(length, NULL, 10) <= DISCARD_MAX)
		return MHD_YES;
	refuse_size(request);
	return send_answer(request);
}

/* Called for the headers, for each piece of the body, at its end, and again after a resume. */
static enum MHD_Result handle_request(void *children, struct MHD_Connection *connection,
				      const char *path, const char *method, const char *version,
				      const char *data, size_t *size, void **state)
{
	struct request *request = *state;
	size_t received = *size;

	(void)version;
	*size = 0;
	if (!request)
		return begin_request(connection, state);
	if (received)
		return receive_body(request, data, received);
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

static void free_request(void *data, struct MHD_Connection *connection, void **state,
			 enum MHD_RequestTerminationCode reason)
{
	cleanup_free struct request *request = take_pointer(*state);

	(void)data;
	(void)connection;
	(void)reason;
	if (request) {
		cJSON_Delete(request->answer);
		free(request->body);
	}
}

/* Turns URL decoding off. An id needs no escapes, and %00 would truncate one into another. */
static size_t keep_escapes(void *data, struct MHD_Connection *connection, char *text)
{
	(void)data;
	(void)connection;
	return strlen(text);
}

int api_start(struct api *api, int sock, struct children *children)
{
	const unsigned mode = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME;

	*api = (struct api){ .sock = sock };
	/* clang-format off */
	api->http = MHD_start_daemon(mode, 0, NULL, NULL, handle_request, children,
				     MHD_OPTION_NOTIFY_COMPLETED, free_request, NULL,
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
	unsigned connections = MHD_get_daemon_info(api->http, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
				       ->num_connections;
	int epoll = MHD_get_daemon_info(api->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	int64_t now = now_ms();
	bool paused = now < api->accept_after;
	bool accepting = !paused && connections < CONNECTIONS_MAX;
	int64_t wake = paused ? api->accept_after : INT64_MAX;
	MHD_UNSIGNED_LONG_LONG timeout;

	fds[API_LISTENER] = (struct pollfd){ .fd = accepting ? api->sock : -1, .events = POLLIN };
	fds[API_CONNECTIONS] = (struct pollfd){ .fd = epoll, .events = POLLIN };
	if (MHD_get_timeout(api->http, &timeout) == MHD_YES)
		wake = MIN(wake, now + (int64_t)timeout);
	return wake;
}

/* We accept, since libmicrohttpd spins on EMFILE if it has no open connection. */
static void accept_connection(struct api *api)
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

void api_dispatch(struct api *api, const struct pollfd *fds)
{
	if (fds[API_LISTENER].revents)
		accept_connection(api);
	MHD_run(api->http);
}
