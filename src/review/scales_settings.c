/* Loaders quantise a module or not by its name, so a new name must be listed as the old was. */
#include "draft/roles.h"
#include "format/component.h"
#include "quant/config.h"
#include "quant/module_lists.h"
#include "review/companion_text.h"
#include "review/scales.h"

/* One component's, before the edits or after them. */
struct lists {
    struct module_lists modules;
    bool are_read;
};

struct renaming {
    struct scaling *scaling;
    struct lists (*lists)[MOMENTS]; /* for each component */
};

static bool has_new_name(const struct scaling *scaling, const struct named_spec *after)
{
    const struct member *member = member_of(scaling, after);
    const struct named_spec *origin = member->origin;
    if (!origin || member->lineage.is_recoded || member->is_old_tie ||
        str_eq(origin->name, after->name) || origin->weight)
        return false;
    if (origin->scales)
        return after->scales;
    /* A dense copy is a module of the model only if it is one more of a stack. */
    return after->spec->rank == 2 && ends_with(after->name, ".weight") &&
           (member->tensor->was == tensor_of(scaling, origin) ||
            digest_without_numbers(after->name) == digest_without_numbers(origin->name));
}

static bool read_lists(struct module_lists *lists, struct review *review, const char *prefix,
                       enum moment moment)
{
    const struct plan *plan = &review->plan;
    char path[PATH_MAX];
    for (size_t i = 0; review->saves_files && quant_config_file(i); i++) {
        AUTO_BUF struct buf text = {0};
        const char *name = quant_config_file(i);
        if (!path_format(path, "%s%s", prefix, name) ||
            !companion_text(review, path, moment, &text) ||
            !module_lists_add(lists, &text, quant_config_is_side_file(name)))
            return false;
    }
    AUTO_BUF struct buf comfy = {0};
    if (!path_format(path, "%s" COMFY_METADATA_KEY, prefix))
        return false;
    const char *value =
        metadata_get(moment == AFTER ? &plan->metadata : &plan->source->model.metadata, path);
    if (value && starts_with(value, prefix))
        buf_str(&comfy, value + strlen(prefix));
    return module_lists_add(lists, &comfy, true);
}

static bool find_treatment(struct renaming *renaming, const char *name, enum moment moment,
                           struct treatment *treatment)
{
    struct review *review = renaming->scaling->review;
    uint32_t component = component_of(review->plan.source, name);
    AUTO_BUF struct buf module = {0};
    *treatment = (struct treatment){0};
    if (component == NOT_FOUND)
        return true;
    struct lists *lists = &renaming->lists[component][moment];
    const char *prefix = component_at(review->plan.source, component).prefix;
    name += strlen(prefix);
    const char *dot = strrchr(name, '.');
    buf_add(&module, name, dot && strstr(dot, "weight") ? (size_t)(dot - name) : strlen(name));
    if (!buf_ok(&module) ||
        (!lists->are_read && !read_lists(&lists->modules, review, prefix, moment)))
        return false;
    lists->are_read = true;
    *treatment = module_lists_treat(&lists->modules, module.data);
    return true;
}

static const char *describe_harm(struct treatment before, struct treatment after, bool is_quantised)
{
    bool has_other_settings = !after.is_ignored && before.settings != after.settings;
    if (is_quantised && after.is_ignored && !before.is_ignored)
        return "list it among the modules that are dense";
    if (is_quantised && has_other_settings)
        return "no longer give it its own format";
    if (!is_quantised && before.is_ignored && !after.is_ignored && !after.is_in_doubt)
        return "no longer list it among the modules that are dense";
    if (!is_quantised && has_other_settings && after.settings)
        return "list it among the modules that are quantised";
    if ((before.is_in_doubt || after.is_in_doubt) && !after.is_ignored)
        return "have a pattern that stfs cannot follow, and that may treat it otherwise";
    return NULL;
}

static bool check_module(struct renaming *renaming, const struct named_spec *weight)
{
    const struct member *member = member_of(renaming->scaling, weight);
    struct treatment before, after;
    if (!find_treatment(renaming, member->origin->name, BEFORE, &before) ||
        !find_treatment(renaming, weight->name, AFTER, &after))
        return false;
    const char *harm = describe_harm(before, after, weight->scales);
    return !harm ||
           plan_warn(&renaming->scaling->review->plan, WARNING_SCALES, member->tensor->path,
                     "it was \"%.300s\", and under its new name the quantisation's settings %s; "
                     "rename the module in the config or the metadata too",
                     member->origin->name, harm);
}

/* To strip the metadata is a usual edit, but ComfyUI finds the scales through this entry. */
static bool check_comfy_entry(const struct scaling *scaling)
{
    struct plan *plan = &scaling->review->plan;
    if (!metadata_get(&plan->source->model.metadata, COMFY_METADATA_KEY) ||
        metadata_get(&plan->metadata, COMFY_METADATA_KEY))
        return true;
    for (const struct named_spec *at = scaling->after; at < scaling->after + scaling->count; at++)
        if (at->scales && !has_own_marker(at))
            return plan_warn(plan, WARNING_SCALES, METADATA_FILE,
                             "without \"" COMFY_METADATA_KEY "\" ComfyUI no longer applies the "
                             "scales of weights such as \"%.300s\"; keep that entry",
                             at->name);
    return true;
}

bool scales_check_settings(struct scaling *scaling)
{
    size_t components = component_count(scaling->review->plan.source);
    AUTO_FREE struct lists(*lists)[MOMENTS] = mem_zeroed(components, sizeof *lists);
    struct renaming renaming = {scaling, lists};
    bool ok = lists && check_comfy_entry(scaling);
    for (size_t i = 0; ok && i < scaling->count; i++)
        ok = !has_new_name(scaling, &scaling->after[i]) ||
             check_module(&renaming, &scaling->after[i]);
    for (size_t i = 0; lists && i < components; i++) {
        module_lists_free(&lists[i][BEFORE].modules);
        module_lists_free(&lists[i][AFTER].modules);
    }
    return ok;
}
