#include "lib/stats/format.h"

#include <stdio.h>
#include <string.h>

/* `units` ends with nullptr, and each is `step` times the one before. */
static struct bioq_figure scaled(double value, double step, const char *const *units)
{
	struct bioq_figure figure;

	while (value >= 999.5 && units[1]) {
		value /= step;
		units++;
	}
	snprintf(figure.text, sizeof(figure.text), value >= 999.5 ? "%.0f%s" : "%.3g%s", value,
		 *units);
	return figure;
}

struct bioq_figure bioq_format_duration(uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s", nullptr };

	return ns ? scaled((double)ns, 1000, units) : (struct bioq_figure){ "0" };
}

struct bioq_figure bioq_format_bytes(uint64_t bytes)
{
	static const char *const units[] = { "B", "K", "M", "G", "T", "P", "E", nullptr };
	const char *const *unit = units;
	double value = (double)bytes;

	/* "1010K" rather than "0.986M". */
	while (value >= 1023.5) {
		value /= 1024;
		unit++;
	}
	return scaled(value, 1, (const char *const[]){ bytes ? *unit : "", nullptr });
}

struct bioq_figure bioq_format_count(double count)
{
	static const char *const units[] = { "", "k", "M", "G", "T", nullptr };

	if (count >= 9999.5)
		return scaled(count, 1000, units);
	return scaled((double)(uint64_t)(count * 100 + 0.5) / 100, 1,
		      (const char *const[]){ "", nullptr });
}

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

char *bioq_printable(char *out, size_t size, const char *text)
{
	const unsigned char *at = (const unsigned char *)text;
	size_t used = 0;

	while (*at) {
		size_t length = printable_length(at);

		if (used + (length ? length : strlen("\\xNN")) >= size)
			break;
		if (length) {
			memcpy(out + used, at, length);
			used += length;
			at += length;
		} else {
			used += sprintf(out + used, "\\x%02x", *at++);
		}
	}
	out[used] = '\0';
	return out;
}
