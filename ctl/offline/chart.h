/* chart.h - a drive's charts, as inline SVG with a legend.  They contain no text from the trace. */
#pragma once

#include <stdio.h>

#include "ctl/offline/summary.h"

void chart_heat(FILE *out, const struct drive_summary *summary);
void chart_offsets(FILE *out, const struct drive_summary *summary, const struct trace *trace);
void chart_percentiles(FILE *out, const struct drive_summary *summary);

const char *chart_class_name(enum summary_class class);
