/* SPDX-License-Identifier: MIT */
/* Bounded file reading, and the little that is known here about text encodings. */
#include "file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "cleanup.h"

#define FIRST_READ_BYTES 4096
#define UTF8_BOM "\xef\xbb\xbf"

int file_read(int fd, size_t limit, char **data)
{
	cleanup_free char *buffer = NULL;
	size_t capacity = 0, length = 0;

	/* Pipes and /proc report no size, so read on until the end or one byte past the limit. */
	while (length <= limit) {
		if (length == capacity) {
			capacity = MIN(MAX(2 * capacity, FIRST_READ_BYTES), limit + 1);

			char *grown = realloc(buffer, capacity);

			if (!grown)
				return -ENOMEM;
			buffer = grown;
		}

		ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer + length, capacity - length));

		if (count < 0)
			return -errno;
		if (count == 0) {
			buffer[length] = '\0';
			*data = take_pointer(buffer);
			return (int)length;
		}
		length += count;
	}
	return -EFBIG;
}

int file_read_at(int directory, const char *path, int flags, size_t limit, char **data)
{
	cleanup_close int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | flags);

	return fd < 0 ? -errno : file_read(fd, limit, data);
}

int file_read_head(int directory, const char *path, char *text, size_t size)
{
	/* O_NONBLOCK: opening a FIFO would wait for a writer. */
	cleanup_close int fd = openat(directory, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	int length = fd < 0 ? -errno : or_errno(read(fd, text, size - 1));

	text[MAX(length, 0)] = '\0';
	return length;
}

int file_read_text(const char *path, size_t limit, char **text)
{
	cleanup_free char *data = NULL;
	int length = file_read_at(AT_FDCWD, path, 0, limit, &data);

	if (!data)
		return length;
	length = text_normalise(data, length);
	if (length >= 0)
		*text = take_pointer(data);
	return length;
}

const char *text_skip_bom(const char *text)
{
	return strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? text + strlen(UTF8_BOM) : text;
}

int text_normalise(char *text, size_t length)
{
	char *out = text;

	if (memchr(text, '\0', length))
		return -EILSEQ;
	text[length] = '\0';
	for (const char *in = text_skip_bom(text); *in; in++) {
		if (*in != '\r')
			*out++ = *in;
		else if (in[1] != '\n')
			*out++ = '\n';
	}
	*out = '\0';
	return (int)(out - text);
}
