/* The methods that merge whole models. Each comes down to the terms of a blend. */
#include <math.h>

#include "base/report.h"
#include "bytes/blended.h"
#include "merge/other.h"
#include "tensor/convert.h"
#include "tensor/measure.h"

/* Closer than this, the angle is lost in rounding. It is mergekit's limit too. */
#define COSINE_OF_ONE_LINE 0.9995

struct models {
    struct merging *merging;
    struct other *others; /* the OTHERs, and then any BASE */
    size_t count;

    /* The tensor at hand: TARGET's, then the base's if the method has one, then the OTHERs'. */
    struct blend_term *terms;
    struct bytes **inputs;
    size_t term_count, first_other;
};

static bool has_base(const struct recipe *recipe)
{
    return recipe->method == METHOD_TASK_ARITHMETIC || recipe->method == METHOD_TIES;
}

/* `spec` and a hold on the input must outlive the reader. */
static struct tensor_reader reader_of(const struct models *models, size_t term, struct spec *spec)
{
    spec->dtype = models->terms[term].dtype;
    return (struct tensor_reader){spec, bytes_reader(models->inputs[term])};
}

static bool weigh_on_sphere(struct models *models, struct spec spec)
{
    struct spec other_spec = spec;
    struct tensor_reader own = reader_of(models, 0, &spec),
                         other = reader_of(models, 1, &other_spec);
    struct distance distance;
    if (!measure_distance(&own, &other, &distance))
        return false;
    /* Zeros have no direction, and count as at a right angle to all else. */
    double cosine = distance.identical ? 1 : isnan(distance.cosine) ? 0 : distance.cosine;
    if (fabs(cosine) > COSINE_OF_ONE_LINE)
        return true;
    double angle = acos(cosine);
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

static bool measure(struct models *models, struct spec spec)
{
    enum merge_method method = models->merging->recipe->method;
    if (method != METHOD_SLERP && method != METHOD_TIES)
        return true;
    for (size_t i = 0; i < models->term_count; i++)
        bytes_hold(models->inputs[i]);
    bool ok = method == METHOD_SLERP ? weigh_on_sphere(models, spec) : find_trims(models, spec);
    for (size_t i = 0; i < models->term_count; i++)
        bytes_release(models->inputs[i]);
    return ok;
}

static void set_term(struct models *models, size_t term, const struct other *other, size_t position,
                     double weight)
{
    models->terms[term] = (struct blend_term){other->matches[position]->spec.dtype, weight};
    models->inputs[term] = other->bytes[position];
}

/* Whether every value lies between those of the terms, which all fit the result's dtype. */
static bool stays_in_range(const struct models *models)
{
    if (models->merging->recipe->method != METHOD_MEAN)
        return false;
    for (size_t i = 0; i < models->term_count; i++) {
        const struct blend_term *term = &models->terms[i];
        if (term->weight < 0 || convert_can_overflow(term->dtype, models->terms[0].dtype))
            return false;
    }
    return true;
}

static bool merge_one(struct models *models, size_t position)
{
    struct merging *merging = models->merging;
    const struct recipe *recipe = merging->recipe;
    struct spec spec = merging->outcomes[position].spec;
    AUTO_BYTES struct bytes *own = merging_bytes(merging, position);
    if (!own)
        return false;
    for (size_t i = 0; i < models->first_other; i++) {
        double weight = has_base(recipe) ? 1 : recipe_own_share(recipe);
        models->terms[i] = (struct blend_term){spec.dtype, weight};
        models->inputs[i] = own;
    }
    if (recipe->base)
        set_term(models, 1, &models->others[models->count - 1], position, 1);
    for (size_t i = 0; i < recipe->inputs.count; i++)
        set_term(models, models->first_other + i, &models->others[i], position, recipe->weights[i]);
    if (!measure(models, spec))
        return false;
    enum blend_rule rule = recipe->method == METHOD_TIES ? BLEND_TIES
                           : has_base(recipe)            ? BLEND_DELTAS
                                                         : BLEND_SUM;
    struct blend blend = {rule, models->terms, models->term_count};
    merging->outcomes[position].may_grow = !stays_in_range(models);
    return merging_set(merging, position, bytes_blended(&blend, models->inputs));
}

/* What measure() counts as progress. */
static uint64_t work_for(const struct models *models, size_t position)
{
    const struct recipe *recipe = models->merging->recipe;
    const struct planned *tensor = &models->merging->plan.tensors.items[position];
    if (recipe->method == METHOD_SLERP)
        return tensor->size;
    uint64_t size = 0, count = spec_count(tensor->spec);
    for (size_t i = 0; recipe->method == METHOD_TIES && i < recipe->inputs.count; i++)
        size += models->others[i].matches[position]->size;
    return recipe->density < 1 && count > 1 ? size * trim_passes(count) : 0;
}

static bool merge_chosen(struct models *models)
{
    const struct merging *merging = models->merging;
    size_t count = merging->plan.tensors.count;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += merging->chosen[i] ? work_for(models, i) : 0;
    bool ok = true;
    progress_begin(merging->recipe->method == METHOD_TIES ? "trimming" : "measuring angles", total);
    for (size_t i = 0; ok && i < count; i++)
        ok = !merging->chosen[i] || merge_one(models, i);
    progress_end();
    return ok;
}

static void leave_out_integers(struct merging *merging)
{
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        if (merging->chosen[i] && !convert_is_castable(merging->named[i].spec->dtype)) {
            merging->chosen[i] = false;
            merging->result->left_alone++;
        }
    }
}

static bool open_and_merge(struct models *models)
{
    struct merging *merging = models->merging;
    const struct recipe *recipe = merging->recipe;
    if (!merging_check_dense(merging, true))
        return false;
    leave_out_integers(merging);
    for (size_t i = 0; i < models->count; i++) {
        const char *path = i < recipe->inputs.count ? recipe->inputs.items[i] : recipe->base;
        if (!other_open(&models->others[i], merging, path))
            return false;
    }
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
    size_t first_other = has_base(recipe) ? 2 : 1, term_count = first_other + recipe->inputs.count;
    AUTO_FREE struct other *others = mem_zeroed(count, sizeof *others);
    AUTO_FREE struct blend_term *terms = mem_zeroed(term_count, sizeof *terms);
    AUTO_FREE struct bytes **inputs = mem_zeroed(term_count, sizeof(struct bytes *));
    if (!others || !terms || !inputs)
        return false;
    bool ok = open_and_merge(
        &(struct models){merging, others, count, terms, inputs, term_count, first_other});
    for (size_t i = 0; i < count; i++)
        other_free(&others[i], merging);
    return ok;
}
