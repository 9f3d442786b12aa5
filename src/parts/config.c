#include "parts/config.h"

#include "arch/config_set.h"
#include "arch/keys.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "draft/roles.h"
#include "edit/config_follow.h"
#include "edit/metadata.h"
#include "format/companions/names.h"
#include "format/gguf/settings.h"
#include "quant/config.h"

/* Each edit copies the text, and no model's config comes near these. */
enum { DEPTH_MAX = 5, CHANGES_MAX = 256, ENTRIES_MAX = 100000 };

void model_config_free(struct model_config *config)
{
    buf_free(&config->text);
    buf_free(&config->edited);
    free(config->entries.items);
    free(config->changed.items);
    map_free(&config->by_path);
    metadata_free(&config->edited_keys);
    arena_free(&config->arena);
}

static const char *join_keys(struct model_config *config, const char *object, const char *key)
{
    return arena_printf(&config->arena, "%s%s%s", object, *object ? "." : "", key);
}

static bool holds_settings(const char *key)
{
    return !strchr(key, '.') && !strstr(key, "label") && !quant_config_is_key(key) &&
           !has_word("auto_map task_specific_params per_layer_config " PRUNED_HEADS_KEY, key);
}

static bool add_entries(struct model_config *config, const char *object, struct json_span span,
                        unsigned depth)
{
    AUTO_SETTINGS struct settings settings = {0};
    if (!settings_read(&settings, span))
        return false;
    VEC_EACH (setting, &settings.entries) {
        struct config_entry entry = {object, arena_strdup(&config->arena, setting->key),
                                     join_keys(config, object, setting->key),
                                     settings_get(&settings, setting->key)};
        if (!entry.key || !entry.path)
            return false;
        if (!entry.value.at || map_get(&config->by_path, entry.path) != NOT_FOUND)
            continue;
        if (config->entries.count == ENTRIES_MAX)
            return FAIL(EINVAL, "it has more than %d settings", ENTRIES_MAX);
        if (!map_add(&config->by_path, entry.path, config->entries.count, NULL) ||
            !VEC_PUSH(&config->entries, entry))
            return false;
        bool is_entered = *entry.value.at == '{' && depth < DEPTH_MAX && holds_settings(entry.key);
        if (is_entered && !add_entries(config, entry.path, entry.value, depth + 1))
            return false;
    }
    return true;
}

static bool parse(struct model_config *config, const char *file, const char *prefix)
{
    if (!config->text.data)
        return true;
    config->file = arena_strdup(&config->arena, file);
    config->prefix = arena_strdup(&config->arena, prefix);
    if (!config->file || !config->prefix)
        return false;
    if (add_entries(config, "", config_span(&config->text), 0))
        return true;
    error_prefix("%s", file);
    return FAIL_AS(ERROR_REQUEST);
}

static bool find_file(PATH_OUT(path), const char *model, const char *prefix)
{
    bool is_mistrals = names_consolidated_weights(path_name(model));
    return path_format(path, "%s%s", prefix, is_mistrals ? PARAMS_FILE : CONFIG_FILE);
}

bool model_config_of_target(struct model_config *config, struct edited_files *files,
                            const char *prefix)
{
    char path[PATH_MAX];
    bool is_saved;
    if (!files_are_saved(files, &is_saved))
        return false;
    const struct companions *companions = &files->companions;
    bool is_its_own =
        config_is_its_own(companions) || names_consolidated_weights(path_name(companions->model));
    if (!is_saved || !is_its_own)
        return true;
    return find_file(path, companions->model, prefix) && files_read(files, path, &config->text) &&
           parse(config, path, prefix);
}

bool model_config_of_other(struct model_config *config, const struct source *source,
                           const char *prefix)
{
    char path[PATH_MAX], real[PATH_MAX];
    CLEANUP(companions_free) struct companions companions;
    if (!companions_init(&companions, source->path, source->folder_was_named, source) ||
        !find_file(path, source->path, prefix) || !companion_path(&companions, path, real))
        return false;
    if (!config_is_its_own(&companions) && !names_consolidated_weights(path_name(source->path)))
        return true;
    return companion_read(&companions, path, &config->text) && parse(config, real, prefix);
}

