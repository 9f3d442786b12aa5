/* Finding TARGET's tensors in another model. */
#include "merge/other.h"

#include "arch/names.h"
#include "base/report.h"
#include "draft/globs.h"
#include "edit/lending.h"
#include "merge/head.h"
#include "merge/other_rows.h"
#include "merge/overlap.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"

static void match_names(struct other *other, const struct merging *merging)
{
    const struct plan *plan = &merging->plan;
    for (size_t i = 0; i < plan->tensors.count; i++)
        other->matches[i] = model_find_tied(&other->source->model, plan->tensors.items[i].name);
    VEC_EACH (tie, &plan->ties.pairs) {
        const struct tensor **match = &other->matches[map_get(&plan->by_name, tie->value)];
        if (!*match)
            *match = source_find(other->source, tie->key);
    }
    if (merging->tie.stored == NOT_FOUND)
        return;
    const struct tensor **stored = &other->matches[merging->tie.stored];
    const struct tensor **alias = &other->matches[merging->tie.alias];
    *stored = *stored ? *stored : *alias;
    *alias = *alias ? *alias : *stored;
}

static bool check_match(const struct source *source, const struct tensor *match,
                        const struct named_spec *own, bool overlap)
{
    if (!match)
        return FAIL(EINVAL, "%s has no tensor \"%s\"%s", source->path, own->name,
                    name_is(own->name, IS_HEAD) ? ", and no config that ties it to its embedding"
                                                : "");
    if (!blocks_check_absent(match->spec.dtype, match->name))
        return FAIL_IN("%s", source->path);
    bool is_float = convert_is_castable(match->spec.dtype);
    bool overlaps = is_float && specs_overlap(&match->spec, own->spec);
    if ((is_float && spec_same_shape(&match->spec, own->spec)) || (overlap && overlaps))
        return true;
    return FAIL(EINVAL, "\"%s\" is %s in %s, but %s in TARGET%s", own->name,
                spec_label(&match->spec).text, source->path, spec_label(own->spec).text,
                overlaps ? " (--overlap merges the part that both have)" : "");
}

static bool check_matches(const struct other *other, const struct merging *merging)
{
    struct error first;
    size_t misfits = 0;
    for (size_t i = 0; i < merging->plan.tensors.count; i++)
        if (merging->chosen[i] &&
            !check_match(other->source, other->matches[i], &merging->named[i],
                         merging->recipe->overlap) &&
            !misfits++)
            first = *last_error();
    if (!misfits)
        return true;
    *last_error() = first;
    if (source_looks_like_adapter(other->source))
        return FAIL_HINT("it looks like an adapter, so put --lora before it");
    if (misfits > 1)
        error_append("%zu more do%s not fit either", misfits - 1, misfits > 2 ? "" : "es");
    return FAIL_HINT("leave such tensors out with --except, or rename them first");
}

/* A missing tensor counts too, since most schemes store a weight under other names. */
static bool check_dense(const struct other *other, const struct merging *merging)
{
    const struct source *source = other->source;
    AUTO_FREE struct named_spec *named = quantised_roles_of(&source->model);
    if (!named)
        return false;
    const struct named_spec *example = NULL;
    for (size_t i = 0; !example && i < source->model.tensors.count; i++)
        example = named[i].role == QUANTISED_NOT ? NULL : &named[i];
    for (size_t i = 0; example && i < merging->plan.tensors.count; i++) {
        const struct tensor *match = other->matches[i];
        if (merging->chosen[i] && (!match || named[source_position(source, match)].role))
            return FAIL(EINVAL,
                        "%s is quantised (\"%s\"), and its stored values cannot be merged; add "
                        "-o dequantize",
                        source->path, example->name);
    }
    return true;
}

static bool report_surplus(const struct other *other, struct merging *merging)
{
    const struct source *source = other->source;
    AUTO_FREE bool *matched = mem_zeroed(source->model.tensors.count, sizeof *matched);
    AUTO_GLOBS struct globs globs = {0};
    const struct choice *choice = merging->choice;
    if (!matched || !globs_init(&globs, choice->globs, choice->excepts, source))
        return false;
    for (size_t i = 0; i < merging->plan.tensors.count; i++)
        if (other->matches[i])
            matched[source_position(source, other->matches[i])] = true;
    size_t count = 0;
    const char *example = NULL;
    VEC_EACH (tensor, &source->model.tensors) {
        if (matched[source_position(source, tensor)])
            continue;
        merging->result->left_out++;
        /* Nobody misses a tensor that they have not chosen. */
        if (globs_match(&globs, tensor->name) && !count++)
            example = tensor->name;
    }
    if (count)
        notice("left out %zu tensor%s that %s has and TARGET lacks, such as \"%s\"; copy such a "
               "tensor in from a mount to keep it",
               count, plural(count), source->path, example);
    return true;
}

static bool match_itself(struct other *other, const struct plan *plan, const bool *chosen)
{
    if (!(other->staged = mem_zeroed(plan->tensors.count, sizeof *other->staged)))
        return false;
    for (size_t i = 0; i < plan->tensors.count; i++) {
        if (!chosen[i])
            continue;
        other->staged[i] = planned_tensor(&plan->tensors.items[i]);
        other->matches[i] = &other->staged[i];
        if (!(other->bytes[i] = planned_expr(plan, &plan->tensors.items[i])))
            return false;
    }
    return true;
}

bool other_open(struct other *other, struct merging *merging, const char *path)
{
    size_t count = merging->plan.tensors.count;
    *other = (struct other){.matches = mem_zeroed(count, sizeof(const struct tensor *)),
                            .bytes = mem_zeroed(count, sizeof(struct expr *))};
    if (!other->matches || !other->bytes)
        return false;
    if (str_eq(path, TARGET_ITSELF))
        return match_itself(other, &merging->plan, merging->chosen);
    if (!(other->source = merging_open(merging, path, merging->options)))
        return false;
    match_names(other, merging);
    if (!head_find_in_other(merging, other->source, other->matches))
        return false;
    if (!check_dense(other, merging) || !check_matches(other, merging))
        return FAIL_AS(ERROR_REQUEST);
    return report_surplus(other, merging);
}

bool other_secure(struct other *other, struct merging *merging)
{
    size_t count = merging->plan.tensors.count;
    if (!other->source)
        return true;
    AUTO_FREE const struct tensor **wanted = mem_zeroed(count, sizeof(const struct tensor *));
    if (!wanted)
        return false;
    for (size_t i = 0; i < count; i++)
        wanted[i] = merging->chosen[i] ? other->matches[i] : NULL;
    struct merge_result *result = merging->result;
    return lend_tensors(&(struct lending){merging->ws, merging->plan.source, other->source, wanted,
                                          other->bytes, count, &result->must_stay, &result->arena});
}

static bool warn_of_rows(void *merging, uint32_t position, const char *message)
{
    return merging_warn(merging, position, WARNING_CONFIG, "%s", message);
}

bool other_compare_rows(const struct other *other, struct merging *merging)
{
    return !other->source ||
           compare_other_rows(&(struct row_comparison){
               merging->files, merging->plan.source, other->source, merging->named, merging->chosen,
               merging->plan.tensors.count, "the merge", warn_of_rows, merging});
}

void other_free(struct other *other, const struct merging *merging)
{
    for (size_t i = 0; other->bytes && i < merging->plan.tensors.count; i++)
        expr_unref(other->bytes[i]);
    free(other->bytes);
    free(other->matches);
    free(other->staged);
    source_unref(other->source);
}
