/* Which tensors of the source the planned ones are made of, and how. */
#pragma once

#include "plan/plan.h"

struct lineage {
    const struct tensor *from; /* the first of them; NULL if all its bytes came from elsewhere */
    bool is_cast;              /* bytes of the source were converted */
    bool is_rearranged;        /* sliced, joined or transposed */
    bool is_written;           /* some bytes, or all, came from the user or another model */
    bool is_recoded; /* a step has quantised them, or made them dense; `from` is then NULL */
};

struct lineages {
    struct lineage *of; /* for each tensor of the plan */
    bool *is_used;      /* for each tensor of the source, whether any of them reads it */
};

/* Reads no bytes. Free them either way. */
MUST_CHECK bool lineages_trace(struct lineages *lineages, const struct plan *plan);
void lineages_free(struct lineages *lineages);
#define AUTO_LINEAGES CLEANUP(lineages_free)
