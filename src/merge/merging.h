/* A merge under way. Private to this layer. All of it needs the gate. */
#pragma once

#include "format/quantised.h"
#include "merge/merge.h"

/* What a tensor becomes. */
struct outcome {
    struct bytes *bytes; /* NULL while it is as it was */
    struct spec spec;
    bool may_grow; /* beyond the largest value of its dtype */
};

struct merging {
    struct workspace *ws;
    const struct recipe *recipe;
    struct source_options options;
    bool dry_run;
    struct merge_result *result;
    const struct choice *choice;
    struct plan plan;
    struct arena arena;
    VEC(struct source *) opened; /* by merging_open() */

    /* For each tensor of the plan: */
    bool *chosen; /* each method leaves only those that it changes */
    struct named_spec *named;
    struct outcome *outcomes;
};

/* These two check all that they can first, and in a dry run stop there. */
MUST_CHECK bool merge_models(struct merging *merging);
MUST_CHECK bool merge_adapter(struct merging *merging);
/* Reads the outcomes that may overflow, and adds what it finds to the result. */
MUST_CHECK bool merging_count_overflows(struct merging *merging);

/* Blames the last error on the inputs. Returns false. */
bool merging_blame(struct merging *merging, enum merge_failure failure);
/* Opens a model, or an adapter's file, that has all of its tensors. */
MUST_CHECK struct source *merging_open(struct merging *merging, const char *path,
                                       struct source_options options);
/* Refuses a TARGET that has any quantised tensor, or only if that is chosen. */
MUST_CHECK bool merging_check_dense(struct merging *merging, bool only_chosen);

/* A new reference to a tensor's bytes as they are by now. */
MUST_CHECK struct bytes *merging_bytes(const struct merging *merging, size_t position);
/* Takes over the reference. Fails if it is NULL. */
MUST_CHECK bool merging_set(struct merging *merging, size_t position, struct bytes *bytes);
