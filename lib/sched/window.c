#include "lib/sched/window.h"

#define SAMPLE_BYTES (24 * MIB) /* many times what a drive reads ahead */

/* A doubling delays every read that interrupts, so it has to earn this much. */
#define GAIN_TO_WIDEN 1.08
#define GAIN_TO_STAY_WIDE 1.04

enum {
	DOUBLINGS_MAX = 5,
	RESTS_AFTER_FAILURE = 6,
};

static void end_trial(struct bioq_window *window, double bytes_per_ns)
{
	double gain = bytes_per_ns / window->usual_bytes_per_ns;

	if (window->trial_narrows ? gain > 1 / GAIN_TO_STAY_WIDE : gain > GAIN_TO_WIDEN) {
		window->doublings = bioq_window_doublings(window);
		window->usual_bytes_per_ns = bytes_per_ns;
	} else {
		window->trial_narrows = !window->trial_narrows;
		window->rests = RESTS_AFTER_FAILURE;
	}
	if (window->doublings == 0 || window->doublings == DOUBLINGS_MAX)
		window->trial_narrows = window->doublings != 0;
	window->on_trial = false;
}

void bioq_window_saw(struct bioq_window *window, uint64_t bytes, uint64_t ns)
{
	window->sample_bytes += bytes;
	window->sample_ns += ns;
	if (window->sample_bytes < SAMPLE_BYTES)
		return;
	double bytes_per_ns = (double)window->sample_bytes / (double)(window->sample_ns + 1);

	window->sample_bytes = window->sample_ns = 0;
	if (window->on_trial) {
		end_trial(window, bytes_per_ns);
		return;
	}
	window->usual_bytes_per_ns = window->usual_bytes_per_ns > 0
					     ? (window->usual_bytes_per_ns + bytes_per_ns) / 2
					     : bytes_per_ns;
	window->on_trial = window->rests == 0;
	window->rests -= window->rests > 0;
}
