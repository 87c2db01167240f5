/* SPDX-License-Identifier: MIT */
/* Containers' names, and the choice of containers by name or id. */
#pragma once

#include "entries.h"

/* Sets the name of each container that Podman's storage has one for. */
void names_find(struct entries *entries);

/* Hides all but the containers that these words stand for, if there are any. Logs a failure. */
int names_select(struct entries *entries, char *const *words);
