/* Bytes that stfs itself writes into the stage, before any file shows them. Needs the gate. */
#pragma once

#include "workspace/workspace.h"

struct intake {
    struct workspace *ws;
    struct expr *bytes; /* held */
};

/* Free it either way. Unless a change has put its bytes to use by then, they are removed. */
MUST_CHECK bool intake_begin(struct intake *intake, struct workspace *ws);
/* The same, but it starts as `base`, and stages only the blocks that are written. */
MUST_CHECK bool intake_begin_over(struct intake *intake, struct workspace *ws, struct expr *base);
void intake_free(struct intake *intake);
#define AUTO_INTAKE CLEANUP(intake_free)

struct byte_writer intake_writer(struct intake *intake);
/* Writes all that the reader has. */
MUST_CHECK bool intake_copy(struct intake *intake, const struct byte_reader *reader);
/* After the last write. With `durably`, the bytes are synced. */
MUST_CHECK bool intake_finish(struct intake *intake, bool durably);
