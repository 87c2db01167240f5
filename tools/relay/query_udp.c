/* SPDX-License-Identifier: MIT */
/* A DNS query over UDP: one request, and one answer. */
#include <arpa/nameser.h>
#include <string.h>

#include "base/cleanup.h"
#include "message.h"
#include "query.h"
#include "reports.h"

#define DNS_ID_SIZE 2 /* RFC 1035, 4.1.1 */

static void udp_answer(struct queries *all, struct query *query, const void *data, size_t length)
{
	sendto(query->listener->sock, data, length, 0, &query->sender.any, query->sender.length);
	query_end(all, query);
}

/* SERVFAIL sends the client to its next server at once, as the error would on the host. */
static void udp_answer_servfail(struct queries *all, struct query *query, int error)
{
	report_log(LOG_DEBUG, "cannot relay a DNS query: %s", strerror(-error));
	udp_answer(all, query, query->request,
		   query_turn_down(query->request, query->request_length, SERVFAIL));
}

static bool answers(const struct query *query, const unsigned char *message, int length)
{
	return length >= DNS_HEADER_SIZE && memcmp(message, query->request, DNS_ID_SIZE) == 0;
}

static void on_udp_answer(struct queries *all, struct event_source *source)
{
	struct query *query = (struct query *)source;
	unsigned char message[UINT16_MAX];
	int length = or_errno(recv(query->upstream, message, sizeof(message), 0));

	if (length == -EAGAIN)
		return;
	/* Such a datagram is stray or forged, and the real answer may still come. */
	if (length >= 0 && !answers(query, message, length))
		return;
	query_note_answer(all, query);

	if (query_has_next_server(query) && (length < 0 || answer_is_rejection(message))) {
		int r = query_ask_next(all, query);

		if (r < 0)
			udp_answer_servfail(all, query, r);
	} else if (length < 0) {
		udp_answer_servfail(all, query, length);
	} else if (!filter_answer(all->filter, message, length, query->request,
				  query->request_length)) {
		udp_answer_servfail(all, query, -ENOBUFS);
	} else {
		udp_answer(all, query, message, length);
	}
}

void query_udp_begin(struct queries *all, struct event_source *source)
{
	struct dns_listen_socket *listener = (struct dns_listen_socket *)source;
	unsigned char request[QUERY_BYTES_MAX];
	struct raw_address sender = { .length = sizeof(sender.storage) };
	ssize_t received = recvfrom(listener->sock, request, sizeof(request), MSG_TRUNC,
				    &sender.any, &sender.length);

	if (received < DNS_HEADER_SIZE || received > QUERY_BYTES_MAX)
		return;
	/* A response could be one of our own, sent back to us, and would loop for ever. */
	if (message_is_response(request))
		return;

	size_t length = received;

	if (!query_filter(all, request, &length, IPPROTO_UDP, &sender)) {
		sendto(listener->sock, request, length, 0, &sender.any, sender.length);
		return;
	}

	struct query *query = query_new(all, listener, &sender, on_udp_answer, length);

	if (!query)
		return;
	query->request_length = length;
	memcpy(query->request, request, length);

	int r = query_ask(all, query);

	if (r < 0)
		udp_answer_servfail(all, query, r);
}
