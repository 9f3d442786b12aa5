/* Everything that a commit checks before it writes, so that `status` can say the same. */
#pragma once

#include "layout/layout.h"
#include "review/carrying.h"
#include "workspace/workspace.h"

struct destination {
    const char *output; /* a new path or an empty folder; NULL to replace the source */
    uint64_t shard_size;
    bool force; /* allow a model that has lost every tensor */
    enum header_room room;
    string_list carry; /* GLOBs of the other files that an output folder gets; borrowed */
};

struct review {
    struct workspace *ws;
    struct destination to;
    struct plan plan;
    struct layout layout; /* built only if the plan has no problems */
    struct companions companions;
    carried_list carried; /* by an output folder */
    bool saves_files;     /* unless the model goes into one file, away from its folder */
};

/* Where the workspace's own commits go. Needs the gate or the lock. */
struct destination review_destination(const struct workspace *ws);
enum layout_form review_form(const char *output);
/* Lays out a plan that has no problems, or finds that it has one after all. */
MUST_CHECK bool review_lay_out(struct plan *plan, struct layout *layout, struct destination to);

/* Needs the gate. Problems are no failure. Free it either way. */
MUST_CHECK bool review_build(struct review *review, struct workspace *ws, struct destination to);
void review_free(struct review *review);
#define AUTO_REVIEW CLEANUP(review_free)
