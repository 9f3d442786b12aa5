/*
 * Where a model's counts and lists live, as one tree of JSON: the only file of this layer that
 * knows. For a model folder that is its config, and for a GGUF the keys of its architecture.
 */
#pragma once

#include "arch/config.h"
#include "edit/files.h"
#include "plan/plan.h"

struct config_entry {
    const char *object; /* the keys above it, joined by dots; "" at the top */
    const char *key;
    const char *path; /* both together */
    struct json_span value;
};

/* All zeros is that of a model which has none. */
struct model_config {
    const char *file;   /* for messages; NULL if there is none */
    const char *prefix; /* of its component */
    struct buf text, edited;
    VEC(struct config_entry) entries; /* without nulls, labels and the quantisation's */
    struct map by_path;
    const struct plan *gguf; /* set if its keys are the settings, and then there is no text */
    struct metadata edited_keys;
    string_list changed; /* the paths that model_config_set() has had */
    struct arena arena;
};
void model_config_free(struct model_config *config);
#define AUTO_MODEL_CONFIG CLEANUP(model_config_free)

/* `prefix` is that of a component. These refuse a text that is malformed. */
MUST_CHECK bool model_config_of_target(struct model_config *config, struct edited_files *files,
                                       const char *prefix);
MUST_CHECK bool model_config_of_other(struct model_config *config, const struct source *source,
                                      const char *prefix);
/* It lists no key that holds a string, and only keys that are there can be set. */
MUST_CHECK bool model_config_of_gguf(struct model_config *config, const struct plan *plan);

/* NULL if it is absent or null. Edits do not show. */
const struct config_entry *model_config_find(const struct model_config *config, const char *object,
                                             const char *key);
/* False, with no error, unless the entry is there and is a whole number. */
bool entry_is_number(const struct config_entry *entry, uint64_t *number);
/* Whether two values are the same, however they are written. */
bool values_agree(struct json_span a, struct json_span b);
/* The model_type that holds for an object, or "". */
const char *model_config_type(struct model_config *config, const char *object);

MUST_CHECK bool model_config_set(struct model_config *config, const char *object, const char *key,
                                 const char *json);
MUST_CHECK bool model_config_set_number(struct model_config *config, const char *object,
                                        const char *key, uint64_t number);
/* Adds TARGET's edited config to the step. */
MUST_CHECK bool model_config_store(struct model_config *config, struct edited_files *files);

/* Appends the settings that have changed: as a line, or as the member "settings" of an object. */
void buf_changed_settings(struct buf *out, const struct model_config *config, bool as_json);

/* Refuses with the file's name and the entry's path before the reason. */
#define REFUSE_SETTING(config, entry, format, ...) \
    REFUSE("%s: %.200s " format, (config)->file, (entry)->path, __VA_ARGS__)
