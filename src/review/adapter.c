/*
 * An adapter's strength lies half in its factors and half in its settings. This holds each layer
 * against what it was, and warns where the two have been parted. What the user wrote is meant.
 */
#include <math.h>

#include "format/component.h"
#include "review/adapter_settings.h"
#include "review/rules.h"

struct lora_layer {
    const char *module;
    struct planned parts[PATCH_PARTS]; /* one that it lacks has no name */
    const char *key;                   /* one of its tensors other than the alpha, or NULL */
    const struct tensor *was;          /* the source's tensor that this is */
    bool is_mlx;
};

/* The adapter before the edits, or after them. */
struct side {
    struct adapter_config config;
    bool has_file;
    VEC(struct lora_layer) layers;
    struct map by_module;
};

enum harm { HARM_PART, HARM_RANK, HARM_SCALE, HARM_SKIPPED, HARMS };

struct comparison {
    struct review *review;
    struct plan *plan;
    struct side before, after;
    struct {
        const char *path, *message; /* of the first */
        size_t count;
    } harms[HARMS];
};

/* How much of a key follows its module's name; 0 for a tensor that belongs to no factors. */
static size_t ending_length(const char *key)
{
    const struct stranger *stranger = key_stranger(key);
    const struct ending *ending = key_ending(key);
    if (stranger)
        return strlen(strstr(key, stranger->mark));
    return ending && !ending->adds_to ? strlen(ending->text) : 0;
}

static bool add_tensor(struct side *side, const struct planned *tensor, struct arena *arena)
{
    const struct ending *ending = key_ending(tensor->name);
    size_t cut = ending_length(tensor->name);
    uint32_t known;
    if (!cut)
        return true;
    const char *module = key_module(tensor->name, cut, arena);
    if (!module || !map_add(&side->by_module, module, side->layers.count, &known))
        return false;
    if (known == NOT_FOUND && !VEC_PUSH(&side->layers, (struct lora_layer){module}))
        return false;
    struct lora_layer *layer =
        &side->layers.items[known == NOT_FOUND ? side->layers.count - 1 : known];
    if (ending) {
        layer->parts[ending->part] = *tensor;
        layer->is_mlx |= ending->layout == FACTORS_MLX;
    }
    if ((!ending || ending->part != PART_ALPHA) && !layer->was) {
        layer->key = tensor->name;
        layer->was = tensor->was;
    }
    return true;
}

static bool list_layers(struct comparison *comparison)
{
    struct plan *plan = comparison->plan;
    VEC_EACH (tensor, &plan->source->model.tensors) {
        struct planned as_it_was = {tensor->name, .spec = &tensor->spec, .size = tensor->size,
                                    .was = tensor, .unedited = tensor};
        if (!add_tensor(&comparison->before, &as_it_was, &plan->arena))
            return false;
    }
    VEC_EACH (tensor, &plan->tensors)
        if (!add_tensor(&comparison->after, tensor, &plan->arena))
            return false;
    return true;
}

/* 0 if the factor is missing or has no rank. */
static double rank_of(const struct lora_layer *layer, enum patch_part part)
{
    const struct spec *spec = layer->parts[part].spec;
    return spec && spec->rank >= 2 ? (double)spec->shape[(part == PART_UP) != layer->is_mlx] : 0;
}

/* NAN if it has none that can be read. */
static bool read_alpha(const struct lora_layer *layer, double *alpha)
{
    *alpha = NAN;
    if (!layer->parts[PART_ALPHA].name)
        return true;
    struct tensor tensor = planned_tensor(&layer->parts[PART_ALPHA]);
    struct tensor_reader reader = tensor_reader(&tensor);
    AUTO_HELD struct expr *held = expr_hold(tensor.expr);
    return adapter_read_alpha(&reader, alpha) || last_error()->code == EINVAL;
}

/* One layer before the edits and after them, with the settings that hold for it. */
struct pairing {
    const struct lora_layer *old, *new;
    const struct lora_settings *old_settings, *new_settings;
};

PRINTF(4)
static bool add_harm(struct comparison *comparison, enum harm harm, const struct lora_layer *layer,
                     const char *format, ...)
{
    if (comparison->harms[harm].count++)
        return true;
    va_list args;
    va_start(args, format);
    comparison->harms[harm].message = arena_vprintf(&comparison->plan->arena, format, args);
    va_end(args);
    comparison->harms[harm].path = plan_find(comparison->plan, layer->key)->path;
    return comparison->harms[harm].message;
}

static const char *lost_part(struct pairing pair)
{
    static const char *const names[] = {
        [PART_DOWN] = "down factor", [PART_UP] = "up factor", [PART_MAGNITUDE] = "magnitudes"};
    bool is_plain_now = pair.old_settings && pair.old_settings->dora && pair.new_settings &&
                        !pair.new_settings->dora;
    for (enum patch_part part = 0; part < COUNT_OF(names); part++)
        if (pair.old->parts[part].name && !pair.new->parts[part].name &&
            !(part == PART_MAGNITUDE && is_plain_now))
            return names[part];
    return NULL;
}

