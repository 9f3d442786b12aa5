/* Taking tensors from another model, with their scales and ties. */
#pragma once

#include "parts/step.h"

struct graft_request {
    const char *other;
    const string_list *globs, *excepts;
    const string_list *prefixes; /* each is FROM=TO */
    bool only_missing;
};

/* The names in TARGET. All zeros is an empty one. */
struct graft_result {
    string_list added, replaced, removed;
    struct arena arena;
};
void graft_result_free(struct graft_result *result);

MUST_CHECK bool graft(struct graft_result *result, const struct parts_step *step,
                      const struct graft_request *request);

/* A tensor that is taken. */
struct grafted {
    const struct named_spec *tensor; /* in the other model */
    const char *name;                /* in TARGET */
    bool was_dense;                  /* TARGET has had a dense tensor of that name */
    const char *notes;
};

/*
 * graft_settings.c: lists new dense modules as such in TARGET's quantisation, and adds a note to
 * each tensor that the settings would have a loader misread.
 */
MUST_CHECK bool graft_settings_follow(const struct parts_step *step,
                                      const struct other_model *other, struct grafted *tensors,
                                      size_t count, struct arena *arena);

/* graft_towers.c: `taken` has the names of the tensors that TARGET gets. */
MUST_CHECK bool graft_towers_follow(const struct parts_step *step, const struct other_model *other,
                                    const struct map *taken);
