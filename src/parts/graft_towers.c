/* A tower that is put back needs its settings and its processor, which saving drops with it. */
#include "arch/config_set.h"
#include "arch/keys.h"
#include "arch/names.h"
#include "base/report.h"
#include "base/text.h"
#include "merge/vocabulary.h"
#include "parts/graft.h"
#include "quant/config.h"

/* They speak of the model as a whole, and so have no place in its text_config. */
#define KEYS_OF_WHOLE CLASSES_KEY " transformers_version"

static const char *const processor_files[] = {
    "preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json"};

struct restoring {
    const struct parts_step *step;
    const struct other_model *other;
    const struct map *taken;
    bool is_new[TOWER_AUDIO + 1];
    struct model_config own, its;
};

static void restoring_free(struct restoring *restoring)
{
    model_config_free(&restoring->own);
    model_config_free(&restoring->its);
}

/* A part of a tower would leave a loader to make up the rest. */
static bool find_new_towers(struct restoring *restoring)
{
    const struct plan *plan = restoring->step->plan;
    VEC_EACH (tensor, &restoring->other->plan.tensors) {
        enum tower tower = scope_of(tensor->name).tower;
        if (map_get(restoring->taken, tensor->name) != NOT_FOUND)
            restoring->is_new[tower] = tower > TOWER_TEXT;
        else if ((tower > TOWER_TEXT || name_is(tensor->name, IS_PROJECTOR)) &&
                 !plan_find(plan, tensor->name))
            return false;
    }
    return restoring->is_new[TOWER_VISION] || restoring->is_new[TOWER_AUDIO];
}

static bool shares_embedding(const struct restoring *restoring)
{
    VEC_EACH (tensor, &restoring->step->plan->tensors)
        if (name_is(tensor->name, IS_EMBEDDING))
            return plan_find(&restoring->other->plan, tensor->name);
    return false;
}

static bool copy_setting(struct buf *text, const struct config_entry *entry, struct arena *arena)
{
    const char *json = arena_copy(arena, entry->value.at, entry->value.length);
    return json && config_set(text, "", entry->key, json);
}

/* A classifier stays one. */
static bool only_generates_text(const struct model_config *config)
{
    const struct config_entry *classes = model_config_find(config, "", CLASSES_KEY);
    return !classes ||
           memmem(classes->value.at, classes->value.length, "ForCausalLM", strlen("ForCausalLM"));
}

static bool add_settings(struct restoring *restoring, struct buf *text)
{
    struct model_config *own = &restoring->own;
    const struct config_entry *classes = model_config_find(&restoring->its, "", CLASSES_KEY);
    bool has_tower = false;
    buf_add(text, own->text.data, own->text.length);
    VEC_EACH (entry, &restoring->its.entries) {
        if (*entry->object || !restoring->is_new[scope_of(entry->key).tower] ||
            model_config_find(own, "", entry->key))
            continue;
        has_tower |= *entry->value.at == '{';
        if (!buf_ok(text) || !copy_setting(text, entry, &own->arena))
            return false;
    }
    return !has_tower || !classes || !only_generates_text(own) ||
           copy_setting(text, classes, &own->arena);
}

/* The other's config, with TARGET's as its text_config. Where both have a setting, TARGET's wins.
 */
static bool nest_settings(struct restoring *restoring, struct buf *text)
{
    struct model_config *own = &restoring->own, *its = &restoring->its;
    AUTO_BUF struct buf inner = {0};
    buf_add(text, its->text.data, its->text.length);
    buf_add(&inner, own->text.data, own->text.length);
    if (!buf_ok(text) || !buf_ok(&inner) || !config_set(text, "", SETTINGS_KEY, NULL))
        return false;
    VEC_EACH (entry, &own->entries) {
        if (*entry->object || str_eq(entry->key, TYPE_KEY))
            continue;
        bool is_shared = model_config_find(its, "", entry->key) || str_eq(entry->key, TIE_KEY);
        if (has_word(KEYS_OF_WHOLE, entry->key)
                ? !config_set(&inner, "", entry->key, NULL)
                : is_shared && !copy_setting(text, entry, &own->arena))
            return false;
    }
    return config_set(text, "", TEXT_KEY, inner.data + bom_length(inner.data, inner.length));
}

static bool store(const struct restoring *restoring, const char *file, const struct buf *text)
{
    struct edited_files *files = restoring->step->files;
    notice("%s %s the tower's settings from %s", file, files->dry_run ? "would take" : "takes",
           restoring->other->path);
    return files_write(files, file, text) || FAIL_IN("%s cannot follow", file);
}

static bool add_processor(const struct restoring *restoring)
{
    char folder[PATH_MAX];
    struct edited_files *files = restoring->step->files;
    path_folder(folder, restoring->other->plan.source->path);
    for (size_t i = 0; i < COUNT_OF(processor_files); i++) {
        AUTO_BUF struct buf own = {0};
        AUTO_BUF struct buf its = {0};
        if (!files_read(files, processor_files[i], &own) ||
            !place_read((struct reading_place){files, folder, ""}, processor_files[i], &its) ||
            (!own.data && its.data && !store(restoring, processor_files[i], &its)))
            return false;
    }
    return true;
}

/* Where it leaves the config as it is, the review holds the commit. */
bool graft_towers_follow(const struct parts_step *step, const struct other_model *other,
                         const struct map *taken)
{
    CLEANUP(restoring_free) struct restoring restoring = {step, other, taken};
    struct model_config *own = &restoring.own, *its = &restoring.its;
    AUTO_BUF struct buf text = {0};
    if (!find_new_towers(&restoring) || !shares_embedding(&restoring))
        return true;
    if (!model_config_of_target(own, step->files, "") ||
        !model_config_of_other(its, other->plan.source, ""))
        return false;
    const char *type = model_config_type(own, "");
    bool is_whole = str_eq(type, model_config_type(its, ""));
    /* A quantisation's lists name the modules as they are in the language model alone. */
    bool can_nest = model_config_find(its, "", TEXT_KEY) &&
                    str_eq(type, model_config_type(its, TEXT_KEY)) && only_generates_text(own) &&
                    !model_config_find(own, "", SETTINGS_KEY);
    if (!*type || !(is_whole || can_nest))
        return true;
    if (!(is_whole ? add_settings : nest_settings)(&restoring, &text) || !buf_ok(&text))
        return false;
    return (str_eq(text.data, own->text.data) || store(&restoring, own->file, &text)) &&
           add_processor(&restoring);
}
