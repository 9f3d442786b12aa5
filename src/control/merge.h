/* `stfs merge`, from a request to what is printed. */
#pragma once

#include "control/request.h"

enum exit_status request_merge(struct workspace *ws, const struct request *request,
                               struct buf *out);
