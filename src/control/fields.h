/* A request as the words of a record. */
#pragma once

#include "base/record.h"
#include "control/request.h"

/* A daemon can outlive an upgrade of the command. Any version can be ended in this way. */
#define REMOUNT_ADVICE \
    "nothing was changed; unmount it with `fusermount3 -u`, which commits, and mount it again"

/*
 * The verb's name, then a name and a value for each argument, and for each field that is set. A
 * daemon refuses a name that it does not know, so no new verb, parameter or field needs a new
 * protocol.
 */
void fields_write(struct buf *line, const struct request *request);
/* The request points into the record. */
MUST_CHECK bool fields_read(struct record *record, struct request *request);
