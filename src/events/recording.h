/* SPDX-License-Identifier: MIT */
/* Starting a recorder (see recorder.h), and sending it events. Children inherit the recorders. */
#pragma once

#include "event.h"

/* A supervisor's, and one for a container's own flags. */
#define RECORDERS 2

struct recording_options {
	const char *events, *learn; /* paths, or NULL */
	int summary;		    /* or -1: as in struct recorder_outputs; it is consumed */
	bool lists_denials;
	bool is_strict; /* as in struct output_path */
	bool keeps_stderr;
};

/* Opens the files, and starts a recorder if there is anything to record. */
int recording_start(const struct recording_options *options, struct b4ns_error *error);

/* For descriptors_close_others. Each may be -1. */
#define RECORDING_FDS recording_pipe(0), recording_pipe(1), recording_summary()
int recording_pipe(unsigned index);
/* It becomes readable when b4ns-run waits for an EVENT_FLUSH. */
int recording_summary(void);

bool recording_is_on(void);
/* Whether more than denials are wanted. */
bool recording_takes_all(void);
/* Whether EVENT_OTHER_NAME and allowed lookups are. */
bool recording_learns(void);

void recording_send(const struct event *event);
