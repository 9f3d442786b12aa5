/* Edits that stfs 0.1.0 staged on a dequantised model which now reads otherwise, or is refused. */
#pragma once

#include "format/pipeline_read.h"
#include "stage/stage.h"

/* Opens the source as the stage's edits need it, and sets `misreading` if that is not as it should
 * be. */
MUST_CHECK struct source *open_for_edits(const struct stage *stage, source_opener *opener,
                                         const char *path, struct source_options options);
