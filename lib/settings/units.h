/* units.h - sizes and times as people type them: "500 GiB", "4k", "0.1s", "80ms". */
#pragma once

#include "lib/error.h"

/* K, M, G and T are powers of 1024.  The error names the value and the forms that would work. */
int bioq_parse_bytes(const char *text, uint64_t *bytes, struct bioq_error *error);
int bioq_parse_duration(const char *text, uint64_t *ns, struct bioq_error *error);
int bioq_parse_count(const char *text, uint64_t *count, struct bioq_error *error);
