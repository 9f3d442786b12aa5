/*
 * All that exists only for the stages of stfs 0.1.0, which have format 1. Nothing else in this
 * folder is for use outside it.
 */
#pragma once

#include "format/pipeline_read.h"
#include "stage/stage.h"

extern const struct format_reader format_1_reader;

/*
 * Loaders prefer a usual checkpoint to a safetensors file of another name, but 0.1.0 did not. If
 * edits are staged for the file that it took from a folder, this makes that the `model`. `locate`
 * makes `stage` that of whatever `model` is at the time.
 */
MUST_CHECK bool v1_pick_model(PATH_OUT(model), const struct stage *stage,
                              bool (*locate)(void *context), void *context);

/*
 * A dequantised model may read otherwise now, or be refused. This opens the source as the stage's
 * edits need it, and sets `misreading` if that is not as it should be.
 */
MUST_CHECK struct source *v1_open_source(const struct stage *stage, source_opener *opener,
                                         const char *path, struct source_options options);
