/* Whether TARGET's quantisation has a loader read a grafted weight as it is stored. */
#include "arch/config_set.h"
#include "arch/keys.h"
#include "arch/names.h"
#include "base/report.h"
#include "parts/graft.h"
#include "parts/layer_values.h"
#include "quant/config.h"
#include "quant/module_lists.h"

/* Where the makers list the modules that they have left dense. */
static const struct dense_list {
    const char *file, *object, *key;
} dense_lists[] = {
    {CONFIG_FILE, SETTINGS_KEY, "ignore"},
    {CONFIG_FILE, SETTINGS_KEY, "modules_to_not_convert"},
    {CONFIG_FILE, SETTINGS_KEY, "ignored_layers"},
    {CONFIG_FILE, SETTINGS_KEY, "llm_int8_skip_modules"},
    {"hf_quant_config.json", "quantization", "exclude_modules"},
};

/* One component of TARGET. */
struct judging {
    const struct parts_step *step;
    const char *prefix;
    struct model_config config;
    struct settings settings; /* of its quantisation */
    struct module_lists lists;
    string_list dense; /* the modules that it must list */
    struct arena *arena;
};

static void judging_free(struct judging *judging)
{
    model_config_free(&judging->config);
    settings_free(&judging->settings);
    module_lists_free(&judging->lists);
    free(judging->dense.items);
}

static bool read_quantisation(struct settings *settings, const struct model_config *config)
{
    const struct config_entry *entry = model_config_find(config, "", SETTINGS_KEY);
    entry = entry ? entry : model_config_find(config, TEXT_KEY, SETTINGS_KEY);
    entry = entry ? entry : model_config_find(config, "", "quantization");
    return !entry || *entry->value.at != '{' || settings_read(settings, entry->value);
}

static bool read_target(struct judging *judging)
{
    char path[PATH_MAX];
    if (!model_config_of_target(&judging->config, judging->step->files, judging->prefix) ||
        !read_quantisation(&judging->settings, &judging->config))
        return false;
    for (size_t i = 0; judging->config.file && quant_config_file(i); i++) {
        AUTO_BUF struct buf text = {0};
        if (!path_format(path, "%s%s", judging->prefix, quant_config_file(i)) ||
            !files_read(judging->step->files, path, &text) ||
            !module_lists_add(&judging->lists, &text,
                              quant_config_is_side_file(quant_config_file(i))))
            return false;
    }
    return true;
}

/* `*key` is a setting of the codes in which the two differ, or NULL. */
static bool compare_quantisations(const struct judging *judging, const struct other_model *other,
                                  const char *name, const char **key)
{
    const struct source *source = other->plan.source;
    AUTO_MODEL_CONFIG struct model_config config = {0};
    AUTO_SETTINGS struct settings its = {0};
    const char *prefix = arena_copy(judging->arena, name, component_prefix_length(source, name));
    if (!prefix || !model_config_of_other(&config, source, prefix) ||
        !read_quantisation(&its, &config))
        return false;
    *key = its.entries.count && !judging->settings.entries.count ? SETTINGS_KEY : NULL;
    VEC_EACH (own, &judging->settings.entries) {
        struct json_span value = settings_get(&its, own->key);
        if (value.at && (key_lays_out_codes(own->key) || str_eq(own->key, "config_groups")) &&
            !values_agree(own->value, value))
            *key = own->key;
    }
    return true;
}

static const char *module_of(const struct judging *judging, const char *name)
{
    const char *own = name + strlen(judging->prefix), *dot = strrchr(own, '.');
    return arena_copy(judging->arena, own, dot ? (size_t)(dot - own) : strlen(own));
}

static bool warn(struct judging *judging, struct grafted *tensor, const char *message)
{
    return message && notes_add(&tensor->notes, WARNING_SCALES, message, judging->arena);
}

static bool judge_quantised(struct judging *judging, const struct other_model *other,
                            struct grafted *tensor, const char *key)
{
    const char *module = module_of(judging, tensor->name);
    if (!module)
        return false;
    const char *own = metadata_get(&judging->step->plan->metadata, COMFY_METADATA_KEY);
    if (metadata_get(&other->plan.metadata, COMFY_METADATA_KEY) &&
        !has_own_marker(tensor->tensor) &&
        !(own && !tensor->was_dense && plan_find(judging->step->plan, tensor->name)))
        key = COMFY_METADATA_KEY;
    if (!key && module_lists_treat(&judging->lists, module).is_ignored)
        key = "the list of dense modules";
    return !key || warn(judging, tensor,
                        arena_printf(judging->arena,
                                     "it is quantised, and TARGET does not say so as its own model "
                                     "does, in %.80s; graft it with -o dequantize",
                                     key));
}

