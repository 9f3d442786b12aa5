#include "merge/head.h"

#include <math.h>

#include "arch/config_set.h"
#include "arch/keys.h"
#include "arch/names.h"
#include "base/report.h"
#include "expr/blended.h"
#include "merge/survey.h"
#include "merge/vocabulary.h"
#include "tensor/convert.h"

#define SCALES_KEY "scale_decoder_outputs"

static uint32_t find_stored(const struct plan *plan, const char *name)
{
    const char *stored_as = metadata_get(&plan->ties, name);
    uint32_t position = map_get(&plan->by_name, stored_as ? stored_as : name);
    bool is_sound = position != NOT_FOUND && plan->tensors.items[position].problem == NOT_FOUND;
    return is_sound ? position : NOT_FOUND;
}

static bool add_name(struct merging *merging, uint32_t stored, const char *name, uint32_t *position)
{
    struct planned alias = merging->plan.tensors.items[stored];
    alias.name = name;
    *position = (uint32_t)merging->plan.tensors.count;
    return merging_add_tensor(merging, alias);
}

static bool add_alias(struct merging *merging, uint32_t stored, const char *name)
{
    merging->tie.stored = stored;
    return add_name(merging, stored, name, &merging->tie.alias);
}

static bool add_bias_alias(struct merging *merging, const struct head_pair *pair)
{
    struct head_tie *tie = &merging->tie;
    if (!pair->bias || tie->stored == NOT_FOUND || plan_find(&merging->plan, pair->head_bias))
        return true;
    tie->bias = find_stored(&merging->plan, pair->bias);
    return tie->bias == NOT_FOUND ||
           add_name(merging, tie->bias, pair->head_bias, &tie->bias_alias);
}

static const struct head_pair *pair_of_target(const struct merging *merging)
{
    const struct head_pair *typed = head_pair_of(merging->model_type);
    /* Another model's head would have to be matched in its scale too. */
    if (typed && typed->has_two_sides && merging->recipe->method != METHOD_LORA)
        return NULL;
    if (typed)
        return find_stored(&merging->plan, typed->embedding) == NOT_FOUND ? NULL : typed;
    /* There the key may also tie the encoder to the decoder, or scale the logits. */
    if (merging->tie_config.is_encoder_decoder)
        return NULL;
    for (const struct head_pair *pair = head_pairs; pair->embedding; pair++)
        if (find_stored(&merging->plan, pair->embedding) != NOT_FOUND)
            return pair;
    return NULL;
}

/* Two tensors that were trained apart differ from their first rows on. */
static bool start_alike(const struct plan *plan, const struct planned *a, const struct planned *b,
                        bool *are_alike)
{
    char first[4 * KIB], second[sizeof first];
    size_t size = (size_t)min_u64(a->size, sizeof first);
    *are_alike = spec_equal(a->spec, b->spec);
    if (!*are_alike)
        return true;
    AUTO_HELD struct expr *held_a = expr_hold(a->bytes);
    AUTO_HELD struct expr *held_b = expr_hold(b->bytes);
    if (!planned_read(plan, a, first, size, 0) || !planned_read(plan, b, second, size, 0))
        return false;
    *are_alike = memcmp(first, second, size) == 0;
    return true;
}

static bool config_may_tie(const struct tie_config *config)
{
    return !config->says_untied && (config->names_class ? config->has_head : config->says_tied);
}

static bool find_pair(struct merging *merging, const char *embedding_name, const char *head_name)
{
    const struct plan *plan = &merging->plan;
    uint32_t embedding = find_stored(plan, embedding_name), head = find_stored(plan, head_name);
    bool is_copy;
    if (embedding == head)
        return add_alias(merging, head, plan_find(plan, head_name) ? embedding_name : head_name);
    if (!config_may_tie(&merging->tie_config))
        return true;
    if (head == NOT_FOUND)
        return plan_find(plan, head_name) || add_alias(merging, embedding, head_name);
    if (!start_alike(plan, &plan->tensors.items[embedding], &plan->tensors.items[head], &is_copy))
        return false;
    if (is_copy)
        merging->tie = (struct head_tie){embedding, head, true, .bias = NOT_FOUND, NOT_FOUND};
    return true;
}

static bool read_type(struct merging *merging, const struct buf *text)
{
    AUTO_SETTINGS struct settings settings = {0};
    if (!settings_read(&settings, config_span(text)))
        return last_error()->code == EINVAL;
    merging->model_type = settings_string(&settings, TYPE_KEY, &merging->arena);
    return true;
}

bool head_find(struct merging *merging)
{
    AUTO_BUF struct buf text = {0};
    merging->tie = (struct head_tie){NOT_FOUND, NOT_FOUND, .bias = NOT_FOUND, NOT_FOUND};
    if (!files_read(merging->files, CONFIG_FILE, &text) ||
        !tie_config_read(&merging->tie_config, &text) || !read_type(merging, &text))
        return false;
    const struct head_pair *pair = merging->pair = pair_of_target(merging);
    return !pair ||
           (find_pair(merging, pair->embedding, pair->head) && add_bias_alias(merging, pair));
}

