/* base.h - units and small helpers that every part uses. */
#pragma once

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

constexpr uint64_t KIB = 1024;
constexpr uint64_t MIB = 1024 * KIB;
constexpr uint64_t GIB = 1024 * MIB;
constexpr uint64_t TIB = 1024 * GIB;

constexpr uint64_t NS_PER_US = 1000;
constexpr uint64_t NS_PER_MS = 1000 * NS_PER_US;
constexpr uint64_t NS_PER_S = 1000 * NS_PER_MS;

/* A time later than any other. */
constexpr uint64_t BIOQ_NEVER = UINT64_MAX;

#define ARRAY_SIZE(array) _Countof(array)
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNTED_BY(member) __attribute__((counted_by(member)))

/* Refuses a pointer that is not of the member's type. */
#define container_of(pointer, type, member)                                                        \
	((type *)(void *)((char *)(1 ? (pointer) : &((type *)nullptr)->member) -                   \
			  offsetof(type, member)))

/* Unlike the C library's, these evaluate each argument once.  The copies keep their types, so
 * -Wsign-compare still sees a signed value compared with an unsigned one. */
#undef MIN
#undef MAX
#define MIN(a, b) EXTREME(a, <, b, __COUNTER__)
#define MAX(a, b) EXTREME(a, >, b, __COUNTER__)
#define CLAMP(value, least, most) MIN(MAX(value, least), most)
#define EXTREME(a, op, b, unique) EXTREME_NAMED(a, op, b, unique)
#define EXTREME_NAMED(a, op, b, unique)                                                            \
	({                                                                                         \
		auto const left##unique = 1 ? (a) : (b);                                           \
		auto const right##unique = 0 ? (a) : (b);                                          \
		left##unique op right##unique ? left##unique : right##unique;                      \
	})

/* Defines the functions of a red-black tree, private to the file. */
#define BIOQ_TREE(head, type, field, compare)                                                      \
	RB_GENERATE_INTERNAL(head, type, field, compare, __attribute__((unused)) static)

static inline int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* The difference, or 0 if that would be negative. */
static inline uint64_t saturating_sub(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static inline uint64_t round_down(uint64_t value, uint64_t power_of_two)
{
	return value & ~(power_of_two - 1);
}

static inline uint64_t round_up(uint64_t value, uint64_t power_of_two)
{
	return round_down(value + power_of_two - 1, power_of_two);
}
