/* `stfs convert`: a copy to a new output, perhaps with a cast that is never staged. */
#pragma once

#include "commit/copy.h"
#include "control/request.h"
#include "open/original.h"

/* The parameters of VERB_CONVERT. Either asks for a translation; "" keeps the values as they are.
 */
enum { CONVERT_TO_GGUF, CONVERT_FROM_GGUF };

enum exit_status request_convert(struct workspace *ws, const struct request *request,
                                 struct buf *out);
enum exit_status convert_original(const struct original *original, const struct request *request,
                                  struct last_step last, struct buf *out);

/* A read-only mount shows a damaged model, which needs -o repair to be copied. Takes the lock. */
MUST_CHECK bool convert_check_damage(struct workspace *ws, const struct request *request);