/* The rank that a loader makes room for. */
static double stated_rank(const struct lora_settings *settings, const struct lora_layer *layer)
{
    if (!settings || settings->rank == 0)
        return rank_of(layer, PART_DOWN);
    return settings_look_up(settings, &settings->ranks, layer->module, settings->rank);
}

static bool ranks_agree(const struct lora_settings *settings, const struct lora_layer *layer)
{
    double rank = rank_of(layer, PART_DOWN);
    return rank == rank_of(layer, PART_UP) && rank == stated_rank(settings, layer);
}

static bool was_rewritten(const struct planned *tensor)
{
    return tensor->name && (!tensor->was || (planned_is_modified(tensor) &&
                                             spec_equal(tensor->spec, &tensor->was->spec)));
}

/* Whether the user gave the layer other values, or wrote settings for it that say something new. */
static bool new_scale_is_meant(const struct comparison *comparison, struct pairing pair)
{
    const struct lora_layer *new = pair.new;
    const struct lora_settings *now = pair.new_settings;
    if (was_rewritten(&new->parts[PART_DOWN]) || was_rewritten(&new->parts[PART_UP]) ||
        was_rewritten(&new->parts[PART_ALPHA]))
        return true;
    const struct plan *plan = comparison->plan;
    if (!plan->metadata_changed && !plan_find_file(plan, ADAPTER_CONFIG_FILE))
        return false;
    if (!now || (!now->has_alpha && !now->has_mlx_scale))
        return false;
    const struct lora_settings *earlier =
        adapter_config_find(&comparison->before.config, new->module);
    if (!earlier)
        return true;
    return stated_rank(now, new) != stated_rank(earlier, new) ||
           adapter_scale(now, new->module, 2, NAN) != adapter_scale(earlier, new->module, 2, NAN);
}

static bool compare_scales(struct comparison *comparison, struct pairing pair)
{
    const struct lora_layer *old = pair.old, *new = pair.new;
    double old_alpha, new_alpha, rank = rank_of(new, PART_DOWN);
    if (!read_alpha(old, &old_alpha) || !read_alpha(new, &new_alpha))
        return false;
    if (rank == 0 || rank_of(old, PART_DOWN) == 0)
        return isnan(old_alpha) || !isnan(new_alpha) ||
               add_harm(comparison, HARM_SCALE, new, "it has lost its alpha; put that back");
    double was = adapter_scale(pair.old_settings, old->module, rank_of(old, PART_DOWN), old_alpha);
    double is = adapter_scale(pair.new_settings, new->module, rank, new_alpha);
    /* A cast may round an alpha as much as it does the factors. */
    if (fabs(is - was) <= fabs(was) / 100 || new_scale_is_meant(comparison, pair))
        return true;
    const char *advice =
        rank != rank_of(old, PART_DOWN) ? "change its alpha with its rank"
        : !isnan(old_alpha)             ? "keep its alpha as it was, under the layer's name"
        : !str_eq(old->module, new->module)
            ? "make the settings name the layer as it is called now, or give it an alpha tensor"
            : "keep the " ADAPTER_CONFIG_FILE ", " ADAPTER_CONFIG_KEY " or alpha that stated it";
    return add_harm(comparison, HARM_SCALE, new, "its scale was %g, and would be %g; %s", was, is,
                    advice);
}

static bool is_loaded(const struct side *side, const struct lora_settings *settings,
                      const struct lora_layer *layer)
{
    if (side->has_file && settings && settings->is_peft && !key_has_peft_prefix(layer->key))
        return false;
    return !settings || !settings->targets.values.count || settings->may_target_all ||
           settings_look_up(settings, &settings->targets, layer->module, 0) != 0;
}

static bool compare_layer(struct comparison *comparison, struct pairing pair)
{
    const struct lora_layer *new = pair.new;
    const char *lost = lost_part(pair);
    if (lost)
        return add_harm(comparison, HARM_PART, new,
                        "its layer has lost its %s; rename or remove a layer's tensors together",
                        lost);
    if (ranks_agree(pair.old_settings, pair.old) && !ranks_agree(pair.new_settings, new))
        return add_harm(comparison, HARM_RANK, new,
                        "its factors have the ranks %g and %g, where a loader expects %g; make "
                        "them and any r or rank_pattern agree, and change alpha with the rank",
                        rank_of(new, PART_DOWN), rank_of(new, PART_UP),
                        stated_rank(pair.new_settings, new));
    if (!str_eq(new->key, new->was->name) &&
        is_loaded(&comparison->before, pair.old_settings, pair.old) &&
        !is_loaded(&comparison->after, pair.new_settings, new) &&
        !add_harm(comparison, HARM_SKIPPED, new,
                  "PEFT would skip the layer under this name; make target_modules name it, and "
                  "keep \"" PEFT_PREFIX "\" unless the output is one file"))
        return false;
    return compare_scales(comparison, pair);
}

