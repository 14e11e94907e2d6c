#include "lib/escape.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
static size_t printable_length(const unsigned char *text)
{
	static const uint32_t lowest[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	uint32_t code = text[0] & (0xff >> length);

	if (text[0] < 0xc0)
		return text[0] >= ' ' && text[0] <= '~';
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < lowest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

char *bioq_escape(char *out, size_t size, const char *text, enum bioq_syntax syntax)
{
	const char *end = out + size;

	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		size_t taken = printable_length(at), length = taken;
		char piece[8];

		if (!taken)
			length = sprintf(
				piece, syntax == BIOQ_SYNTAX_QUOTED ? "\\\\x%02x" : "\\x%02x", *at);
		else if (syntax == BIOQ_SYNTAX_QUOTED && (*at == '"' || *at == '\\'))
			length = sprintf(piece, "\\%c", *at);
		else if (syntax == BIOQ_SYNTAX_HTML && strchr("<>&'\"", *at))
			length = sprintf(piece, "&#%d;", *at);
		else
			memcpy(piece, at, length);
		if (length >= (size_t)(end - out))
			break;
		out = mempcpy(out, piece, length);
		at += taken ? taken : 1;
	}
	*out = '\0';
	return out;
}

struct bioq_escaped bioq_escaped(const char *text, enum bioq_syntax syntax)
{
	struct bioq_escaped escaped;

	bioq_escape(escaped.text, sizeof(escaped.text), text, syntax);
	return escaped;
}
