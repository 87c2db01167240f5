/* SPDX-License-Identifier: MIT */
/* What the fuzz targets share. Each defines fuzz(), and no call of it may leak a descriptor. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

/* A NUL follows the input, which the target may cut up. */
void fuzz(char *input, size_t size);
/* Optional: runs once, before the first input. */
void prepare(void);

/* Replaces a file in the working directory, and returns its name. */
const char *put_file(const char *name, const void *bytes, size_t size);
/* The same text with CRLF for each LF, to be freed. */
char *with_crlf(const char *text);
