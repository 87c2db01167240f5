/* SPDX-License-Identifier: MIT */
/* Two hash tables, and two queues in the order of last use. */
#include "flows.h"

#include "base/cleanup.h"
#include "base/digest.h"

/* The container and its peers choose the keys, but do not know the seed. */
static size_t bucket_of(const struct flows *all, const struct flow_key *key)
{
	const uint32_t *ip = key->peer.ip.s6_addr32;
	const uint32_t words[] = { (uint32_t)key->port << 16 | key->peer.port, ip[0], ip[1], ip[2],
				   ip[3] };
	uint64_t hash = all->seed;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		hash = (hash ^ words[i]) * GOLDEN_RATIO;
		hash ^= hash >> 32;
	}
	return hash % FLOW_BUCKETS;
}

struct flow *flows_find(const struct flows *all, const struct flow_key *key)
{
	struct flow *flow = all->buckets[bucket_of(all, key)];

	while (flow && !(flow->key.port == key->port && flow->key.protocol == key->protocol &&
			 address_equal(&flow->key.peer, &key->peer)))
		flow = flow->next;
	return flow;
}

static struct flow_queue *queue_of(struct flows *all, const struct flow *flow)
{
	return flow->is_answered ? &all->answered : &all->unanswered;
}

static void enqueue(struct flows *all, struct flow *flow)
{
	struct flow_queue *queue = queue_of(all, flow);

	flow->used = all->now;
	flow->older = queue->newest;
	flow->newer = NULL;
	*(queue->newest ? &queue->newest->newer : &queue->oldest) = flow;
	queue->newest = flow;
	queue->count++;
}

static void dequeue(struct flow_queue *queue, const struct flow *flow)
{
	if (queue->oldest == flow)
		queue->oldest = flow->newer;
	else
		flow->older->newer = flow->newer;
	if (queue->newest == flow)
		queue->newest = flow->older;
	else
		flow->newer->older = flow->older;
	queue->count--;
}

void port_hold(struct port *port)
{
	port->references++;
}

bool port_release(struct flows *all, struct port *port)
{
	if (--port->references > 0 || port->is_published)
		return true;

	struct port **link = &all->ports[port->number % PORT_BUCKETS];

	while (*link != port)
		link = &(*link)->next;
	*link = port->next;
	all->socket_count--;
	close(port->sock);
	free(port);
	return false;
}

static void end_in(struct flows *all, struct flow_queue *queue, struct flow *flow)
{
	struct flow **link = &all->buckets[bucket_of(all, &flow->key)];

	while (*link != flow)
		link = &(*link)->next;
	*link = flow->next;
	dequeue(queue, flow);
	if (flow->port && flow->port->last_flow == flow)
		flow->port->last_flow = NULL;
	if (flow->port)
		port_release(all, flow->port);
	free(flow);
}

void flows_end(struct flows *all, struct flow *flow)
{
	end_in(all, queue_of(all, flow), flow);
}

/*
 * There is at least one. Some new flows can await their answers, however many old ones there are.
 */
static void end_least_wanted(struct flows *all)
{
	const bool unanswered =
		all->unanswered.count > all->socket_limit / 4 || !all->answered.oldest;
	struct flow_queue *queue = unanswered ? &all->unanswered : &all->answered;

	end_in(all, queue, queue->oldest);
}

struct flow *flows_add(struct flows *all, const struct flow *model)
{
	struct flow *flow = malloc(sizeof(*flow));

	if (!flow)
		return NULL;
	if (model->port)
		port_hold(model->port);
	if (all->unanswered.count + all->answered.count >= FLOWS_MAX)
		end_least_wanted(all);

	struct flow **bucket = &all->buckets[bucket_of(all, &model->key)];

	*flow = *model;
	flow->next = *bucket;
	*bucket = flow;
	enqueue(all, flow);
	return flow;
}

void flows_use(struct flows *all, struct flow *flow, bool is_answer)
{
	dequeue(queue_of(all, flow), flow);
	flow->is_answered |= is_answer;
	enqueue(all, flow);
}

void flows_end_if(struct flows *all, bool (*ends)(void *data, const struct flow *flow), void *data)
{
	struct flow_queue *const queues[] = { &all->unanswered, &all->answered };

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
		for (struct flow *flow = queues[i]->oldest, *newer; flow; flow = newer) {
			newer = flow->newer;
			if (ends(data, flow))
				end_in(all, queues[i], flow);
		}
	}
}

static void expire_queue(struct flows *all, struct flow_queue *queue, int seconds)
{
	while (queue->oldest && all->now - queue->oldest->used > seconds)
		end_in(all, queue, queue->oldest);
}

bool flows_expire(struct flows *all)
{
	expire_queue(all, &all->unanswered, FLOW_UNANSWERED_SECONDS);
	expire_queue(all, &all->answered, FLOW_IDLE_SECONDS);
	return all->unanswered.oldest || all->answered.oldest;
}

struct port *ports_find(const struct flows *all, int protocol, uint16_t number, bool v4,
			const struct in6_addr *source)
{
	struct port *port = all->ports[number % PORT_BUCKETS];

	while (port && !(port->number == number && port->protocol == protocol &&
			 port->reaches[v4] && ip_equal(&port->source, source)))
		port = port->next;
	return port;
}

/* Each socket that counts has a flow, so there is always one to end. */
void ports_make_room(struct flows *all)
{
	while (all->socket_count >= all->socket_limit)
		end_least_wanted(all);
}

struct port *ports_add(struct flows *all, const struct port *model)
{
	struct port **bucket = &all->ports[model->number % PORT_BUCKETS];
	struct port *port = malloc(sizeof(*port));

	if (!port) {
		close(model->sock);
		return NULL;
	}
	*port = *model;
	port->references = 1;
	port->next = *bucket;
	*bucket = port;
	all->socket_count += !port->is_published;
	return port;
}
