/* The warnings that tensors keep from the edits that set them. */
#include "review/rules.h"

bool review_notes(struct review *review)
{
    struct plan *plan = &review->plan;
    VEC_EACH (tensor, &plan->tensors) {
        struct note note;
        for (const char *notes = tensor->notes; notes_next(&notes, &note);)
            if (!plan_warn(plan, note.kind, tensor->path, "%.*s", (int)note.length, note.message))
                return false;
    }
    return true;
}
