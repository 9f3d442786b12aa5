#include "commit/new_output.h"

#include "base/report.h"
#include "commit/output.h"
#include "commit/output_companions.h"
#include "open/other_stages.h"

bool new_output_check_free(struct setup own, const char *output)
{
    if (!swap_can_create(output))
        return FAIL(EEXIST, "%s exists; choose another output", output);
    return output_check_unbound(own, output);
}

/* From the switch on, stopping would cost more than going on. */
static bool give_name(struct swap *swap)
{
    work_hold_cancellation();
    bool named = swap_switch(swap) && swap_finish(swap);
    work_allow_cancellation();
    return named;
}

bool new_output_save(struct review *review, struct swap *swap, struct last_step last)
{
    bool is_written = work_check_wanted() && output_create(review, swap);
    progress_end();
    bool is_ready = is_written && review_written(review) && work_check_wanted() &&
                    (!last.take || last.take(last.context));
    return new_output_finish(swap, is_ready);
}

bool new_output_finish(struct swap *swap, bool is_ready)
{
    if (is_ready && swap_prepare(swap) && work_check_wanted() && give_name(swap)) {
        notice("saved %s", swap->anchor);
        return true;
    }
    struct error cause = *last_error();
    if (!swap->switched && !swap_undo(swap))
        notice_last_error();
    *last_error() = cause;
    return false;
}

bool announce_saving(struct review *review)
{
    VEC_EACH (text, &review->plan.notices)
        notice("%s", *text);
    VEC_EACH (text, &review->layout.notices)
        notice("%s", *text);
    return review_form(review->to.output) != FORM_ONE_FILE || review->to.is_translated ||
           companions_report_other_weights(&review->companions);
}

bool fail_as_unsaved(const char *target)
{
    if (last_error()->code == ENOSPC || last_error()->code == EDQUOT)
        error_append("free some space, or save elsewhere with `stfs commit -o output=PATH`");
    return FAIL_IN("%s was not saved", target);
}
