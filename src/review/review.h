/* Everything that a commit checks before it writes, so that `status` can say the same. */
#pragma once

#include "edit/cast.h"
#include "layout/layout.h"
#include "review/carrying.h"

/* When the values that no edit has read are searched for Inf and NaN. */
enum value_check {
    CHECK_NOW,
    CHECK_SOME,       /* now, as far as that is quick, since nothing is saved */
    CHECK_AS_WRITTEN, /* the writer calls review_written() */
};

struct destination {
    const char *output; /* a new path or an empty folder; NULL to replace the source */
    uint64_t shard_size;
    bool force; /* allow a model that has lost every tensor */
    enum header_room room;
    string_list carry; /* GLOBs of the other files that an output folder gets; borrowed */
    struct former_name former;
    struct cast_result *cast; /* if set, the output gets this cast of the chosen tensors */
    struct choice choice;
    bool is_translated; /* the output is made of the model and its companions, and has no layout */
    enum value_check value_check;
    warning_set accepted; /* for review_written() */
};

struct review {
    struct setup setup;
    struct destination to;
    struct workspace *ws; /* NULL if the plan is not that of one */
    struct plan plan;
    struct layout layout; /* built only if the plan has no problems */
    struct companions companions;
    carried_list carried;  /* by an output folder */
    string_list rewritten; /* the companions whose text the review itself has set */
    bool saves_files;      /* unless the model goes into one file, away from its folder */
};

/* Where the model's own commits go. */
struct destination review_destination(struct setup setup);

static inline enum layout_form review_form(const char *output)
{
    if (!output)
        return FORM_OVER_SOURCE;
    return container_of_name(output) ? FORM_ONE_FILE : FORM_FOLDER;
}

/* Lays out a plan that has no problems, or finds that it has one after all. */
MUST_CHECK bool review_lay_out(struct plan *plan, struct layout *layout, struct destination to);

/* Fills in a review that has its members up to the plan. Problems are no failure. */
MUST_CHECK bool review_plan(struct review *review);
/* The same for the plan of a workspace. Needs the gate. Free it either way. */
MUST_CHECK bool review_build(struct review *review, struct workspace *ws, struct destination to);
/* Once the layout has been written. Fails as hold_for_warnings() if it turned out to be ruined. */
MUST_CHECK bool review_written(struct review *review);
/* Only the model that the workspace's own commit would write, unjudged. Takes the lock instead. */
MUST_CHECK bool review_preview(struct review *review, struct workspace *ws);
/*
 * Appends the text that this commit would give the companion at `path` in place of its own, if any.
 * It goes by the companions as they are now, which may be newer than the preview. Takes the lock.
 */
MUST_CHECK bool review_preview_config(const struct review *preview, struct workspace *ws,
                                      const char *path, struct buf *text);
void review_free(struct review *review);
#define AUTO_REVIEW CLEANUP(review_free)
