/* Staging a conversion of many tensors, as one step. Takes the locks that it needs. */
#pragma once

#include "format/cast_report.h"
#include "workspace/choice.h"

/* Start with the report's `to`, and zeros. */
struct cast_result {
    struct cast_report report;
    string_list names;
    struct arena arena;
};
void cast_result_free(struct cast_result *result);

/* Casts the floating-point tensors that are chosen. */
MUST_CHECK bool cast_tensors(struct workspace *ws, const struct choice *choice,
                             struct cast_result *result);
