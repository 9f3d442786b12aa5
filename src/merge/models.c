/* The methods that merge whole models. Each comes down to the terms of a blend. */
#include <math.h>

#include "arch/adapter_names.h"
#include "base/hash.h"
#include "base/report.h"
#include "expr/blended.h"
#include "merge/other.h"
#include "merge/overlap.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"
#include "tensor/measure.h"
#include "tensor/peak.h"

/* Closer than this, the angle is lost in rounding. It is mergekit's limit too. */
#define COSINE_OF_ONE_LINE 0.9995

struct models {
    struct merging *merging;
    struct other *others; /* the OTHERs, and then any BASE */
    size_t count;

    /* The tensor at hand: TARGET's, then the base's if the method has one, then the OTHERs'. */
    struct blend_term *terms;
    struct expr **inputs; /* each has a reference */
    size_t term_count, first_other;
    enum blend_rule rule;
};

static const enum blend_rule rules[] = {
    [METHOD_MEAN] = BLEND_MEAN,
    [METHOD_SLERP] = BLEND_MEAN,
    [METHOD_TASK_ARITHMETIC] = BLEND_DELTAS,
    [METHOD_TIES] = BLEND_TIES,
    [METHOD_DARE_LINEAR] = BLEND_DARE,
    [METHOD_DARE_TIES] = BLEND_DARE_TIES,
};

/* `spec` and a hold on the input must outlive the reader. */
static struct tensor_reader reader_of(const struct models *models, size_t term, struct spec *spec)
{
    spec->dtype = models->terms[term].dtype;
    return (struct tensor_reader){spec, expr_reader(models->inputs[term])};
}

static bool weigh_on_sphere(struct models *models, struct spec spec)
{
    struct spec other_spec = spec;
    struct tensor_reader own = reader_of(models, 0, &spec),
                         other = reader_of(models, 1, &other_spec);
    struct distance distance;
    if (!measure_stored_distance(&own, &other, &distance))
        return false;
    /* Zeros have no direction, and count as at a right angle to all else. */
    double cosine = distance.identical ? 1 : isnan(distance.cosine) ? 0 : distance.cosine;
    if (fabs(cosine) > COSINE_OF_ONE_LINE)
        return true;
    double angle = acos(cosine);
    models->rule = BLEND_SUM;
    for (size_t i = 0; i < 2; i++)
        models->terms[i].weight = sin(models->terms[i].weight * angle) / sin(angle);
    return true;
}

static bool find_trims(struct models *models, struct spec spec)
{
    struct spec base_spec = spec;
    struct tensor_reader base = reader_of(models, 1, &base_spec);
    uint64_t count = spec_count(&spec);
    uint64_t wanted = max_u64((uint64_t)(models->merging->recipe->density * (double)count), 1);
    for (size_t i = models->first_other; i < models->term_count; i++) {
        struct tensor_reader other = reader_of(models, i, &spec);
        if (wanted < count && !trim_find(&other, &base, wanted, &models->terms[i].trim))
            return false;
    }
    return true;
}

/* The choice goes by the tensor's name, so that it is the same whatever else is merged. */
static bool find_drops(struct models *models, struct spec spec, const char *name)
{
    const struct recipe *recipe = models->merging->recipe;
    struct spec base_spec = spec;
    struct tensor_reader base = reader_of(models, 1, &base_spec);
    uint64_t seed = recipe->seed;
    for (size_t i = models->first_other; i < models->term_count; i++) {
        struct tensor_reader other = reader_of(models, i, &spec);
        double gain;
        seed = hash_string(name, seed);
        models->terms[i].drop = drop_keeping(recipe->density, seed);
        if (!drop_find_gain(&other, &base, models->terms[i].drop, &gain))
            return false;
        models->terms[i].weight *= gain;
    }
    return true;
}

/* A mean of shares from 0 to 1 cannot push TARGET's own values to where the others' are not. */
static bool lies_between_terms(const struct recipe *recipe)
{
    bool has_negative = recipe->method != METHOD_MEAN || recipe_own_share(recipe) < 0;
    for (size_t i = 0; i < recipe->inputs.count; i++)
        has_negative |= recipe->weights[i] < 0;
    return !has_negative;
}

/* Without a BASE of its own, the second term is TARGET again. */
static bool needs_peak(const struct recipe *recipe, size_t term)
{
    if (term == 0)
        return !lies_between_terms(recipe);
    return term != 1 || !method_has_base(recipe->method) || recipe->base;
}

