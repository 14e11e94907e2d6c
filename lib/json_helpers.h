/* json_helpers.h - short ways to fill and read json-c objects.
 *
 * A member that is missing reads as empty, zero or false, and so does any member of nullptr.
 */
#pragma once

#include <json.h>
#include <stdio.h>
#include <string.h>

#include "lib/base.h"
#include "lib/escape.h"

/* Each put and append takes ownership of `value` and returns it, or nullptr if out of memory. */
static inline struct json_object *put_member(struct json_object *object, const char *key,
					     struct json_object *value)
{
	if (object && json_object_object_add(object, key, value) == 0)
		return value;
	json_object_put(value);
	return nullptr;
}

static inline struct json_object *append_item(struct json_object *array, struct json_object *value)
{
	if (array && json_object_array_add(array, value) == 0)
		return value;
	json_object_put(value);
	return nullptr;
}

static inline struct json_object *put_object(struct json_object *object, const char *key)
{
	return put_member(object, key, json_object_new_object());
}

static inline struct json_object *put_array(struct json_object *object, const char *key)
{
	return put_member(object, key, json_object_new_array());
}

static inline struct json_object *append_object(struct json_object *array)
{
	return append_item(array, json_object_new_object());
}

/* Escapes the text, since JSON cannot carry bytes that are not UTF-8 and a path may have them. */
static inline void put_text(struct json_object *object, const char *key, const char *text)
{
	put_member(object, key, json_object_new_string(bioq_printable(text).text));
}

static inline void put_count(struct json_object *object, const char *key, uint64_t count)
{
	put_member(object, key, json_object_new_uint64(count));
}

static inline void put_flag(struct json_object *object, const char *key, bool flag)
{
	put_member(object, key, json_object_new_boolean(flag));
}

/* To three decimals. */
static inline void put_real(struct json_object *object, const char *key, double real)
{
	char text[32];

	snprintf(text, sizeof(text), "%.3f", real);
	put_member(object, key, json_object_new_double_s(real, text));
}

/* The key of a time ends in "_us". */
static inline void put_time(struct json_object *object, const char *key, uint64_t ns)
{
	put_real(object, key, (double)ns / NS_PER_US);
}

static inline struct json_object *get_member(const struct json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

static inline const char *get_text(const struct json_object *object, const char *key)
{
	const char *text = json_object_get_string(get_member(object, key));

	return text ? text : "";
}

static inline uint64_t get_count(const struct json_object *object, const char *key)
{
	return json_object_get_uint64(get_member(object, key));
}

static inline bool get_flag(const struct json_object *object, const char *key)
{
	return json_object_get_boolean(get_member(object, key));
}

static inline double get_real(const struct json_object *object, const char *key)
{
	return json_object_get_double(get_member(object, key));
}

static inline uint64_t get_time_ns(const struct json_object *object, const char *key)
{
	return (uint64_t)(get_real(object, key) * NS_PER_US + 0.5);
}

static inline size_t array_length(const struct json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

/* nullptr past the end. */
static inline struct json_object *array_item(const struct json_object *array, size_t index)
{
	return index < array_length(array) ? json_object_array_get_idx(array, index) : nullptr;
}

/* Declares `item`, and stops at a null.  Leave the loop with return, not break. */
#define ARRAY_FOREACH(item, array)                                                                 \
	for (size_t item##_at = 0; array_item(array, item##_at); item##_at++)                      \
		for (struct json_object * (item) = array_item(array, item##_at); (item);           \
		     (item) = nullptr)

/* The first object of the array whose member `key` is `text`, or nullptr. */
static inline struct json_object *array_find(const struct json_object *array, const char *key,
					     const char *text)
{
	ARRAY_FOREACH(item, array)
		if (strcmp(get_text(item, key), text) == 0)
			return item;
	return nullptr;
}
