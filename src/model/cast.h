/* Staging a conversion of many tensors. Takes the locks that it needs. */
#pragma once

#include "format/cast_report.h"
#include "model/workspace.h"

/* Casts the floating-point tensors that match; no globs match all. ENOENT if one finds none. */
MUST_CHECK bool cast_tensors(struct workspace *ws, const struct dtype *to, const string_list *globs,
                             struct cast_report *report);
