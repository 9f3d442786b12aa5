#include "commit/copy.h"

#include "commit/translated.h"
#include "format/gguf/gguf.h"
#include "review/hold.h"
#include "review/rules.h"
#include "workspace/command.h"

static struct destination destination_of(struct setup setup, struct destination asked)
{
    struct destination own = review_destination(setup);
    asked.room = own.room;
    asked.value_check = CHECK_AS_WRITTEN;
    asked.former = own.former;
    if (!asked.carry.count)
        asked.carry = own.carry;
    return asked;
}

static bool passes(struct review *review, warning_set accepted)
{
    review->to.accepted = review->setup.options->accepted | accepted;
    if (source_is_gguf(review->plan.source) && !review->to.is_translated &&
        !gguf_check_output(review->plan.source, review->to.output))
        return false;
    if (!new_output_check_free(review->setup, review->to.output) || !review_plan(review))
        return false;
    return hold_for_problems(&review->plan) &&
           hold_for_warnings(&review->plan, review->to.accepted) && review_checksums(review) &&
           announce_saving(review);
}

static bool save(struct review *review, bool has_plan, struct copy_request how)
{
    CLEANUP(swap_free) struct swap swap = {.anchor = how.to.output};
    CLEANUP(translated_free) struct translated translated = {0};
    review->to.is_translated = how.translation.direction != NO_TRANSLATION;
    /* Only the writer of this very plan watches its values. */
    if (how.only_tell || review->to.is_translated)
        review->to.value_check = how.only_tell ? CHECK_SOME : CHECK_NOW;
    if (!has_plan || !passes(review, how.accepted))
        return fail_as_unsaved(swap.anchor);
    if (review->to.is_translated) {
        if (!translated_build(&translated, review, how.translation) ||
            !announce_saving(&translated.review))
            return fail_as_unsaved(swap.anchor);
        review = &translated.review;
    }
    if (how.only_tell) {
        how.only_tell(how.context, &review->layout);
        return true;
    }
    review->layout.umask = how.umask;
    if (new_output_save(review, &swap, how.last))
        return true;
    return swap.switched ? FAIL_IN("%s is whole, but may not survive power loss", swap.anchor)
                         : fail_as_unsaved(swap.anchor);
}

bool copy_source(struct setup setup, struct source *source, struct copy_request how)
{
    AUTO_REVIEW struct review review = {setup, destination_of(setup, how.to)};
    return save(&review, plan_of_source(&review.plan, source), how);
}

bool copy_draft(struct setup setup, struct draft *draft, struct copy_request how)
{
    AUTO_REVIEW struct review review = {setup, destination_of(setup, how.to)};
    return save(&review, plan_build(&review.plan, draft), how);
}

bool copy_workspace(struct workspace *ws, struct copy_request how)
{
    AUTO_GATE struct workspace *entered = command_begin(ws) ? ws : NULL;
    if (!entered || (!workspace_options(ws)->read_only && !workspace_check_usable(ws)))
        return false;
    struct setup setup = workspace_setup(ws);
    AUTO_REVIEW struct review review = {setup, destination_of(setup, how.to), ws};
    return save(&review, plan_build(&review.plan, workspace_draft(ws)), how);
}
