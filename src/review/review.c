#include "review/review.h"

#include "arch/config.h"
#include "base/copy.h"
#include "plan/files.h"
#include "review/adapter_settings.h"
#include "review/rules.h"

static struct former_name former_name_of(struct setup setup)
{
    if (setup.output_state == OUTPUT_IS_FILE)
        return (struct former_name){path_name(setup.model), setup.folder_was_named};
    return (struct former_name){setup_is_whole_view(setup) ? setup.viewed->saved_as : NULL, true};
}

struct destination review_destination(struct setup setup)
{
    const struct model_options *options = setup.options;
    return (struct destination){setup.output_state == OUTPUT_PENDING ? setup.output : NULL,
                                options->shard_size,
                                .room = options->in_place ? ROOM_KEEP : ROOM_NONE,
                                .carry = options->carry, .former = former_name_of(setup)};
}

static struct layout_goal goal_for(const struct source *source, struct destination to)
{
    char folder[PATH_MAX];
    if (to.output || !path_real(folder, source->path))
        path_folder(folder, to.output ? to.output : source->path);
    else
        path_folder(folder, folder);
    return (struct layout_goal){
        review_form(to.output),     to.output ? path_name(to.output) : NULL,       to.shard_size,
        folder_clone_block(folder), to.output && to.room ? ROOM_FOR_ALL : to.room, to.former};
}

bool review_lay_out(struct plan *plan, struct layout *layout, struct destination to)
{
    if (!review_components(plan, to.force))
        return false;
    if (review_form(to.output) == FORM_ONE_FILE && !embed_adapter_config(plan))
        return false;
    if (plan->problems.count || layout_build(layout, plan, goal_for(plan->source, to)))
        return true;
    return plan_blame(plan, plan->metadata_changed ? METADATA_FILE : ".");
}

static bool lay_out(struct review *review)
{
    return review_lay_out(&review->plan, &review->layout, review->to);
}

/* What must be true of a commit for a rule to apply to it. */
enum condition {
    ALWAYS = 0,
    OVER_SOURCE = 1 << 0,
    TO_OUTPUT = 1 << 1,
    WITH_FILES = 1 << 2, /* the companions are saved too */
    WITHOUT_FILES = 1 << 3,
    SOUND = 1 << 4, /* no rule above has found a problem */
    OF_WORKSPACE = 1 << 5,
    AS_IT_IS = 1 << 6, /* it is not translated */
};

// clang-format off
static const struct {
    review_rule *apply;
    unsigned conditions;
} rules[] = {
    {review_writers,          OF_WORKSPACE},
    {review_files,            ALWAYS},
    {review_file_links,       OVER_SOURCE | WITH_FILES | SOUND},
    {review_added_components, ALWAYS},
    {review_homeless_files,   WITHOUT_FILES},
    {review_cast,             SOUND},
    {review_ggml_limits,      ALWAYS},
    {review_carrying,         TO_OUTPUT | WITH_FILES | AS_IT_IS},
    {review_origin,           TO_OUTPUT | WITH_FILES},
    {review_old_folder,       TO_OUTPUT | WITH_FILES | AS_IT_IS},
    {review_config,           ALWAYS},
    {review_notes,            ALWAYS},
    {review_merged_adapter,   ALWAYS},
    {review_scales,           SOUND},
    {review_dequantised,      SOUND},
    {review_source,           OVER_SOURCE},
    {review_emptiness,        ALWAYS},
    {review_unchecked,        SOUND},
    /* From here on, a sound plan has its layout. */
    {lay_out,                 AS_IT_IS},
    {review_other_models,     OVER_SOURCE | SOUND},
    {review_ollama_blob,      OVER_SOURCE | SOUND},
    {review_weight_links,     OVER_SOURCE | SOUND},
    {review_named_weights,    WITH_FILES | SOUND | AS_IT_IS},
    {review_copies,           WITH_FILES | SOUND | AS_IT_IS},
    {review_adapter,          SOUND},
    {review_stranded_edits,   OVER_SOURCE | SOUND},
    {review_omitted_edits,    TO_OUTPUT | OF_WORKSPACE},
};
// clang-format on

static unsigned conditions_met(const struct review *review)
{
    return (review->to.output ? TO_OUTPUT : OVER_SOURCE) |
           (review->saves_files ? WITH_FILES : WITHOUT_FILES) |
           (review->plan.problems.count ? 0 : SOUND) | (review->ws ? OF_WORKSPACE : 0) |
           (review->to.is_translated ? 0 : AS_IT_IS);
}

static bool find_companions(struct review *review)
{
    const struct source *source = review->plan.source;
    if (!setup_companions(review->setup, source, &review->companions))
        return false;
    review->saves_files = review->to.output ? review->to.is_translated ||
                                                  review_form(review->to.output) == FORM_FOLDER
                                            : str_eq(review->companions.model, source->path);
    return true;
}

bool review_preview(struct review *review, struct workspace *ws)
{
    AUTO_GLIMPSE struct glimpse now;
    workspace_glimpse(ws, &now);
    *review = (struct review){now.setup, review_destination(now.setup)};
    bool ok = plan_build(&review->plan, workspace_draft(ws)) && find_companions(review) &&
              lay_out(review);
    review->setup.output = review->to.output = NULL;
    return ok;
}

bool review_preview_config(const struct review *preview, struct workspace *ws, const char *path,
                           struct buf *text)
{
    bool may_move = preview->setup.output_state != OUTPUT_NONE || !preview->saves_files;
    if (!may_move || preview->plan.problems.count || !str_eq(path_name(path), CONFIG_FILE))
        return true;
    AUTO_GLIMPSE struct glimpse now;
    workspace_glimpse(ws, &now);
    AUTO_REVIEW struct review review = {now.setup, review_destination(now.setup)};
    if (!plan_of_companions(&review.plan, workspace_draft(ws)) || !find_companions(&review))
        return false;
    if (review.plan.source != preview->plan.source)
        return FAIL_CODE(ESTALE);
    /* An edited config that cannot be read shows as it is. */
    if (!review_named_weights_in(&review, &preview->layout) && last_error()->code == ENOMEM)
        return false;
    VEC_EACH (rewritten, &review.rewritten)
        if (str_eq(*rewritten, path))
            return read_companion_text(plan_find_file(&review.plan, path)->bytes, text);
    return true;
}

bool review_plan(struct review *review)
{
    if (!find_companions(review))
        return false;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (!(rules[i].conditions & ~conditions_met(review)) && !rules[i].apply(review))
            return false;
    return true;
}

bool review_build(struct review *review, struct workspace *ws, struct destination to)
{
    *review = (struct review){workspace_setup(ws), to, ws};
    return plan_build(&review->plan, workspace_draft(ws)) && review_plan(review);
}

void review_free(struct review *review)
{
    layout_free(&review->layout);
    free(review->carried.items);
    free(review->rewritten.items);
    companions_free(&review->companions);
    plan_free(&review->plan);
}
