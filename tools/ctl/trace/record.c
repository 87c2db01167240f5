/* SPDX-License-Identifier: MIT */
/* Writes and reads the lines of a trace, both from one table of members. */
#include "record.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/log.h"

#define FORMAT "b4ns-trace"
#define VERSION 1
#define LINE_BYTES_MAX 4096
#define EXACT_MAX 999999999999999 /* cJSON prints 15 digits */
#define ERRNO_MAX 4095

const char *const class_names[CLASS_COUNT] = {
	"creation", "configuration", "connection", "status", "derivation", "communication", "close",
};

/* clang-format off */
#define MEMBER(field, ...) { .name = #field, .offset = offsetof(struct record, field), __VA_ARGS__ }
#define TEXT(field, ...) \
	MEMBER(field, .type = MEMBER_TEXT, .size = sizeof(((struct record *)0)->field), __VA_ARGS__)
#define NUMBER(field, ...) MEMBER(field, .type = MEMBER_NUMBER, __VA_ARGS__)
/* clang-format on */

static const struct member {
	const char *name;
	size_t offset; /* in struct record */
	enum {
		MEMBER_TEXT,   /* char[size] */
		MEMBER_NUMBER, /* int64_t, from min to max */
	} type;
	size_t size;
	int64_t min, max;
	bool required; /* in a call; an event needs none */
} members[] = {
	TEXT(event),
	TEXT(call, .required = true),
	NUMBER(socket, .min = 1, .max = EXACT_MAX, .required = true),
	TEXT(protocol, .required = true),
	NUMBER(pid, .min = 1, .max = INT32_MAX, .required = true),
	NUMBER(tid, .max = INT32_MAX),
	NUMBER(result, .min = -ERRNO_MAX, .max = EXACT_MAX),
	NUMBER(parent, .max = INT32_MAX),
	NUMBER(listener, .max = EXACT_MAX),
	NUMBER(level, .min = INT32_MIN, .max = INT32_MAX),
	NUMBER(option, .min = INT32_MIN, .max = INT32_MAX),
	NUMBER(length, .min = INT32_MIN, .max = INT32_MAX),
	NUMBER(value, .min = INT32_MIN, .max = INT32_MAX),
	NUMBER(flags, .max = UINT32_MAX),
	TEXT(address),
	NUMBER(port, .max = UINT16_MAX),
	TEXT(abstract),
};

bool record_address(const struct record *record, struct address *address)
{
	struct in6_addr ip;

	if (!ip_parse(&ip, record->address))
		return false;
	*address = (struct address){ .ip = ip, .port = (uint16_t)record->port };
	return true;
}

bool record_enables_option(const struct record *record)
{
	if (record->length == sizeof(int))
		return record->value != 0;
	return record->length != 0;
}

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

/* A member that is empty or zero is left out. */
static void write_member(cJSON *object, const struct member *member, const struct record *record)
{
	const void *field = (const char *)record + member->offset;

	if (member->type == MEMBER_TEXT) {
		const char *text = field;

		if (*text)
			cJSON_AddStringToObject(object, member->name, text);
	} else {
		const int64_t *number = field;

		if (*number)
			cJSON_AddNumberToObject(object, member->name, (double)*number);
	}
}

void record_write(struct writer *writer, const struct record *record)
{
	cleanup_json cJSON *object = cJSON_CreateObject();

	if (record->call[0])
		cJSON_AddStringToObject(object, "class", class_names[record->class]);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		write_member(object, &members[i], record);
	write_line(writer, object);
}

static int damaged(const struct reader *reader, const char *what, const char *fault)
{
	return log_failure(-EBADMSG, "%s:%zu: %s %s: mend or delete the line, or trace again",
			   reader->path, reader->line, what, fault);
}

/* Only visible ASCII is accepted, so nothing that is printed from a trace can harm a terminal. */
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

static int read_member(const struct reader *reader, const struct member *member, const cJSON *item,
		       struct record *record)
{
	void *field = (char *)record + member->offset;

	if (member->type == MEMBER_TEXT && !read_text(item, field, member->size))
		return damaged(reader, member->name, "is not a short word of visible ASCII");
	if (member->type == MEMBER_NUMBER && !read_number(item, field, member->min, member->max))
		return damaged(reader, member->name, "is not a whole number in its range");
	return 0;
}

static bool read_class(const char *name, enum call_class *class)
{
	for (*class = 0; *class < CLASS_COUNT; (*class)++)
		if (!strcmp(name, class_names[*class]))
			return true;
	return false;
}

static int read_record(struct reader *reader, const cJSON *object, struct record *record)
{
	bool is_call = !json_get(object, "event");
	struct address address;

	*record = (struct record){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		const cJSON *item = json_get(object, members[i].name);

		if (!item && is_call && members[i].required)
			return damaged(reader, members[i].name, "is missing");
		if (!item)
			continue;

		int r = read_member(reader, &members[i], item, record);

		if (r < 0)
			return r;
	}
	if (record->address[0] && !record_address(record, &address))
		return damaged(reader, "address", "is not an IP address");
	if (is_call && !read_class(json_text(object, "class"), &record->class))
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
	if (ferror(reader->file))
		return log_failure(-errno, "cannot read %s: %m", reader->path);
	return 0;
}

/* Returns 1 for a record, and 0 for the header or a line that is skipped. */
static int parse_line(struct reader *reader, const char *line, struct record *record)
{
	if (line[strspn(line, " \t\r")] == '\0')
		return 0;

	cleanup_json cJSON *object = cJSON_ParseWithOpts(line, NULL, true);

	if (!reader->started)
		return read_header(reader, object);
	if (reader->ended)
		return damaged(reader, "the line", "follows the end of the trace");
	if (cJSON_IsObject(object))
		return read_record(reader, object, record);
	if (!object && feof(reader->file))
		return 0; /* the trace was truncated within its last line */
	return damaged(reader, "the line", "is not a JSON object, or nests past 1000");
}

int record_read(struct reader *reader, struct record *record)
{
	char line[LINE_BYTES_MAX + 1] = "";

	while (!feof(reader->file)) {
		int r = read_line(reader, line);

		if (r < 0)
			return r;
		r = parse_line(reader, text_skip_bom(line), record);
		if (r != 0)
			return r;
	}
	if (!reader->started)
		return log_failure(-ENODATA, "%s is empty: make a trace with b4nsctl trace",
				   reader->path);
	return 0;
}
