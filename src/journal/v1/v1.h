/*
 * All that exists only for the stages of stfs 0.1.0, which have format 1. Nothing else in this
 * folder is for use outside it.
 *
 * Such edits must find the source as 0.1.0 read it, also once they are stored in format 2. The
 * readers lie below this layer, so they have these switches for it, and no others:
 *
 *   source_options.as_released  No ties from an index, and no "format" beside new ties.
 *   source_options.unrefined    A quantised model goes by its shapes and usual settings alone.
 *   `late`                      Marks what 0.1.0 missed in a checkpoint, and no fingerprint covers.
 *   swap.is_of_release_1        Names the hidden files of a commit that 0.1.0 left unfinished.
 *
 * Only this folder sets the first two.
 */
#pragma once

#include "journal/journal.h"

/* Whether the journal that has been read is of format 1. */
static inline bool v1_wrote(const struct stage *stage)
{
    return stage->format == 1;
}

extern const struct format_reader format_1_reader;

/*
 * Loaders prefer a usual checkpoint to a safetensors file of another name, but 0.1.0 did not. If
 * edits are staged for the file that it took from a folder, this makes that the `model`. `locate`
 * makes `stage` that of whatever `model` is at the time.
 */
MUST_CHECK bool v1_pick_model(PATH_OUT(model), const struct stage *stage,
                              bool (*locate)(void *context), void *context);

/*
 * Opens the source as the edits under `head` need it. A dequantised model may read otherwise now,
 * or be refused, and then `misreading` says so.
 */
MUST_CHECK struct source *v1_open_source(const struct stage *stage, const struct journal_head *head,
                                         const char *path, struct source_options options);
