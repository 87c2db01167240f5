/* SPDX-License-Identifier: MIT */
/* cJSON would pass on invalid UTF-8 and the C1 controls, and would allocate for each member. */
#include "json_line.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define REPLACEMENT_CHARACTER 0xfffd
#define ESCAPE_SIZE 6 /* the most that one byte of a text becomes */

_Static_assert((sizeof(struct event) - offsetof(struct event, program)) * ESCAPE_SIZE + 512 <=
		       PIPE_BUF,
	       "every event fits in a line");

__attribute__((format(printf, 2, 3))) static void put(struct json_line *line, const char *format,
						      ...)
{
	va_list args;

	va_start(args, format);
	line->length += vsnprintf(line->text + line->length, sizeof(line->text) - line->length,
				  format, args);
	va_end(args);
}

/* Decodes UTF-8, and moves *text on. Each byte of an invalid sequence gives U+FFFD. */
static uint32_t next_character(const char **text)
{
	static const uint32_t lowest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)(*text)++;

	if (*bytes < 0x80)
		return *bytes;
	if (*bytes < 0xc0 || *bytes >= 0xf8)
		return REPLACEMENT_CHARACTER;

	const unsigned size = 2 + (*bytes >= 0xe0) + (*bytes >= 0xf0);
	uint32_t character = *bytes & (0x7f >> size);

	for (unsigned i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return REPLACEMENT_CHARACTER;
		character = character << 6 | (bytes[i] & 0x3f);
	}
	if (character < lowest[size] || character > 0x10ffff ||
	    (character >= 0xd800 && character <= 0xdfff))
		return REPLACEMENT_CHARACTER;
	*text += size - 1;
	return character;
}

/* An empty text gets no member. */
static void put_member(struct json_line *line, const char *name, const char *text)
{
	if (!*text)
		return;
	put(line, ",\"%s\":\"", name);
	while (*text) {
		const uint32_t c = next_character(&text);

		if (c > 0xffff)
			put(line, "\\u%04x\\u%04x", 0xd800 + ((c - 0x10000) >> 10),
			    0xdc00 + (c & 0x3ff));
		else if (c < ' ' || c > '~' || c == '"' || c == '\\')
			put(line, "\\u%04x", c);
		else
			line->text[line->length++] = (char)c;
	}
	put(line, "\"");
}

struct json_time json_time(int64_t time_ms)
{
	const time_t seconds = time_ms / 1000;
	struct json_time time;
	struct tm utc = { 0 };

	gmtime_r(&seconds, &utc);

	size_t length = strftime(time.text, sizeof(time.text), "%FT%T", &utc);

	snprintf(time.text + length, sizeof(time.text) - length, ".%03dZ", (int)(time_ms % 1000));
	return time;
}

static const char *verdict_name(unsigned verdict)
{
	if (verdict == B4NS_VERDICT_DENIED)
		return "denied";
	return verdict == B4NS_VERDICT_KEPT ? "kept" : "allowed";
}

void json_line_of_event(struct json_line *line, const struct event *event)
{
	static const char *const kinds[] = {
		[EVENT_CONNECT] = "connect",
		[EVENT_BIND] = "bind",
		[EVENT_FLOW] = "flow",
		[EVENT_LOOKUP] = "lookup",
	};

	line->length = 0;
	put(line, "{\"event\":\"%s\",\"time\":\"%s\",\"verdict\":\"%s\"", kinds[event->kind],
	    json_time(event->time_ms).text, verdict_name(event->verdict));
	if (event->kind != EVENT_LOOKUP) {
		put_member(line, "protocol", event_protocol_name(event->protocol));
		put_member(line, "address", ip_format(&event->address.ip).text);
		if (event->protocol != IPPROTO_ICMP)
			put(line, ",\"port\":%u", event->address.port);
	}
	put_member(line, "name", event->name);
	put_member(line, "target", event->target);
	put_member(line, "reason", event->reason);
	put_member(line, "program", event->program);
	if (event->pid)
		put(line, ",\"pid\":%d", event->pid);
	put_member(line, "container", event->container);
	put(line, "}\n");
}

void json_line_of_loss(struct json_line *line, uint64_t count)
{
	line->length = 0;
	put(line, "{\"event\":\"lost\",\"count\":%" PRIu64 "}\n", count);
}
