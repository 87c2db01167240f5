/* SPDX-License-Identifier: MIT */
/* A recursive descent over TOML. Each parse_ function leaves the cursor after what it has read. */
#include "toml.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "text.h"

#define TOML_NESTING_MAX 32
#define BLANKS " \t"
#define DIGITS "0123456789"
#define BARE_KEY "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-" DIGITS

struct parser {
	const char *at;
	const char *counted; /* `line` is the number of the line that has this character */
	int line;
	int depth;
	struct b4ns_error *error;
};

static int current_line(struct parser *parser)
{
	for (; parser->counted < parser->at; parser->counted++)
		parser->line += *parser->counted == '\n';
	return parser->line;
}

static int fail(struct parser *parser, const char *problem)
{
	if ((unsigned char)*parser->at > 0x7f)
		problem = "a character outside ASCII, such as a curly quote or a no-break space, "
			  "is not allowed here";
	error_set(parser->error, -EINVAL, "%d: %s", current_line(parser), problem);
	return -EINVAL;
}

static bool take(struct parser *parser, const char *word)
{
	if (strncmp(parser->at, word, strlen(word)) != 0)
		return false;
	parser->at += strlen(word);
	return true;
}

static void skip(struct parser *parser, const char *characters)
{
	parser->at += strspn(parser->at, characters);
}

static void skip_comment(struct parser *parser)
{
	skip(parser, BLANKS);
	if (*parser->at == '#')
		parser->at = strchrnul(parser->at, '\n');
}

static void skip_empty_lines(struct parser *parser)
{
	do
		skip_comment(parser);
	while (take(parser, "\n"));
}