bool model_config_of_gguf(struct model_config *config, const struct plan *plan)
{
    config->file = METADATA_FILE;
    config->gguf = plan;
    VEC_EACH (pair, &plan->metadata.pairs) {
        struct config_entry entry = {gguf_architecture(&plan->metadata),
                                     gguf_setting_name(&plan->metadata, pair->key), pair->key};
        if (!entry.key || pair->type == METADATA_TEXT)
            continue;
        entry.value = (struct json_span){pair->value, strlen(pair->value)};
        if (!map_add(&config->by_path, entry.path, config->entries.count, NULL) ||
            !VEC_PUSH(&config->entries, entry))
            return false;
    }
    return metadata_check_sound(plan);
}

const struct config_entry *model_config_find(const struct model_config *config, const char *object,
                                             const char *key)
{
    char path[PATH_MAX];
    if (!key || !path_format(path, "%s%s%s", object, *object ? "." : "", key))
        return NULL;
    uint32_t position = map_get(&config->by_path, path);
    return position == NOT_FOUND ? NULL : &config->entries.items[position];
}

bool entry_is_number(const struct config_entry *entry, uint64_t *number)
{
    if (!entry)
        return false;
    struct json json = config_open(entry->value);
    return json_u64(&json, number);
}

const char *model_config_type(struct model_config *config, const char *object)
{
    const struct config_entry *type = model_config_find(config, object, TYPE_KEY);
    if (type && *type->value.at == '"') {
        const char *text = json_decode(type->value, &config->arena);
        return text ? text : "";
    }
    /* A language model that names no type has its whole model's, as gemma3_text in gemma3. */
    const char *whole = str_eq(object, TEXT_KEY) ? model_config_type(config, "") : "";
    const char *text = *whole ? arena_printf(&config->arena, "%s_text", whole) : NULL;
    return text ? text : "";
}

/* The new value keeps the key's type. */
static bool set_key(struct model_config *config, const char *key, const char *json)
{
    struct pair pair = *metadata_find(&config->gguf->metadata, key);
    if (str_eq(json, pair.value))
        return true;
    pair.key = key;
    pair.value = arena_strdup(&config->arena, json);
    return pair.value && metadata_put(&config->edited_keys, pair) &&
           VEC_PUSH(&config->changed, key);
}

bool model_config_set(struct model_config *config, const char *object, const char *key,
                      const char *json)
{
    const char *path = join_keys(config, object, key);
    if (config->gguf)
        return path && set_key(config, path, json);
    if (!config->edited.data)
        buf_add(&config->edited, config->text.data, config->text.length);
    if (!path || !buf_ok(&config->edited) || !VEC_PUSH(&config->changed, path))
        return false;
    if (config->changed.count > CHANGES_MAX)
        return REFUSE("%s: more than %d settings would change", config->file, CHANGES_MAX);
    if (config_set(&config->edited, object, key, json))
        return true;
    error_prefix("%s", config->file);
    return FAIL_AS(ERROR_REQUEST);
}

bool model_config_set_number(struct model_config *config, const char *object, const char *key,
                             uint64_t number)
{
    uint64_t old;
    if (entry_is_number(model_config_find(config, object, key), &old) && old == number)
        return true;
    const char *text = arena_printf(&config->arena, "%" PRIu64, number);
    return text && model_config_set(config, object, key, text);
}

bool model_config_store(struct model_config *config, struct edited_files *files)
{
    if (config->gguf)
        return metadata_stage(files, config->gguf, &config->edited_keys);
    return !config->changed.count || files_write(files, config->file, &config->edited) ||
           FAIL_IN("%s cannot follow", config->file);
}

bool values_agree(struct json_span a, struct json_span b)
{
    AUTO_BUF struct buf one = {0};
    AUTO_BUF struct buf other = {0};
    if ((is_digit(*a.at) || *a.at == '-') && (is_digit(*b.at) || *b.at == '-'))
        return strtod(a.at, NULL) == strtod(b.at, NULL);
    buf_json_compact(&one, a, false);
    buf_json_compact(&other, b, false);
    return buf_ok(&one) && buf_ok(&other) && str_eq(one.data, other.data);
}

void buf_changed_settings(struct buf *out, const struct model_config *config, bool as_json)
{
    if (as_json) {
        json_put_texts(out, "settings", &config->changed);
        return;
    }
    VEC_EACH (path, &config->changed) {
        if (path == config->changed.items) {
            buf_str(out, "changed   ");
            buf_printable(out, config->file);
        }
        buf_str(out, path == config->changed.items ? ": " : ", ");
        buf_printable(out, *path);
    }
    buf_str(out, config->changed.count ? "\n" : "");
}
