/* model.h - the timing of a drive.  It moves no data and reads no clock. */
#pragma once

#include "lib/error.h"
#include "lib/sched/request.h"

struct bioq_model_spec {
	uint64_t size_bytes;
	uint64_t sector_bytes;
	uint64_t rpm; /* 0: solid state, with no seek and `depth` commands served side by side */
	uint64_t seek_min_ns;
	uint64_t seek_max_ns;
	uint64_t outer_bytes_per_s;
	uint64_t inner_bytes_per_s;
	uint64_t bus_bytes_per_s;
	uint64_t overhead_ns;	    /* of every command */
	uint64_t depth;		    /* commands that the firmware chooses among; 1 without NCQ */
	uint64_t age_limit_ns;	    /* a command this old goes next; BIOQ_NEVER: it may starve */
	uint64_t linger_ns;	    /* the head stays this long after a sequential read */
	uint64_t read_ahead_bytes;  /* read on while idle; any command interrupts it */
	uint64_t prefetch_bytes;    /* read on after returning to a stream; nothing interrupts it */
	uint64_t write_cache_bytes; /* 0: off */
	uint64_t flush_ns;	    /* added to a flush that follows scattered writes */
	bool sorts_by_seek;	    /* the firmware chooses by distance alone, blind to rotation */
};

struct bioq_model_cmd {
	/* Set by the submitter. */
	enum bioq_op op;
	bool fua;
	uint64_t offset;
	uint64_t bytes;

	/* The model's. */
	uint64_t start; /* see platter.h */
	uint64_t end;
	uint64_t admitted_ns;
	uint64_t done_ns;
	TAILQ_ENTRY(bioq_model_cmd) link;
};

struct bioq_model;
struct bioq_setting;

/* Reads "PROFILE[,KEY=VALUE]...".  Profiles: nearline, nearline-noncq, desktop, ssd. */
int bioq_model_spec_parse(struct bioq_model_spec *spec, const char *text, struct bioq_error *error);

/* The same, with more keys allowed: `more` ends with a nullptr key, and describes `values`. */
int bioq_model_spec_parse_with(struct bioq_model_spec *spec, const char *text,
			       const struct bioq_setting *more, void *values,
			       struct bioq_error *error);

/* nullptr without memory. */
struct bioq_model *bioq_model_new(const struct bioq_model_spec *spec);
void bioq_model_free(struct bioq_model *model);

/* Holds `cmd` until reap() returns it.  Commands beyond `depth` wait in arrival order.  As
 * on SATA, a flush waits for the commands before it, and holds up those behind. */
void bioq_model_submit(struct bioq_model *model, struct bioq_model_cmd *cmd, uint64_t now_ns);

/* When reap() must next be called, or BIOQ_NEVER. */
uint64_t bioq_model_next_ns(const struct bioq_model *model);

/* Runs the drive up to now_ns, and returns a command finished by then.  Call it until nullptr. */
struct bioq_model_cmd *bioq_model_reap(struct bioq_model *model, uint64_t now_ns);

/* The drive does nothing until then, as in a spin-up or an error recovery. */
void bioq_model_freeze(struct bioq_model *model, uint64_t until_ns);
