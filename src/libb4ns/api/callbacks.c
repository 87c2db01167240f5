/* SPDX-License-Identifier: MIT */
/* The setters of a context. Each stores its callback with the layer that calls it. */
#include <string.h>

#include "base/cleanup.h"
#include "context.h"
#include "switch/switch.h"

void b4ns_context_set_log(struct b4ns_context *context, b4ns_log_fn *log, void *data,
			  int max_priority)
{
	context->container.log.write = log;
	context->container.log.data = data;
	context->container.log.max_priority = log ? max_priority : -1;
}

void b4ns_context_set_counters(struct b4ns_context *context, uint64_t *counters, size_t count)
{
	context->outbound.stats.counters = counters;
	context->outbound.stats.counter_count = counters ? count : 0;
}

void b4ns_context_set_decisions(struct b4ns_context *context, b4ns_decision_fn *report, void *data,
				unsigned verdicts)
{
	context->outbound.stats.report = report;
	context->outbound.stats.report_data = data;
	context->outbound.stats.reported = report ? verdicts : 0;
}

void b4ns_context_set_shortcuts(struct b4ns_context *context, b4ns_shortcut_fn *find, void *data)
{
	context->outbound.find_shortcut = find;
	context->outbound.shortcut_data = data;
}

void b4ns_context_set_paths(struct b4ns_context *context, b4ns_path_fn *find, void *data)
{
	context->outbound.find_path = find;
	context->outbound.path_data = data;
}

void b4ns_context_set_interface(struct b4ns_context *context, unsigned ifindex)
{
	struct addresses *addresses = &context->container.netns.addresses;

	addresses->mirror = ifindex;
	addresses->is_current = false;
}

void b4ns_context_set_names(struct b4ns_context *context, b4ns_names_fn *next, void *data)
{
	context->outbound.next_name = next;
	context->outbound.names_data = data;
}

void b4ns_context_set_service(struct b4ns_context *context, b4ns_service_fn *takes, void *data)
{
	context->outbound.service_takes = takes;
	context->outbound.service_data = data;
}

void b4ns_context_set_unix_filter(struct b4ns_context *context, b4ns_unix_fn *check, void *data)
{
	context->outbound.check_unix = check;
	context->outbound.unix_data = data;
	context->container.checks_unix_connects = check != NULL;
}

void b4ns_context_set_network(struct b4ns_context *context, b4ns_network_fn *found,
			      b4ns_clash_fn *clash, void *data)
{
	context->container.netns.tell_runtime = found;
	context->container.netns.runtime_data = data;
	context->published.runtime_clash = clash;
	context->published.runtime_data = data;
}

void b4ns_context_set_relay(struct b4ns_context *context, b4ns_listener_fn *announce,
			    b4ns_relay_fn *relay, void *data)
{
	struct inner_listeners *listeners = &context->published.inner_listeners;

	listeners->announce = announce;
	listeners->relay = relay;
	listeners->runtime_data = data;
	if (!relay)
		inner_listeners_free(listeners);
}

int b4ns_context_set_memopen(struct b4ns_context *context, const char *path)
{
	char *copy = strdup(path);

	if (!copy)
		return -ENOMEM;
	free(context->container.sw->memopen);
	context->container.sw->memopen = copy;
	return 0;
}
