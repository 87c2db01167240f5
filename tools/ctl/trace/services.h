/* SPDX-License-Identifier: MIT */
/* Who answers where, among the sockets of a trace. */
#pragma once

#include "prediction.h"

struct service {
	char name[ABSTRACT_MAX + 2]; /* first, so that a name is a key */
	bool switched;
};

/* A socket like this one, at an abstract name or else at an address. */
struct service service_at(const struct fate *fate, struct b4ns_endpoint at, const char *abstract);
const struct service *service_find(const struct scene *scene, struct service wanted);
void service_add(struct scene *scene, struct service service);
/* For IPv4 too, if it is a dual-stack wildcard. */
void service_add_ip(const struct fate *fate, struct scene *scene, const struct b4ns_endpoint *at);
