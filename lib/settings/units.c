#include "lib/settings/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

static constexpr uint64_t PIB = 1024 * TIB;
static constexpr uint64_t AMBIGUOUS = 0;

/* A list of units ends with one that has no spelling. */
struct unit {
	uint64_t scale;
	const char *spellings[7]; /* the first is the one we write; case does not matter */
};

struct kind {
	const char *noun;
	const char *examples;
	const struct unit *units; /* those we write come first, largest first */
};

/* parted reads GB as 10^9 and fio as 2^30.  For an export's bounds we refuse to guess. */
static const struct unit size_units[] = {
	{ PIB, { "P", "Pi", "PiB" } },
	{ TIB, { "T", "Ti", "TiB" } },
	{ GIB, { "G", "Gi", "GiB" } },
	{ MIB, { "M", "Mi", "MiB" } },
	{ KIB, { "K", "Ki", "KiB" } },
	{ 1, { "", "B", "byte", "bytes" } },
	{ AMBIGUOUS, { "KB", "MB", "GB", "TB", "PB" } },
	{},
};

/* MB/s is decimal, as in every data sheet. */
static const struct unit rate_units[] = {
	{ GIB, { "G", "Gi", "GiB", "G/s", "GiB/s" } },
	{ MIB, { "M", "Mi", "MiB", "M/s", "MiB/s" } },
	{ KIB, { "K", "Ki", "KiB", "K/s", "KiB/s" } },
	{ 1000000000, { "GB/s", "GB" } },
	{ 1000000, { "MB/s", "MB" } },
	{ 1, { "", "B", "B/s" } },
	{ 1000, { "kB/s", "kB" } },
	{},
};

static const struct unit time_units[] = {
	{ NS_PER_S, { "s", "sec", "secs", "second", "seconds" } },
	{ NS_PER_MS, { "ms", "msec", "millisecond", "milliseconds" } },
	{ NS_PER_US, { "us", "usec", "\u00b5s", "\u03bcs", "microsecond", "microseconds" } },
	{ 1, { "ns", "nsec" } },
	{ 60 * NS_PER_S, { "min", "minute", "minutes" } },
	{ 3600 * NS_PER_S, { "h", "hour", "hours" } },
	{},
};

static const struct unit count_units[] = { { 1, { "" } }, {} };
static const struct unit percent_units[] = { { 1, { "%", "" } }, {} };

static const struct kind sizes = { "size", "4096, 64K, 32M or 500 GiB", size_units };
static const struct kind rates = { "rate", "50M, 50 MiB/s or 50 MB/s", rate_units };
static const struct kind times = { "time", "500us, 80ms or 0.1s", time_units };
static const struct kind counts = { "whole number", "8 or 1000", count_units };
static const struct kind percents = { "whole percentage", "40%", percent_units };

/* digits / divisor */
struct decimal {
	uint64_t digits;
	uint64_t divisor;
	bool overflowed;
};

/* Returns what follows the number, or nullptr if there is none. */
static const char *read_decimal(const char *text, struct decimal *number)
{
	bool past_point = false, any_digit = false;

	*number = (struct decimal){ .divisor = 1 };
	for (text += *text == '+';; text++) {
		if (*text == '.' && !past_point) {
			past_point = true;
			continue;
		}
		if (!isdigit((unsigned char)*text))
			return any_digit ? text : nullptr;
		if (past_point && ckd_mul(&number->divisor, number->divisor, 10))
			return nullptr;
		any_digit = true;
		number->overflowed |= ckd_mul(&number->digits, number->digits, 10) ||
				      ckd_add(&number->digits, number->digits, *text - '0');
	}
}

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

static const struct unit *find_unit(const struct unit *unit, const char *text)
{
	for (; unit->spellings[0]; unit++) {
		for (const char *const *spelling = unit->spellings; *spelling; spelling++) {
			size_t length = strlen(*spelling);

			if (strncasecmp(text, *spelling, length) == 0 &&
			    !*skip_blanks(text + length))
				return unit;
		}
	}
	return nullptr;
}

static int parse(const struct kind *kind, const char *text, uint64_t *value,
		 struct bioq_error *error)
{
	struct decimal number;
	const char *rest = read_decimal(skip_blanks(text), &number);
	const char *suffix = rest ? skip_blanks(rest) : nullptr;
	const struct unit *unit = suffix ? find_unit(kind->units, suffix) : nullptr;

	if (suffix && !*suffix && number.digits == 0 && !number.overflowed) {
		*value = 0;
		return 0;
	}
	if (unit && kind == &rates && strstr(suffix, "b/s") && isupper((unsigned char)*suffix))
		unit = nullptr; /* Mb/s means bits */
	if (unit && unit->scale == AMBIGUOUS)
		return bioq_fail(
			error, -EINVAL,
			"\"%s\" may count in 1000s or in 1024s; write %.*s%c for 1024s, or give the bytes",
			text, (int)(rest - text), text, toupper((unsigned char)*suffix));
	/* "1.000" is a thousand in much of the world, so a decimal point needs a unit. */
	if (!unit || (unit->scale == 1 && number.divisor != 1))
		return bioq_fail(error, -EINVAL, "\"%s\" is not a %s; write it like %s", text,
				 kind->noun, kind->examples);

	/* Rounded up, so that a tiny value never becomes the 0 that means "no limit". */
	unsigned __int128 scaled = (unsigned __int128)number.digits * unit->scale;
	uint64_t rounded;

	if (number.overflowed ||
	    ckd_add(&rounded, scaled / number.divisor, scaled % number.divisor != 0))
		return bioq_fail(error, -ERANGE, "\"%s\" has too many digits for a %s", text,
				 kind->noun);
	*value = rounded;
	return 0;
}

static struct bioq_quantity format(const struct kind *kind, uint64_t value)
{
	const struct unit *unit = kind->units;
	struct bioq_quantity quantity;

	while (unit->scale > 1 && (value == 0 || value % unit->scale != 0))
		unit++;
	snprintf(quantity.text, sizeof(quantity.text), "%" PRIu64 "%s", value / MAX(unit->scale, 1),
		 unit->spellings[0]);
	return quantity;
}

int bioq_parse_bytes(const char *text, uint64_t *bytes, struct bioq_error *error)
{
	return parse(&sizes, text, bytes, error);
}

int bioq_parse_rate(const char *text, uint64_t *bytes_per_s, struct bioq_error *error)
{
	return parse(&rates, text, bytes_per_s, error);
}

int bioq_parse_duration(const char *text, uint64_t *ns, struct bioq_error *error)
{
	return parse(&times, text, ns, error);
}

int bioq_parse_count(const char *text, uint64_t *count, struct bioq_error *error)
{
	return parse(&counts, text, count, error);
}

int bioq_parse_percent(const char *text, uint64_t *percent, struct bioq_error *error)
{
	return parse(&percents, text, percent, error);
}

struct bioq_quantity bioq_exact_bytes(uint64_t bytes)
{
	return format(&sizes, bytes);
}

struct bioq_quantity bioq_exact_rate(uint64_t bytes_per_s)
{
	return format(&rates, bytes_per_s);
}

struct bioq_quantity bioq_exact_duration(uint64_t ns)
{
	return format(&times, ns);
}

struct bioq_quantity bioq_exact_count(uint64_t count)
{
	return format(&counts, count);
}

struct bioq_quantity bioq_exact_percent(uint64_t percent)
{
	return format(&percents, percent);
}
