/* SPDX-License-Identifier: MIT */
#include "services.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "cli/out_of_memory.h"
#include "label.h"

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

struct service service_at(const struct fate *fate, struct b4ns_endpoint at, const char *abstract)
{
	struct service service = { .switched = fate->switched };

	if (abstract)
		snprintf(service.name, sizeof(service.name), "@%s", abstract);
	else
		snprintf(service.name, sizeof(service.name), "%d %s", fate->kind,
			 endpoint_label(&at).text);
	return service;
}

const struct service *service_find(const struct scene *scene, struct service wanted)
{
	const struct service **found = tfind(&wanted, &scene->services, compare_names);

	return found ? *found : NULL;
}

void service_add(struct scene *scene, struct service service)
{
	if (!service_find(scene, service))
		exit_if_null(tsearch(
			memcpy(exit_if_null(malloc(sizeof(service))), &service, sizeof(service)),
			&scene->services, compare_names));
}

void service_add_ip(const struct fate *fate, struct scene *scene, const struct b4ns_endpoint *at)
{
	service_add(scene, service_at(fate, *at, NULL));
	if (endpoint_wildcard(at) && !fate->v6only)
		service_add(scene,
			    service_at(fate, endpoint_make(AF_INET, &in6addr_any, at->port), NULL));
}