/* MLX and ComfyUI go by the scales that a module has, and the others by the config. */
static bool needs_listing(struct judging *judging, const struct grafted *tensor,
                          const char **module)
{
    *module = NULL;
    if (!settings_has(&judging->settings, "quant_method") ||
        tensor->tensor->role != QUANTISED_NOT || tensor->was_dense ||
        tensor->tensor->spec->rank != 2 || !ends_with(tensor->name, ".weight") ||
        name_is(tensor->name, IS_TOKEN_TABLE) || strstr(tensor->name, "embed"))
        return true;
    if (!(*module = module_of(judging, tensor->name)))
        return false;
    if (module_lists_treat(&judging->lists, *module).is_ignored)
        *module = NULL;
    return true;
}

static bool extend_list(struct judging *judging, const struct dense_list *place, bool *is_listed)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf json = {0};
    AUTO_SETTINGS struct settings top = {0}, settings = {0};
    AUTO_VEC string_list entries = {0};
    struct edited_files *files = judging->step->files;
    if (!path_format(path, "%s%s", judging->prefix, place->file) ||
        !files_read(files, path, &text) || !settings_read(&top, config_span(&text)) ||
        !settings_read(&settings, settings_object(&top, place->object)))
        return false;
    struct json_span list = settings_get(&settings, place->key);
    if (!list.at || *list.at != '[')
        return true;
    if (!read_entries(&entries, list, judging->arena))
        return false;
    buf_char(&json, '[');
    VEC_EACH (entry, &entries)
        buf_printf(&json, "%s,", *entry);
    VEC_EACH (module, &judging->dense) {
        buf_json_stored(&json, *module);
        buf_char(&json, module + 1 == judging->dense.items + judging->dense.count ? ']' : ',');
    }
    *is_listed = true;
    notice("%s: %s %s the new dense modules", path, place->key,
           files->dry_run ? "would list" : "now lists");
    return buf_ok(&json) && config_set(&text, place->object, place->key, json.data) &&
           (files_write(files, path, &text) || FAIL_IN("%s cannot follow", path));
}

static bool judge_dense(struct judging *judging, struct grafted *tensors, size_t count)
{
    AUTO_VEC VEC(struct grafted *) unlisted = {0};
    bool is_listed = false;
    for (struct grafted *tensor = tensors; tensor < tensors + count; tensor++) {
        const char *module = NULL;
        if (starts_with(tensor->name, judging->prefix) && !needs_listing(judging, tensor, &module))
            return false;
        if (module && !(VEC_PUSH(&judging->dense, module) && VEC_PUSH(&unlisted, tensor)))
            return false;
    }
    for (size_t i = 0; unlisted.count && i < COUNT_OF(dense_lists); i++)
        if (!extend_list(judging, &dense_lists[i], &is_listed))
            return false;
    for (size_t i = 0; !is_listed && i < unlisted.count; i++)
        if (!warn(
                judging, unlisted.items[i],
                "it is dense, and " SETTINGS_KEY " has no list of such modules, so a loader may "
                "expect it quantised; undo the graft, give the config that list, and graft again"))
            return false;
    return true;
}

static bool judge_component(struct judging *judging, const struct other_model *other,
                            struct grafted *tensors, size_t count)
{
    const char *key = NULL;
    bool is_read = false, is_compared = false;
    for (struct grafted *tensor = tensors; tensor < tensors + count; tensor++) {
        if (!starts_with(tensor->name, judging->prefix))
            continue;
        if (!is_read && !read_target(judging))
            return false;
        is_read = true;
        if (tensor->tensor->role != QUANTISED_WEIGHT)
            continue;
        if (!is_compared && judging->config.file &&
            !compare_quantisations(judging, other, tensor->tensor->name, &key))
            return false;
        is_compared = true;
        if (!judge_quantised(judging, other, tensor, key))
            return false;
    }
    return judge_dense(judging, tensors, count);
}

bool graft_settings_follow(const struct parts_step *step, const struct other_model *other,
                           struct grafted *tensors, size_t count, struct arena *arena)
{
    const struct source *source = step->plan->source;
    if (source_is_gguf(source))
        return true;
    for (size_t i = 0; count && i < component_count(source); i++) {
        CLEANUP(judging_free)
        struct judging judging = {step, component_at(source, i).prefix, .arena = arena};
        if (!judge_component(&judging, other, tensors, count))
            return false;
    }
    return true;
}
