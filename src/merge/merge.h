/* Staging a merge of an adapter, or of other models, as one step. Needs the gate. */
#pragma once

#include "edit/choice.h"
#include "edit/files.h"
#include "edit/rework.h"
#include "merge/recipe.h"

/* Start with zeros. */
struct merge_result {
    string_list merged;
    size_t left_alone;     /* chosen, but not of a dtype that can be merged */
    size_t left_out;       /* of the inputs' tensors: not chosen, or not in TARGET */
    string_list must_stay; /* the files that the stage could not keep for itself */
    uint64_t overflowed;   /* values that became Inf or NaN */
    string_list overflowed_in;
    struct arena arena;
};
void merge_result_free(struct merge_result *result);

/*
 * Adds the effects to the change of `files`, or to `rework`. Takes over the plan of the draft, and
 * may leave a new one. `options` say how to open the other models. An input that repeats another
 * loses its weight.
 */
MUST_CHECK bool merge_into(struct workspace *ws, struct plan *plan, struct recipe *recipe,
                           const struct choice *choice, struct source_options options,
                           struct edited_files *files, struct rework *rework,
                           struct merge_result *result);