static bool compare_layers(struct comparison *comparison)
{
    struct side *before = &comparison->before, *after = &comparison->after;
    struct plan *plan = comparison->plan;
    VEC_EACH (new, &after->layers) {
        size_t cut = new->was ? ending_length(new->was->name) : 0;
        if (!cut)
            continue;
        const char *module = key_module(new->was->name, cut, &plan->arena);
        if (!module)
            return false;
        struct pairing pair = {&before->layers.items[map_get(&before->by_module, module)], new,
                               adapter_config_find(&before->config, module),
                               adapter_config_find(&after->config, new->module)};
        if (pair.old->key && !compare_layer(comparison, pair))
            return false;
    }
    if (!adapter_config_check_matching(&before->config) ||
        !adapter_config_check_matching(&after->config))
        return plan_warn(plan, WARNING_ADAPTER, ".", "the adapter's strength is unchecked: %s",
                         last_error()->message);
    for (enum harm harm = 0; harm < HARMS; harm++) {
        size_t count = comparison->harms[harm].count;
        if (count &&
            !plan_warn(plan, WARNING_ADAPTER, comparison->harms[harm].path, "%s (%zu layer%s)",
                       comparison->harms[harm].message, count, plural(count)))
            return false;
    }
    return true;
}

static bool config_is_saved(struct review *review, bool *is_saved)
{
    struct companion found;
    const struct planned_file *edited = plan_find_file(&review->plan, ADAPTER_CONFIG_FILE);
    *is_saved = review->saves_files && edited && edited->bytes;
    if (edited || !review->saves_files)
        return true;
    if (!companion_find(&review->companions, ADAPTER_CONFIG_FILE, &found))
        return false;
    *is_saved = found.fate == FATE_CARRIED;
    return true;
}

/* A text that cannot be read is the user's to see, and no failure of the review. */
static bool blame_settings(struct comparison *comparison)
{
    return last_error()->code != ENOMEM &&
           plan_warn(comparison->plan, WARNING_ADAPTER, ".",
                     "the adapter's settings cannot be saved with it: %s", last_error()->message);
}

static bool compare(struct comparison *comparison, bool owns_config)
{
    struct side *before = &comparison->before, *after = &comparison->after;
    struct plan *plan = comparison->plan;
    AUTO_BUF struct buf old = {0};
    AUTO_BUF struct buf new = {0};
    bool is_saved;
    if (!config_is_saved(comparison->review, &is_saved))
        return false;
    /* A commit over the source leaves a file alone that it has not staged, in any folder. */
    is_saved |= !comparison->review->to.output && !plan_find_file(plan, ADAPTER_CONFIG_FILE);
    if ((owns_config && !adapter_slurp_config(plan->source, &old)) ||
        !adapter_settings_read(&before->config, &old, &plan->source->model.metadata))
        return old.data && !is_saved ? blame_settings(comparison) : last_error()->code != ENOMEM;
    bool is_read = is_saved && (owns_config || plan_find_file(plan, ADAPTER_CONFIG_FILE));
    if ((is_read && !read_planned_adapter_config(plan, &new)) ||
        !adapter_settings_read(&after->config, &new, &plan->metadata))
        return blame_settings(comparison);
    before->has_file = old.data;
    after->has_file = new.data;
    bool is_lost = before->config.members.count && !after->config.members.count;
    bool is_needed = before->config.obstacle || (old.data && !dialect_of_plan(plan).is_kohya);
    if (is_lost && is_needed)
        return plan_warn(plan, WARNING_ADAPTER, ".",
                         "the adapter would be saved without its %s, which a loader needs for its "
                         "strength; keep that",
                         old.data ? ADAPTER_CONFIG_FILE : ADAPTER_CONFIG_KEY);
    return list_layers(comparison) && compare_layers(comparison);
}

static void side_free(struct side *side)
{
    adapter_config_free(&side->config);
    free(side->layers.items);
    map_free(&side->by_module);
}

bool review_adapter(struct review *review)
{
    struct plan *plan = &review->plan;
    if (source_is_pipeline(plan->source) || (!review->to.output && !plan_has_changes(plan)))
        return true;
    struct dialect dialect = dialect_of(plan->source);
    bool owns_config;
    if (!dialect_is_adapter(&dialect) && !is_peft_file(plan->source->path))
        return true;
    if (!adapter_owns_config(plan->source, &dialect, &owns_config))
        return false;
    struct comparison comparison = {review, plan};
    bool ok = compare(&comparison, owns_config);
    side_free(&comparison.before);
    side_free(&comparison.after);
    return ok;
}

/* It comes after the notes have become warnings, and takes back those whose cause is gone. */
bool review_merged_adapter(struct review *review)
{
    struct plan *plan = &review->plan;
    size_t kept = 0;
    bool is_saved = true;
    if (plan->warnings.count && !config_is_saved(review, &is_saved))
        return false;
    VEC_EACH (warning, &plan->warnings)
        if (is_saved || !strstr(warning->message, ADAPTER_BESIDE_MODEL))
            plan->warnings.items[kept++] = *warning;
    plan->warnings.count = kept;
    return true;
}
