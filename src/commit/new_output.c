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

static bool check_not_cancelled(void)
{
    return !work_is_cancelled() || FAIL(EINTR, "interrupted");
}

static bool write_hidden(struct review *review, struct swap *swap)
{
    const struct layout *layout = &review->layout;
    bool written = review_form(swap->anchor) == FORM_ONE_FILE
                       ? output_new_file(layout, swap)
                       : output_new_folder(layout, swap, &review->companions, &review->carried);
    progress_end();
    return written;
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
    bool is_written = check_not_cancelled() && write_hidden(review, swap);
    bool is_ready = is_written && check_not_cancelled() &&
                    (!last.take || last.take(last.context)) && swap_prepare(swap);
    if (is_ready && check_not_cancelled() && give_name(swap)) {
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
    return review_form(review->to.output) != FORM_ONE_FILE ||
           companions_report_other_weights(&review->companions);
}

bool fail_as_unsaved(const char *target)
{
    if (last_error()->code == ENOSPC || last_error()->code == EDQUOT)
        error_append("free some space, or save elsewhere with `stfs commit -o output=PATH`");
    return FAIL_IN("%s was not saved", target);
}
