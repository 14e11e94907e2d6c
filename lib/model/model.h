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
	uint64_t actuators;	    /* each has its own head, for an equal part of the offsets */
	uint64_t max_transfer_bytes; /* a bridge pays the overhead for each such piece; 0: no bridge
				      */

	uint64_t cache_extents;	     /* the most separate writes in the cache */
	uint64_t writeback_delay_ns; /* of quiet, before a cache with room is written back */
	bool alternates;	     /* a full cache and the waiting commands take turns */
	uint64_t flush_base_ns;	     /* added to a flush that follows any write */
	uint64_t flush_log_ns; /* not 0: a flush only logs the new writes, at this cost each */
	bool native_fua;       /* without it, FUA is a write and then a whole flush */

	uint64_t smr_cache_extents; /* scattered writes that the media cache holds; 0: not SMR */
	uint64_t smr_clean_ns;	    /* to make room there for one more */
	uint64_t trim_ns;	    /* 0: a trim needs no head */
	uint64_t zero_bytes_per_s;  /* 0: zeroes are written like data */

	uint64_t jitter_ns; /* a seek takes up to this much longer than the firmware expects */
	uint64_t stall_ns;  /* the longest stall; 0: none */
	uint64_t stall_interval_ns; /* the mean time between two */
	uint64_t seed;		    /* of jitter and stalls */
};

struct bioq_model_cmd {
	/* Set by the submitter. */
	enum bioq_op op;
	bool fua;
	uint64_t offset;
	uint64_t bytes;

	/* The model's. */
	enum bioq_op step; /* `op`, and then a flush if that must stand in for FUA */
	uint64_t start;	   /* see platter.h */
	uint64_t end;
	uint64_t admitted_ns;
	uint64_t done_ns;
	TAILQ_ENTRY(bioq_model_cmd) link;
};

struct bioq_model;
struct bioq_setting;

struct bioq_model_names {
	char text[256];
};

/* With commas between them. */
struct bioq_model_names bioq_model_profile_names(void);

/* Reads "PROFILE[,KEY=VALUE]...".  docs/backends.md lists the profiles and keys. */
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

/* The time so far that the heads have worked, as a mean over the actuators. */
uint64_t bioq_model_busy_ns(const struct bioq_model *model);

/* The drive does nothing until then, as in a spin-up or an error recovery. */
void bioq_model_freeze(struct bioq_model *model, uint64_t until_ns);
