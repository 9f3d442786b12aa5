/* A JSON object of settings, read one level at a time. */
#pragma once

#include "base/json.h"
#include "base/map.h"

struct setting_entry {
    const char *key;
    struct json_span value;
};

/* All zeros is an empty one. The text that it was read from must outlive it. */
struct settings {
    VEC(struct setting_entry) entries;
    struct map by_key;
    struct arena arena;
};

/* An absent `object` gives no settings. Anything else but an object fails. */
MUST_CHECK bool settings_read(struct settings *settings, struct json_span object);
void settings_free(struct settings *settings);
#define AUTO_SETTINGS CLEANUP(settings_free)

/* Its `at` is NULL if the key is absent or null. */
struct json_span settings_get(const struct settings *settings, const char *key);
/* Whether the value is that string, in upper or lower case. */
bool settings_is(const struct settings *settings, const char *key, const char *text);
/* Whether the value is that literal, such as false or -1. */
bool settings_is_literal(const struct settings *settings, const char *key, const char *literal);
/* Whether the value is there, and neither false nor empty. */
bool settings_has(const struct settings *settings, const char *key);
/* These fail unless it is a number from 1 to 2^32, or a list of at most `limit` such. */
MUST_CHECK bool settings_count(const struct settings *settings, const char *key, uint64_t *count);
MUST_CHECK bool settings_counts(const struct settings *settings, const char *key, uint64_t *counts,
                                size_t limit, size_t *length);
/* Its `at` is NULL unless the value is an object that is not empty. */
struct json_span settings_object(const struct settings *settings, const char *key);
/* Fails, naming the key and its value as a variant that stfs does not know. */
bool settings_refuse(const struct settings *settings, const char *key);
