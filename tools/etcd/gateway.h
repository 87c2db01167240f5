/* SPDX-License-Identifier: MIT */
/*
 * Calls to etcd's JSON gateway, and the one place where the program sleeps.
 *
 * All calls go to one server. When it fails one of them, all are ended and the
 * next server takes its turn. A call that the cluster refuses would fare no
 * better there, so it alone pauses. Nothing is repeated here: in each turn of
 * the loop, the owner of a call starts it if it is needed and ready.
 */
#pragma once

#include <cJSON.h>
#include <curl/curl.h>
#include <stdint.h>

#include "servers.h"

struct call {
	const char *purpose; /* completes "etcd refuses to" */
	long timeout_ms;     /* 0 for a stream, each line of which is a reply */
	void (*replied)(const cJSON *reply);
	/* Or NULL. -EMSGSIZE: too long a reply; -EPERM: refused; -ENOTCONN: the server failed. */
	void (*failed)(int error);

	/* The gateway's. */
	struct call *next;
	CURL *transfer;
	char *received;
	size_t size, room;
	int64_t paused_until;
	bool overflowed, refused;
	char error[CURL_ERROR_SIZE];
};

int gateway_open(struct servers *servers);

/* Whether that time has come. Either way, gateway_wait does not sleep past it. */
bool is_due(int64_t time_ms);

/* Sleeps until a descriptor is ready or something is due, and delivers replies. */
void gateway_wait(struct curl_waitfd *fds, unsigned count);

bool call_is_ready(const struct call *call);
/* method is such as "kv/range", and the format gives the request. */
void call_start(struct call *call, const char *method, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* These two end a stream, from its callback too. */
void call_cancel(struct call *call);
void call_refuse(struct call *call, const char *reason);
