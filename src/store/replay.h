/* Reading a journal back. A tail that a crash has torn is cut off; other damage is refused. */
#pragma once

#include "store/stage.h"

/*
 * Passes each record of the attached journal to `visit`, which may stop early by setting `*stop`.
 * `same_boot` says whether the machine has been up since the record was written.
 */
typedef bool stage_visitor(void *context, struct record *record, bool same_boot, bool *stop);
MUST_CHECK bool stage_replay(struct stage *stage, stage_visitor *visit, void *context);