bool head_find_in_other(struct merging *merging, const struct source *other,
                        const struct tensor **matches)
{
    char folder[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    struct tie_config config;
    const struct head_pair *pair = merging->pair;
    uint32_t head = pair ? find_stored(&merging->plan, pair->head) : NOT_FOUND;
    if (head == NOT_FOUND || matches[head])
        return true;
    path_folder(folder, other->path);
    if (!place_read((struct reading_place){merging->files, folder, ""}, CONFIG_FILE, &text) ||
        !tie_config_read(&config, &text))
        return FAIL_AS(ERROR_SOURCE);
    if (config_may_tie(&config))
        matches[head] = matches[find_stored(&merging->plan, pair->embedding)];
    return true;
}

bool head_is_tied_for_good(const struct merging *merging, uint32_t position)
{
    const struct plan *plan = &merging->plan;
    const struct planned *tensor = &plan->tensors.items[position];
    const struct tie_config *config = &merging->tie_config;
    bool has_two_sides = merging->pair && merging->pair->has_two_sides;
    if (has_two_sides ? str_eq(tensor->name, merging->pair->head)
                      : merging->tie.stored != NOT_FOUND)
        return false;
    if (has_two_sides && merging->tie.stored != NOT_FOUND)
        return name_is(tensor->name, IS_TOKEN_TABLE);
    if (!config_may_tie(config) || !name_is(tensor->name, IS_TOKEN_TABLE) ||
        tensor->spec->rank != 2)
        return false;
    if (config->says_tied && config->is_encoder_decoder)
        return true;
    /* A second one of that shape is a head of its own, by its name or if the config is silent. */
    VEC_EACH (other, &plan->tensors)
        if (other != tensor && other->spec && spec_same_shape(other->spec, tensor->spec) &&
            (!config->says_tied || name_is(other->name, IS_TOKEN_TABLE)))
            return false;
    return true;
}

/* T5 stops scaling once it is untied, so the scale moves into the head. */
static bool absorb_scale(struct merging *merging, struct buf *config)
{
    AUTO_SETTINGS struct settings settings = {0};
    if (!settings_read(&settings, config_span(config)))
        return false;
    if (settings_is_literal(&settings, SCALES_KEY, "false"))
        return true;
    if ((settings_get(&settings, SCALES_KEY).at && !config_set(config, "", SCALES_KEY, "false")) ||
        !config_set(config, "", SCALED_HEAD_KEY, "true"))
        return false;
    uint32_t head = map_get(&merging->plan.by_name, merging->pair->head);
    const struct spec *spec = &merging->outcomes[head].spec;
    if (spec->rank != 2 || !spec_count(spec) || !convert_is_castable(spec->dtype))
        return REFUSE("\"%s\" is no matrix of floats, so it cannot be untied", merging->pair->head);
    notice("\"%s\" is divided by the root of its width, as its input was while it was tied",
           merging->pair->head);
    if (merging->dry_run)
        return true;
    /* A blend has at least two terms. */
    struct blend_term half = {spec->dtype, 0.5 / sqrt((double)spec->shape[1])};
    struct blend blend = {BLEND_SUM, (struct blend_term[]){half, half}, 2};
    AUTO_EXPR struct expr *bytes = merging_bytes(merging, head);
    return bytes &&
           merging_set(merging, head, expr_blended(&blend, (struct expr *[]){bytes, bytes}));
}

bool head_untie(struct merging *merging)
{
    const struct head_tie *tie = &merging->tie;
    AUTO_BUF struct buf old = {0};
    AUTO_BUF struct buf new = {0};
    if (!tie->is_parted)
        return true;
    bool needs_bytes = !tie->alias_is_stored && !merging->dry_run;
    if (needs_bytes && !merging_set(merging, tie->alias, merging_bytes(merging, tie->alias)))
        return false;
    if (tie->bias != NOT_FOUND && !merging->dry_run) {
        merging->outcomes[tie->bias_alias].spec = merging->outcomes[tie->bias].spec;
        if (!merging_set(merging, tie->bias_alias, merging_bytes(merging, tie->bias)))
            return false;
    }
    if (!files_read(merging->files, CONFIG_FILE, &old))
        return false;
    if (old.data && (!tie_config_untie(&new, &old) ||
                     (merging->pair->is_scaled && !absorb_scale(merging, &new)) ||
                     !files_write(merging->files, CONFIG_FILE, &new)))
        return FAIL_IN(CONFIG_FILE);
    notice("the merge unties \"%s\" from \"%s\", since it changes them differently%s",
           merging->named[tie->alias].name, merging->named[tie->stored].name,
           old.data ? ", and makes " CONFIG_FILE " say so"
                    : "; load the model with tie_word_embeddings false");
    return true;
}
