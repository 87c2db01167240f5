/* SPDX-License-Identifier: MIT */
/* One DNS query, as the files behind queries.h share it. */
#pragma once

#include <sys/epoll.h>

#include "queries.h"

#define QUERY_BYTES_MAX 4096
#define STREAM_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

struct query {
	struct event_source source;
	size_t slot;
	int64_t last_active_ms;
	struct dns_listen_socket *listener;

	struct resolver servers[RESOLVERS_MAX]; /* in the order in which to ask them */
	size_t server_count;
	size_t current; /* the index of the one that is being asked */
	int upstream;	/* the socket to it */
	struct raw_address sender;

	/* TCP only. */
	int client;
	bool may_fail_over; /* so `request` keeps the client's bytes for the next server */
	size_t checked;	    /* how many of them have passed the filter */
	size_t sent;	    /* how many of those the current server has */
	size_t answer_left; /* of a message that has passed the filter, the bytes still to copy */

	size_t request_length;
	unsigned char request[];
};

struct query *query_new(struct queries *all, struct dns_listen_socket *listener,
			const struct raw_address *sender, event_handler *ready,
			size_t request_size);
void query_end(struct queries *all, struct query *query);
bool query_is_tcp(const struct query *query);

/* Asks the current server, or else the first after it that can be connected to. */
int query_ask(struct queries *all, struct query *query);
int query_ask_next(struct queries *all, struct query *query);
bool query_has_next_server(const struct query *query);
void query_note_silence(struct queries *all, const struct query *query);
void query_note_answer(struct queries *all, const struct query *query);
/* After such an answer, glibc asks its next server. */
bool answer_is_rejection(const unsigned char *message);

/* As filter_query, for a message that came from `sender`. */
bool query_filter(const struct queries *all, unsigned char *message, size_t *length, int protocol,
		  const struct raw_address *sender);

/* The handlers of a struct dns_listen_socket. */
void query_udp_begin(struct queries *all, struct event_source *source);
void query_tcp_begin(struct queries *all, struct event_source *source);
void query_tcp_fail_over(struct queries *all, struct query *query);
