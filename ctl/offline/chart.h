/* chart.h - a drive's pictures, as inline SVG with a legend.  They hold none of the user's text. */
#pragma once

#include <stdio.h>

#include "ctl/offline/survey.h"

void chart_heat(FILE *out, const struct drive_survey *survey);
void chart_offsets(FILE *out, const struct drive_survey *survey, const struct trace *trace);
void chart_percentiles(FILE *out, const struct drive_survey *survey);

const char *chart_class_name(enum survey_class class);
