#include "review/config/recoded.h"

#include "arch/names.h"
#include "edit/config_follow.h"
#include "format/component.h"
#include "quant/agreement.h"
#include "quant/dequantise.h"
#include "quant/stacked.h"
#include "review/companion_text.h"
#include "review/lineage.h"

static bool read_before(void *review, const char *path, struct buf *text)
{
    return companion_text(review, path, BEFORE, text);
}

static bool read_after(void *review, const char *path, struct buf *text)
{
    return companion_text(review, path, AFTER, text);
}

static bool find_recoded(const struct plan *plan, const char *prefix, bool *is_recoded)
{
    AUTO_LINEAGES struct lineages lineages = {0};
    if (!lineages_trace(&lineages, plan))
        return false;
    for (size_t i = 0; i < plan->tensors.count; i++)
        *is_recoded |=
            lineages.of[i].is_recoded && starts_with(plan->tensors.items[i].name, prefix);
    return true;
}

static bool has_numbered_experts(const struct model *model)
{
    VEC_EACH (tensor, &model->tensors)
        if (find_expert_number(tensor->name))
            return true;
    return false;
}

static bool find_dense_models(struct recoded *recoded, struct review *review, size_t component)
{
    struct component own = component_at(review->plan.source, component);
    const struct model *before = &recoded->decoded[BEFORE], *after = &recoded->decoded[AFTER];
    if (!surveyed_read(&recoded->surveyed[BEFORE], &own.source->model,
                       (struct config_files){read_before, review, own.prefix}, NULL))
        return false;
    for (enum moment moment = 0; moment < MOMENTS; moment++) {
        const struct surveyed *surveyed = &recoded->surveyed[moment];
        if (!dequantise_chosen(&recoded->decoded[moment], surveyed->model, &surveyed->survey, NULL))
            return false;
    }
    if (has_numbered_experts(before) && !has_numbered_experts(after)) {
        if (!stack_experts(&recoded->stacked, before))
            return false;
        before = &recoded->stacked;
    }
    recoded->dense[BEFORE] = before;
    recoded->dense[AFTER] = after;
    return true;
}

static bool warn(struct review *review, const char *prefix)
{
    const char *path = arena_printf(&review->plan.arena, "%s" CONFIG_FILE, prefix);
    bool has_config = path && plan_find_file(&review->plan, path);
    return path && plan_warn(&review->plan, WARNING_SCALES,
                             has_config ? plan_find_file(&review->plan, path)->shown_as : ".",
                             "%s; take back the edit that did this, or make it before `stfs "
                             "quantize` or after `stfs dequantize`",
                             last_error()->message);
}

bool recoded_review(struct recoded *recoded, struct review *review, size_t component,
                    bool has_new_settings)
{
    const char *prefix = component_at(review->plan.source, component).prefix;
    struct surveyed *after = &recoded->surveyed[AFTER];
    if (review->plan.problems.count)
        return true;
    if (!find_recoded(&review->plan, prefix, &recoded->is_recoded))
        return false;
    /* files.c warns of the settings that a source has lost by being opened dense. */
    if (!recoded->is_recoded && (!has_new_settings || review->plan.source->is_dequantised))
        return true;
    if (!component_model_build(&recoded->view, &review->plan, component))
        return false;
    bool is_read = surveyed_read(after, &recoded->view.model,
                                 (struct config_files){read_after, review, prefix}, NULL);
    if (!is_read && last_error()->code != EINVAL)
        return false;
    /* Whoever writes codes and their settings by hand is taken to mean them. */
    if (!recoded->is_recoded && (!is_read || after->survey.groups.count))
        return true;
    bool saves_config = review->saves_files && config_is_its_own(&review->companions);
    if (!is_read || !agreement_check_coded(after) ||
        (saves_config && !agreement_check_config(after)))
        return last_error()->code == EINVAL && warn(review, prefix);
    return !recoded->is_recoded || find_dense_models(recoded, review, component) ||
           last_error()->code == EINVAL;
}

void recoded_free(struct recoded *recoded)
{
    model_free(&recoded->stacked);
    for (enum moment moment = 0; moment < MOMENTS; moment++) {
        model_free(&recoded->decoded[moment]);
        surveyed_free(&recoded->surveyed[moment]);
    }
    component_model_free(&recoded->view);
}
