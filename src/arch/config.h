/* Reads and edits config.json and its like, which are JSON as Python has it. */
#pragma once

#include "base/json.h"
#include "base/map.h"

#define CONFIG_FILE "config.json"
#define GENERATION_CONFIG_FILE "generation_config.json"
/* Mistral's own config. */
#define PARAMS_FILE "params.json"
#define CONFIG_LIMIT (256 * MIB)

/* Whether loaders read a file of this name as JSON. */
bool is_config_name(const char *name);
/* Leaves `text` without data if there is no such file. */
MUST_CHECK bool config_slurp(const char *path, struct buf *text);

static inline struct json_span config_span(const struct buf *text)
{
    return (struct json_span){text->data, text->length};
}

/* Every such text is read through this. It takes NaN, Infinity and a byte order mark. */
struct json config_open(struct json_span text);
/* Fails with EINVAL, naming the place, for a text that a loader would refuse. */
MUST_CHECK bool config_check(const struct buf *text);

struct setting_entry {
    const char *key;
    struct json_span value;
};

/* One level of an object. All zeros is an empty one. The text must outlive it. */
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
/* A string, or the first of a list of them. NULL for any other value. */
const char *settings_string(const struct settings *settings, const char *key, struct arena *arena);
/* Whether the value is that string, in upper or lower case. */
bool settings_is(const struct settings *settings, const char *key, const char *text);
/* Whether the value is that literal, such as false or -1. */
bool settings_is_literal(const struct settings *settings, const char *key, const char *literal);
/* Whether the value is there, and neither false nor empty. */
bool settings_has(const struct settings *settings, const char *key);
/* Its `at` is NULL unless the value is an object that is not empty. */
struct json_span settings_object(const struct settings *settings, const char *key);
/* Whether a value is neither null, nor false, nor an empty string, list or object. */
bool config_value_is_on(struct json_span value);

enum setting_fate {
    SETTING_STAYS,
    SETTING_CHANGES,
    SETTING_GOES,
    SETTING_IS_ENTERED, /* if it is an object, whose members are then edited too */
};

struct config_editor {
    /* Appends the new JSON to `value` for a setting that changes. */
    enum setting_fate (*decide)(const void *context, struct setting_entry setting, bool is_top,
                                struct buf *value);
    const void *context;
    const char *addition; /* a member for each object that has settings, but none that changes */
};

/* Appends `old` with those edits, and every other byte as it was. Fails with EINVAL. */
MUST_CHECK bool config_edit(struct buf *new, const struct buf *old, struct config_editor editor);