/* Reading the inputs' bits is several times cheaper than computing the result. */
static bool bound_result(const struct models *models, struct spec spec, bool *is_safe)
{
    const struct recipe *recipe = models->merging->recipe;
    double peak = 0, gain = 0;
    for (size_t i = 0; i < models->term_count; i++) {
        struct tensor_reader term = reader_of(models, i, &spec);
        double own = 0;
        if (needs_peak(recipe, i) && !measure_peak(&term, &own))
            return false;
        peak = fmax(peak, own);
        gain += fabs(models->terms[i].weight);
    }
    /* A difference can be twice as large as its terms, and TIES's weights can cancel each other. */
    for (size_t i = 0; recipe->method == METHOD_TIES && i < recipe->inputs.count; i++)
        gain = recipe->weights[i] < 0 ? INFINITY : gain;
    *is_safe = merging_fits(peak * gain * (method_has_base(recipe->method) ? 2 : 1),
                            models->terms[0].dtype);
    return true;
}

static bool measure(struct models *models, const char *name, uint64_t count, bool *is_safe)
{
    enum merge_method method = models->merging->recipe->method;
    struct spec spec = {.shape = &count, .rank = 1};
    for (size_t i = 0; i < models->term_count; i++)
        expr_hold(models->inputs[i]);
    bool ok = method == METHOD_SLERP  ? weigh_on_sphere(models, spec)
              : method == METHOD_TIES ? find_trims(models, spec)
                                      : !method_is_dare(method) || find_drops(models, spec, name);
    ok = ok && bound_result(models, spec, is_safe);
    for (size_t i = 0; i < models->term_count; i++)
        expr_release(models->inputs[i]);
    return ok;
}

/* All of the tensor, unless --overlap has let in another shape. */
static struct overlap shared_part(const struct models *models, size_t position)
{
    struct overlap shared = overlap_of(models->merging->named[position].spec);
    for (size_t i = 0; i < models->count; i++)
        overlap_narrow(&shared, &models->others[i].matches[position]->spec);
    return shared;
}

static bool set_terms(struct models *models, size_t position, struct expr *own)
{
    const struct recipe *recipe = models->merging->recipe;
    struct overlap shared = shared_part(models, position);
    for (size_t i = 0; i < models->term_count; i++) {
        const struct other *other = NULL;
        double weight = method_has_base(recipe->method) ? 1 : recipe_own_share(recipe);
        if (i >= models->first_other) {
            other = &models->others[i - models->first_other];
            weight = recipe->weights[i - models->first_other];
        } else if (i && recipe->base) {
            other = &models->others[models->count - 1];
        }
        const struct spec *spec =
            other ? &other->matches[position]->spec : models->merging->named[position].spec;
        models->terms[i] = (struct blend_term){spec->dtype, weight};
        expr_unref(models->inputs[i]);
        models->inputs[i] = i && !other
                                ? expr_ref(models->inputs[0])
                                : overlap_cut(shared, other ? other->bytes[position] : own, spec);
        if (!models->inputs[i])
            return false;
    }
    return true;
}

static bool merge_one(struct models *models, size_t position)
{
    struct merging *merging = models->merging;
    struct outcome *outcome = &merging->outcomes[position];
    struct overlap shared = shared_part(models, position);
    uint64_t count = overlap_count(shared, &outcome->spec);
    AUTO_EXPR struct expr *own = merging_bytes(merging, position);
    bool is_safe;
    models->rule = rules[merging->recipe->method];
    if (!own || !set_terms(models, position, own) ||
        !measure(models, merging->named[position].name, count, &is_safe))
        return false;
    struct blend blend = {models->rule, models->terms, models->term_count};
    AUTO_EXPR struct expr *part = expr_blended(&blend, models->inputs);
    outcome->may_be_ruined = !is_safe;
    outcome->part = count < spec_count(&outcome->spec) ? part : NULL;
    return merging_set(merging, position,
                       part ? overlap_paste(shared, own, &outcome->spec, part) : NULL);
}

static void tell_of_parts(const struct models *models)
{
    const struct merging *merging = models->merging;
    const char *example = NULL;
    size_t count = 0;
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        const struct named_spec *own = &merging->named[i];
        bool differs = false;
        for (size_t j = 0; merging->chosen[i] && j < models->count; j++)
            differs |= !spec_same_shape(own->spec, &models->others[j].matches[i]->spec);
        if (differs && !count++)
            example = own->name;
    }
    if (count)
        notice("the shapes of %zu tensor%s differ, such as that of \"%s\"; beyond the rows and "
               "channels that all models have, TARGET's stay as they are",
               count, plural(count), example);
}

/* What measure() counts as progress. */
static uint64_t work_for(const struct models *models, size_t position)
{
    const struct recipe *recipe = models->merging->recipe;
    const struct planned *tensor = &models->merging->plan.tensors.items[position];
    uint64_t work = needs_peak(recipe, 0) ? tensor->size : 0, count = spec_count(tensor->spec);
    bool trims = recipe->method == METHOD_TIES && recipe->density < 1 && count > 1;
    work += recipe->method == METHOD_SLERP ? tensor->size : 0;
    for (size_t i = 0; i < models->count; i++) {
        uint64_t passes = trims && i < recipe->inputs.count ? 1 + trim_passes(count) : 1;
        passes += method_is_dare(recipe->method) && i < recipe->inputs.count;
        work += passes * models->others[i].matches[position]->size;
    }
    return work;
}

