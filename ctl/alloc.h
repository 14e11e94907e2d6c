/* alloc.h - bioqctl has nothing to clean up, so it exits when memory runs out. */
#pragma once

#include <err.h>
#include <stdlib.h>

static inline void *check_alloc(void *memory)
{
	if (!memory)
		errx(1, "out of memory");
	return memory;
}

[[nodiscard]] static inline void *xcalloc(size_t count, size_t size)
{
	return check_alloc(calloc(count, size));
}
