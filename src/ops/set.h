/* Making tensors of parts of others, as one step. Takes the locks that it needs. */
#pragma once

#include "edit/choice.h"

struct set_request {
    const string_list *operands; /* NAME, then the PARTs */
    const string_list *paths;    /* for each, its NAME.bin if it was typed as a path, or "" */
    int64_t axis;
    bool has_axis;
    struct choice choice; /* it has no globs */
};

struct set_tensor {
    const char *name;
    const struct spec *spec;
    enum { SET_ADDED, SET_REPLACED, SET_UNTIED } outcome;
    bool is_as_before; /* its one PART is all of itself */
};

/* All zeros is an empty one. */
struct set_result {
    VEC(struct set_tensor) tensors;
    uint64_t stored_size; /* of the PARTs that were copied into the stage, to keep reads quick */
    struct arena arena;
};
void set_result_free(struct set_result *result);

/* Fails with ERANGE if the request does not fit the model. */
MUST_CHECK bool set_tensors(struct workspace *ws, const struct set_request *request,
                            struct set_result *result);
