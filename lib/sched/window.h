/* window.h - finds the least that a stream must have inside the drive to keep it busy.
 *
 * A millisecond of work is enough where a round trip takes microseconds.  Through a hypervisor, a
 * USB bridge or a network it is not, and no single completion shows which is the case.  So now and
 * then the window is doubled or halved for a moment, and the change stays if the rate says so.
 */
#pragma once

#include "lib/base.h"

/* Zeroed, it starts from the narrowest. */
struct bioq_window {
	int doublings;
	bool on_trial;
	bool trial_narrows;
	unsigned rests; /* samples before the next trial */
	double usual_bytes_per_ns;
	uint64_t sample_bytes, sample_ns;
};

/* A stream that nothing interrupted moved so much, in so long. */
void bioq_window_saw(struct bioq_window *window, uint64_t bytes, uint64_t ns);

static inline int bioq_window_doublings(const struct bioq_window *window)
{
	return window->doublings + (!window->on_trial ? 0 : window->trial_narrows ? -1 : 1);
}
