#pragma once

#include "review/review.h"

/* Reviews the edits as a commit would. Takes the gate. */
MUST_CHECK bool review_now(struct review *review, struct workspace *ws);
