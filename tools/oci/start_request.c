/* SPDX-License-Identifier: MIT */
/* Both ends of the socket. Podman gives `start` the id and XDG_RUNTIME_DIR, and no bundle. */
#include "start_request.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/fdpass.h"
#include "engine/port_offer.h"

static bool locate(struct sockaddr_un *address, const char *id)
{
	const char *runtime_dir = getenv("XDG_RUNTIME_DIR");

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!runtime_dir)
		return false;

	size_t length = snprintf(address->sun_path, sizeof(address->sun_path),
				 "%s/b4ns/run-%016" PRIx64 ".sock", runtime_dir,
				 digest_add(0, id, strlen(id)));

	return length < sizeof(address->sun_path);
}

int start_request_send(const char *id, struct b4ns_error *error)
{
	cleanup_close int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	struct port_answer answer;

	if (sock < 0 || !locate(&address, id) ||
	    connect(sock, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return 0;
	if (TEMP_FAILURE_RETRY(recv(sock, &answer, sizeof(answer), MSG_WAITALL)) != sizeof(answer))
		return error_set(error, -EPIPE,
				 "the container or its watcher has ended: start it again");
	return answer.code < 0 ? error_set(error, answer.code, "%.500s", answer.error.message) : 0;
}

bool start_request_listen(struct listen_socket *listener, const char *id)
{
	if (locate(&listener->address, id) && listen_socket_bind(listener) == 0)
		return true;
	start_request_close(listener);
	return false;
}

int start_request_accept(const struct listen_socket *listener)
{
	return or_errno(accept4(listener->sock, NULL, NULL, SOCK_CLOEXEC));
}

void start_request_answer(int request, int code, const struct b4ns_error *error)
{
	const struct port_answer answer = { .code = code, .error = *error };

	fdpass_send(request, &answer, sizeof(answer), NULL, 0);
}

void start_request_close(struct listen_socket *listener)
{
	if (listener->sock < 0)
		return;
	close_fd(&listener->sock);
	listen_socket_remove_stale(listener->address.sun_path);
}