static bool merge_chosen(struct models *models)
{
    const struct merging *merging = models->merging;
    size_t count = merging->plan.tensors.count;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += merging->chosen[i] ? work_for(models, i) : 0;
    bool ok = true;
    progress_begin(merging->recipe->method == METHOD_TIES ? "trimming" : "measuring", total);
    for (size_t i = 0; ok && i < count; i++)
        ok = !merging->chosen[i] || merge_one(models, i);
    progress_end();
    return ok;
}

static bool leave_out_integers(struct merging *merging)
{
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        if (merging->chosen[i] &&
            !blocks_check_absent(merging->named[i].spec->dtype, merging->named[i].name))
            return false;
        if (merging->chosen[i] && !convert_is_castable(merging->named[i].spec->dtype)) {
            merging->chosen[i] = false;
            merging->result->left_alone++;
        }
    }
    return true;
}

/* An adapter's change is the product of two factors, and the mean of products is another thing. */
static bool check_no_adapter(struct merging *merging)
{
    struct dialect all = {0};
    bool has_part[PATCH_PARTS] = {0};
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        const char *name = merging->named[i].name;
        const struct ending *ending = merging->chosen[i] ? key_ending(name) : NULL;
        dialect_add(&all, name);
        if (ending)
            has_part[ending->part] = true;
        if (merging->chosen[i] && key_stranger(name))
            has_part[PART_DOWN] = has_part[PART_UP] = true;
    }
    if (!dialect_is_adapter(&all) || !has_part[PART_DOWN] || !has_part[PART_UP])
        return true;
    return REFUSE("TARGET is an adapter, and merging its factors one by one does not merge its "
                  "change; merge each adapter into the base model, with --lora and a --weight");
}

/* TARGET's head stays tied unless another model has one that differs from its embedding. */
static bool settle_head(struct models *models)
{
    struct merging *merging = models->merging;
    struct head_tie *tie = &merging->tie;
    if (tie->stored == NOT_FOUND)
        return true;
    bool are_chosen = merging->chosen[tie->stored] && merging->chosen[tie->alias];
    tie->is_parted =
        tie->alias_is_stored && merging->chosen[tie->stored] != merging->chosen[tie->alias];
    for (size_t i = 0; are_chosen && !tie->is_parted && i < models->count; i++) {
        const struct other *other = &models->others[i];
        const struct tensor *stored = other->matches[tie->stored],
                            *alias = other->matches[tie->alias];
        bool same = stored == alias;
        if (!same && !tensors_are_equal(stored, alias, &same))
            return FAIL_AS(ERROR_SOURCE);
        tie->is_parted = !same;
    }
    merging->chosen[tie->alias] &= tie->is_parted || tie->alias_is_stored;
    return true;
}

static bool open_and_merge(struct models *models)
{
    struct merging *merging = models->merging;
    const struct recipe *recipe = merging->recipe;
    if (!merging_check_dense(merging, true) || !check_no_adapter(merging) ||
        !leave_out_integers(merging))
        return false;
    for (size_t i = 0; i < models->count; i++) {
        const char *path = i < recipe->inputs.count ? recipe->inputs.items[i] : recipe->base;
        if (!other_open(&models->others[i], merging, path))
            return false;
    }
    if (!others_count_once(models->others, merging) || !settle_head(models))
        return false;
    for (size_t i = 0; i < models->count; i++) {
        bool counts = i >= recipe->inputs.count || recipe->weights[i] != 0;
        if (counts && !other_compare_rows(&models->others[i], merging))
            return false;
    }
    tell_of_parts(models);
    if (merging->dry_run)
        return true;
    for (size_t i = 0; i < models->count; i++)
        if (!other_secure(&models->others[i], merging))
            return false;
    return merge_chosen(models);
}

bool merge_models(struct merging *merging)
{
    const struct recipe *recipe = merging->recipe;
    size_t count = recipe->inputs.count + (recipe->base != NULL);
    size_t first_other = method_has_base(recipe->method) ? 2 : 1,
           term_count = first_other + recipe->inputs.count;
    AUTO_FREE struct other *others = mem_zeroed(count, sizeof *others);
    AUTO_FREE struct blend_term *terms = mem_zeroed(term_count, sizeof *terms);
    AUTO_FREE struct expr **inputs = mem_zeroed(term_count, sizeof(struct expr *));
    if (!others || !terms || !inputs)
        return false;
    bool ok = open_and_merge(
        &(struct models){merging, others, count, terms, inputs, term_count, first_other});
    for (size_t i = 0; i < count; i++)
        other_free(&others[i], merging);
    for (size_t i = 0; i < term_count; i++)
        expr_unref(inputs[i]);
    return ok;
}
