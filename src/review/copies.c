/* Other copies of the weights, which lack the edits, and which a loader may take instead. */
#include "arch/config.h"
#include "format/companions/names.h"
#include "format/locate/weights_hint.h"
#include "format/locate/weights_name.h"
#include "format/safetensors/header.h"
#include "review/companion_text.h"
#include "review/rules.h"
#include "review/tally.h"

struct survey {
    struct review *review;
    const char *own;   /* the name of the saved model */
    const char *named; /* the file that its config names as the weights, or NULL */
    struct tally preferred, others;
    const char *loader; /* one that prefers a copy */
};

static void survey_free(struct survey *survey)
{
    tally_free(&survey->preferred);
    tally_free(&survey->others);
}

static bool is_mistrals(const char *name)
{
    return names_consolidated_weights(name) && strstr(name, SAFETENSORS_SUFFIX);
}

/*
 * Which loader, given the folder, takes `copy` and not the model. Weights of a variant, or under a
 * name that no loader looks for, are only ever loaded on purpose.
 */
static const char *find_preferring_loader(const struct survey *survey, const char *copy)
{
    struct weights_name ours, theirs;
    bool is_usual = weights_name_parse(&ours, survey->own) && ours.is_usual;
    bool is_default = is_mistrals(survey->own) || (is_usual && !*ours.variant);
    bool is_named = survey->named && str_eq(survey->named, survey->own);
    if (is_default && survey->named && str_eq(survey->named, copy))
        return "transformers, by the config's transformers_weights,";
    if (strchr(copy, '/'))
        return NULL;
    if ((is_default || is_named) && is_mistrals(copy) && !is_mistrals(survey->own))
        return "vLLM";
    if (survey->named || !weights_name_parse(&theirs, copy) || !theirs.is_usual)
        return NULL;
    if (is_mistrals(survey->own))
        return *theirs.variant ? NULL : "transformers";
    if (!is_usual || !str_eq(ours.variant, theirs.variant) ||
        weights_name_rank(&theirs) > weights_name_rank(&ours))
        return NULL;
    return starts_with(copy, "diffusion") ? "diffusers" : "transformers";
}

static bool sort_copy(void *context, const char *path, const struct companion *found)
{
    struct survey *survey = context;
    if (found->fate != FATE_COPY || str_eq(path, survey->own))
        return true;
    const char *loader = find_preferring_loader(survey, path);
    tally_add(loader ? &survey->preferred : &survey->others, path);
    if (loader)
        survey->loader = loader;
    return true;
}

static bool sort_copies(struct survey *survey)
{
    struct review *review = survey->review;
    if (!review->to.output)
        return companions_walk(&review->companions, "", sort_copy, survey);
    VEC_EACH (file, &review->carried)
        if (!S_ISDIR(file->found.status.st_mode))
            sort_copy(survey, file->path, &file->found);
    return true;
}

bool review_copies(struct review *review)
{
    struct plan *plan = &review->plan;
    CLEANUP(survey_free) struct survey survey = {review, layout_model_name(&review->layout)};
    AUTO_BUF struct buf config = {0};
    struct weights_hint hint;
    if (!plan_changes_tensors(plan))
        return true;
    if (!companion_text(review, CONFIG_FILE, AFTER, &config) || !weights_hint_parse(&hint, &config))
        return false;
    survey.named = *hint.name ? hint.name : NULL;
    if (!sort_copies(&survey) || !buf_ok(&survey.preferred.names) || !buf_ok(&survey.others.names))
        return false;
    if (survey.preferred.count &&
        !plan_warn(plan, WARNING_SHARING, survey.own,
                   "%s would load another copy of the weights, which lacks these edits: %s; %s",
                   survey.loader, survey.preferred.names.data,
                   review->to.output ? "leave that out of -o carry"
                                     : "move that out of the folder, or save with `stfs commit -o "
                                       "output=PATH`, which leaves it behind"))
        return false;
    return !survey.others.count ||
           plan_notice(plan, "other copies of the weights will lack these edits (%zu): %s",
                       survey.others.count, survey.others.names.data);
}
