/* SPDX-License-Identifier: MIT */
#include "record.h"

#include "base/cleanup.h"
#include "base/endpoint.h"
#include "base/json.h"
#include "cli/log.h"

#define FORMAT "b4ns-trace"
#define VERSION 1
#define LINE_BYTES_MAX 4096
#define EXACT_MAX 999999999999999 /* cJSON prints 15 digits */
#define BOM "\xef\xbb\xbf"

const char *const class_names[CLASS_COUNT] = {
	"creation", "configuration", "connection", "status", "derivation", "communication", "close",
};

/* clang-format off */
#define TEXT(name, ...) \
	{ #name, offsetof(struct record, name), sizeof(((struct record *)0)->name), __VA_ARGS__ }
#define NUMBER(name, ...) { #name, offsetof(struct record, name), 0, __VA_ARGS__ }
/* clang-format on */

static const struct member {
	const char *name;
	size_t offset;
	size_t size; /* of a text; 0 for a number */
	int64_t min, max;
	bool required; /* of a call */
} members[] = {
	TEXT(event),
	TEXT(call, .required = true),
	NUMBER(socket, 1, EXACT_MAX, true),
	TEXT(protocol, .required = true),
	NUMBER(pid, 1, INT32_MAX, true),
	NUMBER(tid, 0, INT32_MAX),
	NUMBER(result, -4095, EXACT_MAX),
	NUMBER(parent, 0, INT32_MAX),
	NUMBER(listener, 0, EXACT_MAX),
	NUMBER(level, INT32_MIN, INT32_MAX),
	NUMBER(option, INT32_MIN, INT32_MAX),
	NUMBER(length, INT32_MIN, INT32_MAX),
	NUMBER(value, INT32_MIN, INT32_MAX),
	NUMBER(flags, 0, UINT32_MAX),
	TEXT(address),
	NUMBER(port, 0, UINT16_MAX),
	TEXT(abstract),
};

static void write_line(struct writer *writer, const cJSON *object)
{
	cleanup_free char *text = cJSON_PrintUnformatted(object);

	if (!writer->error && dprintf(writer->fd, "%s\n", text) < 0)
		writer->error = log_failure(-errno, "cannot write to %s: %m", writer->path);
}

void record_write_header(struct writer *writer)
{
	cleanup_json cJSON *header = cJSON_CreateObject();

	cJSON_AddStringToObject(header, "format", FORMAT);
	cJSON_AddNumberToObject(header, "version", VERSION);
	write_line(writer, header);
}

void record_write(struct writer *writer, const struct record *record)
{
	cleanup_json cJSON *object = cJSON_CreateObject();

	if (record->call[0])
		cJSON_AddStringToObject(object, "class", class_names[record->class]);
	for (const struct member *m = members; m < members + ARRAY_SIZE(members); m++) {
		const void *field = (const char *)record + m->offset;

		if (m->size && *(const char *)field)
			cJSON_AddStringToObject(object, m->name, field);
		else if (!m->size && *(const int64_t *)field)
			cJSON_AddNumberToObject(object, m->name, (double)*(const int64_t *)field);
	}
	write_line(writer, object);
}

static int damaged(const struct reader *reader, const char *what, const char *fault)
{
	return log_failure(-EBADMSG, "%s:%zu: %s %s: mend or delete the line, or trace again",
			   reader->path, reader->line, what, fault);
}

/* Only visible ASCII gets in, so whatever is printed from a trace is harmless to a terminal. */
static bool read_text(const cJSON *item, char *text, size_t size)
{
	const char *value = cJSON_GetStringValue(item);

	if (!value || !*value || strlen(value) >= size)
		return false;
	for (const char *c = value; *c; c++)
		if (*c <= ' ' || *c > '~')
			return false;
	memcpy(text, value, strlen(value) + 1);
	return true;
}

static bool read_number(const cJSON *item, int64_t *number, int64_t min, int64_t max)
{
	double value = cJSON_GetNumberValue(item); /* NaN, unless it is a number */

	if (!(value >= (double)min && value <= (double)max))
		return false;
	*number = (int64_t)value;
	return (double)*number == value;
}

static int read_header(struct reader *reader, const cJSON *header)
{
	int64_t version;

	if (strcmp(json_text(header, "format"), FORMAT) != 0)
		return log_failure(-EBADMSG,
				   "%s:%zu: not the header of a trace: make one with b4nsctl trace",
				   reader->path, reader->line);
	if (!read_number(json_get(header, "version"), &version, 1, INT32_MAX))
		return log_failure(-EBADMSG, "%s:%zu: the header has no valid version: trace again",
				   reader->path, reader->line);
	if (version > VERSION)
		return log_failure(-ENOTSUP,
				   "%s:%zu: the trace has version %d, and this b4nsctl reads up to "
				   "version %d: use a newer b4nsctl",
				   reader->path, reader->line, (int)version, VERSION);
	reader->started = true;
	return 0;
}

static int read_members(struct reader *reader, const cJSON *object, struct record *record)
{
	bool is_call = !json_get(object, "event");
	struct b4ns_endpoint ip;

	*record = (struct record){ 0 };
	for (const struct member *m = members; m < members + ARRAY_SIZE(members); m++) {
		const cJSON *item = json_get(object, m->name);
		void *field = (char *)record + m->offset;

		if (!item && is_call && m->required)
			return damaged(reader, m->name, "is missing");
		if (item && m->size && !read_text(item, field, m->size))
			return damaged(reader, m->name, "is not a short word of visible ASCII");
		if (item && !m->size && !read_number(item, field, m->min, m->max))
			return damaged(reader, m->name, "is not a whole number in its range");
	}
	if (record->address[0] && !endpoint_parse_ip(&ip, record->address))
		return damaged(reader, "address", "is not an IP address");
	while (is_call && strcmp(json_text(object, "class"), class_names[record->class]) != 0)
		if (++record->class == CLASS_COUNT)
			return damaged(reader, "class", "is missing or unknown");
	reader->ended = !strcmp(record->event, "end");
	return 1;
}

/* Reads up to a newline or the end of the file. */
static int read_line(struct reader *reader, char *line)
{
	size_t length = 0;

	reader->line++;
	for (int c; (c = getc_unlocked(reader->file)) != EOF && c != '\n';) {
		if (length == LINE_BYTES_MAX)
			return damaged(reader, "the line", "is longer than 4096 bytes");
		if (!c)
			return damaged(reader, "the line", "has a NUL byte, so is not UTF-8 text");
		line[length++] = (char)c;
	}
	line[length] = '\0';
	return ferror(reader->file) ? log_failure(-errno, "cannot read %s: %m", reader->path) : 0;
}

int record_read(struct reader *reader, struct record *record)
{
	char line[LINE_BYTES_MAX + 1] = "";
	int r = 0;

	while (r == 0 && !feof(reader->file) && (r = read_line(reader, line)) == 0) {
		const char *text = strncmp(line, BOM, strlen(BOM)) ? line : line + strlen(BOM);

		if (!text[strspn(text, " \t\r")])
			continue;

		cleanup_json cJSON *object = cJSON_ParseWithOpts(text, NULL, true);

		if (!reader->started)
			r = read_header(reader, object);
		else if (reader->ended)
			r = damaged(reader, "the line", "follows the end of the trace");
		else if (cJSON_IsObject(object))
			r = read_members(reader, object, record);
		else if (object || !feof(reader->file)) /* a last line may have been cut short */
			r = damaged(reader, "the line", "is not a JSON object, or nests past 1000");
	}
	if (r == 0 && !reader->started)
		return log_failure(-ENODATA, "%s is empty: make a trace with b4nsctl trace",
				   reader->path);
	return r;
}
