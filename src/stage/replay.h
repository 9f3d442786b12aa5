/* Reading a journal back. A tail that a crash has torn is cut off; other damage is refused. */
#pragma once

#include "stage/stage.h"

/*
 * Passes each record of the attached journal to `visit`, which may stop early by setting `*stop`.
 * `same_boot` says whether the machine has been up since the record was written.
 */
typedef bool stage_visitor(void *context, struct record *record, bool same_boot, bool *stop);
MUST_CHECK bool stage_replay(struct stage *stage, stage_visitor *visit, void *context);

/*
 * The same, but it cuts nothing off, and goes on after each stretch of bad lines that is not the
 * first. `text` is how that begins.
 */
typedef void stage_damage_visitor(void *context, uint64_t from, uint64_t to, const char *text);
MUST_CHECK bool stage_replay_past_damage(struct stage *stage, stage_visitor *visit,
                                         stage_damage_visitor *pass_damage, void *context);
