#include "lib/stats/format.h"

#include <stdio.h>

/* `units` ends with nullptr, and each is `step` times the one before. */
static struct bioq_formatted scaled(double value, double step, const char *const *units)
{
	struct bioq_formatted formatted;

	while (value >= 999.5 && units[1]) {
		value /= step;
		units++;
	}
	snprintf(formatted.text, sizeof(formatted.text), value >= 999.5 ? "%.0f%s" : "%.3g%s",
		 value, *units);
	return formatted;
}

struct bioq_formatted bioq_format_duration(uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s", nullptr };

	return ns ? scaled((double)ns, 1000, units) : (struct bioq_formatted){ "0" };
}

struct bioq_formatted bioq_format_bytes(uint64_t bytes)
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

struct bioq_formatted bioq_format_count(double count)
{
	static const char *const units[] = { "", "k", "M", "G", "T", nullptr };

	if (count >= 9999.5)
		return scaled(count, 1000, units);
	return scaled((double)(uint64_t)(count * 100 + 0.5) / 100, 1,
		      (const char *const[]){ "", nullptr });
}
