/* units.h - sizes and times as people type them: "500 GiB", "4k", "0.1s", "80ms". */
#pragma once

#include "lib/error.h"

/* K, M, G and T are powers of 1024.  The error names the value and the forms that would work. */
[[nodiscard]] int bioq_parse_bytes(const char *text, uint64_t *bytes, struct bioq_error *error);
[[nodiscard]] int bioq_parse_rate(const char *text, uint64_t *bytes_per_s,
				  struct bioq_error *error);
[[nodiscard]] int bioq_parse_duration(const char *text, uint64_t *ns, struct bioq_error *error);
[[nodiscard]] int bioq_parse_count(const char *text, uint64_t *count, struct bioq_error *error);
[[nodiscard]] int bioq_parse_percent(const char *text, uint64_t *percent, struct bioq_error *error);

/* Returned by value, so `bioq_exact_bytes(n).text` may be an argument of printf(). */
struct bioq_quantity {
	char text[32];
};

/* Nothing is rounded: the parser of the same kind reads back the same value. */
struct bioq_quantity bioq_exact_bytes(uint64_t bytes);
struct bioq_quantity bioq_exact_rate(uint64_t bytes_per_s);
struct bioq_quantity bioq_exact_duration(uint64_t ns);
struct bioq_quantity bioq_exact_count(uint64_t count);
struct bioq_quantity bioq_exact_percent(uint64_t percent);
