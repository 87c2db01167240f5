/* SPDX-License-Identifier: MIT */
#include "fuzz.h"

#include <poll.h>
#include <stdint.h>

#include "cli/log.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((weak)) void prepare(void)
{
}

const char *put_file(const char *name, const void *bytes, size_t size)
{
	cleanup_close int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	assert(write(fd, bytes, size) == (ssize_t)size);
	return name;
}

char *with_crlf(const char *text)
{
	char *copy = calloc(2, strlen(text) + 1);

	for (char *to = copy; *text; *to++ = *text++)
		if (*text == '\n')
			*to++ = '\r';
	return copy;
}

static uint32_t open_descriptors(void)
{
	struct pollfd fds[32];
	uint32_t bits = 0;

	for (int fd = 0; fd < (int)ARRAY_SIZE(fds); fd++)
		fds[fd] = (struct pollfd){ fd };
	assert(TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), 0)) >= 0);
	for (size_t fd = 0; fd < ARRAY_SIZE(fds); fd++)
		bits = bits << 1 | !(fds[fd].revents & POLLNVAL);
	return bits;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	log_set_max_priority(LOG_EMERG);
	prepare();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_free char *input = calloc(1, size + 1);
	const uint32_t before = open_descriptors();

	fuzz(memcpy(input, data, size), size);
	assert(open_descriptors() == before);
	return 0;
}