static void put_utf8(FILE *out, unsigned long code)
{
	static const unsigned char first_byte[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	fputc((int)(first_byte[more] | code >> (6 * more)), out);
	while (more--)
		fputc((int)(0x80 | (code >> (6 * more) & 0x3f)), out);
}

static int parse_code_point(struct parser *parser, size_t length, FILE *out)
{
	char digits[9] = "";

	memcpy(digits, parser->at, strnlen(parser->at, length));

	unsigned long code = strtoul(digits, NULL, 16);

	if (strspn(digits, DIGITS "abcdefABCDEF") != length || code == 0 || code > 0x10ffff ||
	    (code >= 0xd800 && code <= 0xdfff))
		return fail(parser, "an escape is not that of a character");
	parser->at += length;
	put_utf8(out, code);
	return 0;
}

/* The cursor is after the backslash. */
static int parse_escape(struct parser *parser, bool multiline, FILE *out)
{
	static const char letters[] = "btnfre\"\\", meanings[] = "\b\t\n\f\r\033\"\\";
	const char *letter = strchrnul(letters, *parser->at);

	if (*letter) {
		fputc(meanings[letter - letters], out);
		parser->at++;
		return 0;
	}
	if (take(parser, "x"))
		return parse_code_point(parser, 2, out);
	if (take(parser, "u"))
		return parse_code_point(parser, 4, out);
	if (take(parser, "U"))
		return parse_code_point(parser, 8, out);
	skip(parser, BLANKS);
	if (!multiline || *parser->at != '\n')
		return fail(parser, "unknown escape (write a backslash as \\\\)");
	skip(parser, BLANKS "\n");
	return 0;
}

/* The cursor is at a quote of either kind. */
static int parse_string(struct parser *parser, FILE *out)
{
	const char quote = *parser->at;
	const char triple[] = { quote, quote, quote, '\0' };
	const bool multiline = take(parser, triple);
	const char *delimiter = multiline ? triple : triple + 2;

	take(parser, multiline ? "\n" : delimiter);
	while (!take(parser, delimiter)) {
		if (!*parser->at || (*parser->at == '\n' && !multiline))
			return fail(parser, "a string has no closing quote");
		if (quote != '"' || !take(parser, "\\"))
			fputc(*parser->at++, out);
		else if (parse_escape(parser, multiline, out) < 0)
			return -EINVAL;
	}
	/* The last three of up to five quotes are the delimiter. */
	for (int extra = 0; multiline && extra < 2 && *parser->at == quote; extra++)
		fputc(*parser->at++, out);
	return 0;
}

static bool is_at_string(const struct parser *parser)
{
	return *parser->at == '"' || *parser->at == '\'';
}

static int parse_key(struct parser *parser, FILE *out)
{
	for (;;) {
		skip(parser, BLANKS);

		size_t length = strspn(parser->at, BARE_KEY);

		fwrite(parser->at, 1, length, out);
		parser->at += length;
		if (!length && !is_at_string(parser))
			return fail(parser, "expected a key");
		if (!length && parse_string(parser, out) < 0)
			return -EINVAL;
		skip(parser, BLANKS);
		if (!take(parser, "."))
			return 0;
		fputs(TOML_DOT, out);
	}
}

/* What `parse` writes, to be freed, or NULL if it fails. */
static char *collect(struct parser *parser, int (*parse)(struct parser *parser, FILE *out))
{
	cleanup_free char *text = NULL;
	size_t size;
	FILE *out = exit_if_null(open_memstream(&text, &size));
	int r = parse(parser, out);

	exit_if_null(fclose(out) == 0 ? text : NULL);
	return r < 0 ? NULL : take_pointer(text);
}

static cJSON *parse_scalar(struct parser *parser)
{
	if (is_at_string(parser)) {
		cleanup_free char *text = collect(parser, parse_string);

		return text ? cJSON_CreateString(text) : NULL;
	}
	if (take(parser, "true"))
		return cJSON_CreateTrue();
	if (take(parser, "false"))
		return cJSON_CreateFalse();
	if (take(parser, "inf") || take(parser, "nan"))
		return cJSON_CreateNull();
	if (!*strchrnul("+-" DIGITS, *parser->at)) {
		fail(parser, "expected a value (a string needs quotes)");
		return NULL;
	}
	skip(parser, BARE_KEY "+:. ");
	return cJSON_CreateNull();
}

/* NOLINTBEGIN(misc-no-recursion): TOML_NESTING_MAX bounds it. */
static int parse_pair(struct parser *parser, const char *table, cJSON *parent);
static int parse_value(struct parser *parser, const char *key, cJSON *parent);

/* The members of an inline table, or with a NULL table the items of an array. */
static int parse_items(struct parser *parser, const char *table, cJSON *parent)
{
	const char *end = table ? "}" : "]";

	if (++parser->depth > TOML_NESTING_MAX)
		return fail(parser, "values are nested too deeply");
	skip_empty_lines(parser);
	while (!take(parser, end)) {
		int r = table ? parse_pair(parser, table, parent)
			      : parse_value(parser, NULL, parent);

		if (r < 0)
			return r;
		skip_empty_lines(parser);
		if (!take(parser, ",") && *parser->at != *end)
			return fail(parser, table ? "expected , or }" : "expected , or ]");
		skip_empty_lines(parser);
	}
	parser->depth--;
	return 0;
}

/* key is NULL in an array. */
static int parse_value(struct parser *parser, const char *key, cJSON *parent)
{
	int line = current_line(parser);
	cJSON *value;

	if (key && take(parser, "{")) {
		cleanup_free char *table = text_format("%s" TOML_DOT, key);

		return parse_items(parser, table, parent);
	}
	if (take(parser, "{"))
		value = cJSON_CreateObject();
	else if (take(parser, "["))
		value = cJSON_CreateArray();
	else
		value = parse_scalar(parser);
	if (!value)
		return -EINVAL;
	value->valueint = line;
	cJSON_AddItemToObject(parent, key ?: "", value);
	if (cJSON_IsObject(value))
		return parse_items(parser, "", value);
	return cJSON_IsArray(value) ? parse_items(parser, NULL, value) : 0;
}

/* table is empty, or ends with TOML_DOT. */
static int parse_pair(struct parser *parser, const char *table, cJSON *parent)
{
	cleanup_free char *name = collect(parser, parse_key);

	if (!name)
		return -EINVAL;
	if (!take(parser, "="))
		return fail(parser, "expected = after a key");
	skip(parser, BLANKS);

	cleanup_free char *key = text_format("%s%s", table, name);

	return parse_value(parser, key, parent);
}
/* NOLINTEND(misc-no-recursion) */

/* The cursor is after the first bracket. The keys in an array of tables get an empty part. */
static int parse_header(struct parser *parser, char **table)
{
	bool is_array = take(parser, "[");
	cleanup_free char *name = collect(parser, parse_key);

	if (!name)
		return -EINVAL;
	if (!take(parser, is_array ? "]]" : "]"))
		return fail(parser, "expected ] after a table's name");
	free(*table);
	*table = text_format("%s" TOML_DOT "%s", name, is_array ? TOML_DOT : "");
	return 0;
}

int toml_parse(const char *text, cJSON *settings, struct b4ns_error *error)
{
	struct parser parser = { .at = text, .counted = text, .line = 1, .error = error };
	cleanup_free char *table = text_copy("");

	for (skip_empty_lines(&parser); *parser.at; skip_empty_lines(&parser)) {
		int r = take(&parser, "[") ? parse_header(&parser, &table)
					   : parse_pair(&parser, table, settings);

		if (r < 0)
			return r;
		skip_comment(&parser);
		if (*parser.at && *parser.at != '\n')
			return fail(&parser, "expected the end of the line");
	}
	return 0;
}

void toml_put_string(FILE *file, const char *text)
{
	fputc('"', file);
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c < ' ' || *c == 0x7f)
			fprintf(file, "\\u%04x", *c);
		else if (*c == '"' || *c == '\\')
			fprintf(file, "\\%c", *c);
		else
			fputc(*c, file);
	}
	fputc('"', file);
}
