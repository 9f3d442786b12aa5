/* `stfs set` and `stfs rename`: from a request to what they print. */
#pragma once

#include "control/request.h"

enum exit_status run_set(struct workspace *ws, const struct request *request, struct buf *out);
enum exit_status run_rename(struct workspace *ws, const struct request *request, struct buf *out);
