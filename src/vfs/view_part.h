/* NAME@SELECTOR in a view's folder: a part of a tensor, which is found by name and never listed. */
#pragma once

#include "expr/part.h"
#include "vfs/capture.h"
#include "vfs/inputs.h"
#include "workspace/intake.h"

/* The part of a tensor that has been read, as the format shows it. A NULL `selector` takes all. */
MUST_CHECK bool capture_select(struct capture *capture, const struct view_format *format,
                               const char *selector, struct slice *slice);

/* The rest needs the gate. */
/* Fails with EINVAL if the place names a part that its tensor does not have. */
MUST_CHECK bool place_check_part(const struct draft *draft, struct view_place place);

/* Writes a file's values over a part, and leaves the whole tensor in `result`. */
MUST_CHECK bool import_part(struct workspace *ws, const struct view_format *format,
                            struct import *import, const struct part *part, struct intake *result);
