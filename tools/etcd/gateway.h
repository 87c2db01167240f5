/* SPDX-License-Identifier: MIT */
/*
 * RPCs to etcd's JSON gateway, and the one place where the program sleeps.
 *
 * All RPCs go to one server. When that fails one of them, all are ended and the
 * next server is used. An RPC that the cluster refuses would fare no better
 * there, so it alone pauses. Nothing is retried here: in each round of the main
 * loop, the owner of an RPC starts it if it is needed and ready.
 */
#pragma once

#include <cJSON.h>
#include <curl/curl.h>
#include <stdint.h>

#include "servers.h"

#define RPC_STREAM 0 /* as timeout_ms: it never times out, and each line is a reply */

struct rpc {
	const char *purpose; /* completes "etcd refuses to" */
	long timeout_ms;
	void (*replied)(const cJSON *reply);
	/* -EMSGSIZE: the reply is too long; -EPERM: etcd refused; -ENOTCONN: the server failed. */
	void (*failed)(int error);

	/* Set by gateway.c. */
	struct rpc *next; /* of those that are running */
	CURL *transfer;	  /* NULL unless it is running */
	char *received;
	size_t size, capacity;
	int64_t paused_until;
	bool overflowed;
	bool refusal_logged;
	char error[CURL_ERROR_SIZE];
};

int gateway_open(struct servers *servers);

/* Whether that time of now_ms has come. Either way, the next gateway_wait returns by then. */
bool gateway_timer_expired(int64_t time_ms);

/* Sleeps until a descriptor is ready or a timer expires, and delivers replies. */
void gateway_wait(struct curl_waitfd *fds, unsigned count);

/* Whether it is neither running nor paused. */
bool rpc_is_ready(const struct rpc *rpc);
/* method is such as "kv/range", and the format gives the request. */
void rpc_start(struct rpc *rpc, const char *method, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Ends it, if it is running, with no callback. It may be called from a callback. */
void rpc_cancel(struct rpc *rpc);
/* Ends it as refused by etcd, which a stream can learn from a reply. */
void rpc_refuse(struct rpc *rpc, const char *reason);
