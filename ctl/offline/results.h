/* results.h - prints a finished replay: the recording and each policy, side by side. */
#pragma once

#include "ctl/commands.h"
#include "ctl/offline/replay.h"

void results_print_table(const struct replay *replay, const struct ctl_options *options);
void results_print_json(const struct replay *replay);
