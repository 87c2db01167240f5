/* SPDX-License-Identifier: MIT */
/* Collects and sends a batch. */
#include "batch.h"

#include <string.h>

#include "host_socket.h"

#define SEGMENTS 64	   /* the kernel's limit */
#define SEGMENT_BYTES 1472 /* a segment must fit the MTU, which is seldom over 1,500 */

static bool continues(const struct batch *batch, const struct port *port,
		      const struct packet *packet)
{
	const struct packet *first = &batch->first;

	return batch->count < SEGMENTS && (batch->count + 1) * first->length <= BATCH_BYTES &&
	       batch->port == port && packet->length == first->length &&
	       packet->ttl == first->ttl && packet->tos == first->tos &&
	       ip_equal(&packet->source.ip, &first->source.ip) &&
	       address_equal(&packet->destination, &first->destination);
}

bool batch_add(struct batch *batch, const struct port *port, const struct packet *packet)
{
	if (!continues(batch, port, packet))
		batch_flush(batch);
	if (packet->protocol != IPPROTO_UDP || packet->length == 0 ||
	    packet->length > SEGMENT_BYTES)
		return false;
	if (batch->count == 0) {
		batch->port = port;
		batch->first = *packet;
	}
	memcpy(batch->bytes + batch->count++ * packet->length, packet->payload, packet->length);
	return true;
}

void batch_flush(struct batch *batch)
{
	const struct port *port = batch->port;
	const size_t count = batch->count;
	struct packet packet = batch->first;

	batch->count = 0;
	packet.payload = batch->bytes;
	if (count > 1 && host_socket_send(port->sock, port->domain, &packet, count) >= 0)
		return;
	/* The route may have a smaller MTU, or lead into IPsec. */
	for (size_t i = 0; i < count; i++, packet.payload += packet.length)
		host_socket_send(port->sock, port->domain, &packet, 1);
}
