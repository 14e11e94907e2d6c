#include "lib/sched/request.h"

const char *bioq_op_name(enum bioq_op op)
{
	static const char *const names[BIOQ_OP_COUNT] = {
		[BIOQ_OP_READ] = "read", [BIOQ_OP_WRITE] = "write", [BIOQ_OP_FLUSH] = "flush",
		[BIOQ_OP_TRIM] = "trim", [BIOQ_OP_ZERO] = "zero",   [BIOQ_OP_EXTENTS] = "extents",
	};

	return names[op];
}

const char *bioq_cause_name(enum bioq_cause cause)
{
	static const char *const names[BIOQ_CAUSE_COUNT] = {
		[BIOQ_CAUSE_OTHER_EXPORT] = "other_export",
		[BIOQ_CAUSE_STREAM] = "stream",
		[BIOQ_CAUSE_BACKLOG] = "backlog",
		[BIOQ_CAUSE_ANTICIPATION] = "anticipation",
		[BIOQ_CAUSE_FLUSH] = "flush",
		[BIOQ_CAUSE_OVERLAP] = "overlap",
		[BIOQ_CAUSE_RATE_LIMIT] = "rate_limit",
		[BIOQ_CAUSE_BUFFER] = "buffer",
	};

	return names[cause];
}
