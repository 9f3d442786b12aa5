/* What can be said of a quantised source without decoding it. */
#pragma once

#include "format/source.h"

struct quant_summary {
    bool is_quantised;
    char schemes[128];         /* such as "fp8-block, mxfp4"; the config's method if `problem` */
    uint64_t weights;          /* how many are quantised */
    uint64_t dense_parameters; /* of the whole model */
    char problem[1024];        /* why -o dequantize would refuse it, or empty */
};

/* A source that was opened with -o dequantize is not quantised. Fails only on I/O or memory. */
MUST_CHECK bool quant_summarise(struct quant_summary *summary, const struct source *source);

/* These append nothing unless it is quantised: a member of an object, and lines of a listing. */
void buf_quant_json(struct buf *out, const struct quant_summary *summary);
void buf_quant_rows(struct buf *out, const struct quant_summary *summary);

/* Gives a notice that points to -o dequantize, if the source is quantised. */
void quant_advise(const struct source *source, const char *otherwise);
