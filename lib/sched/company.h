/* company.h - answers "has anyone but me been here lately?" by remembering the last two visitors.
 */
#pragma once

#include "lib/base.h"

/* Long enough to span the pauses of a person at a keyboard, or of a video player. */
#define BIOQ_LATELY_NS (5 * NS_PER_S)

/* Zeroed, it has seen nobody.  Visitors are numbers other than 0. */
struct bioq_company {
	struct bioq_visit {
		uint64_t who;
		uint64_t when_ns;
		uint64_t count; /* in a row */
		bool detail;	/* the caller's */
	} last, last_other;
};

static inline void bioq_company_note(struct bioq_company *company, uint64_t who, uint64_t now_ns)
{
	if (company->last.who != who) {
		company->last_other = company->last;
		company->last = (struct bioq_visit){ .who = who };
	}
	company->last.when_ns = now_ns;
	company->last.count++;
}

/* The last `count` visits turn out to have been made by `who`. */
static inline void bioq_company_rename(struct bioq_company *company, uint64_t count, uint64_t who)
{
	if (company->last.count == count && company->last_other.who != who)
		company->last.who = who;
}

static inline const struct bioq_visit *bioq_company_other(const struct bioq_company *company,
							  uint64_t me)
{
	return company->last.who != me ? &company->last : &company->last_other;
}

/* How long ago another was here, or BIOQ_NEVER. */
static inline uint64_t bioq_company_alone_ns(const struct bioq_company *company, uint64_t me,
					     uint64_t now_ns)
{
	const struct bioq_visit *other = bioq_company_other(company, me);

	return other->who ? now_ns - other->when_ns : BIOQ_NEVER;
}

static inline bool bioq_company_has_other(const struct bioq_company *company, uint64_t me,
					  uint64_t now_ns)
{
	return bioq_company_alone_ns(company, me, now_ns) < BIOQ_LATELY_NS;
}
