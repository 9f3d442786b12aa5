/* A request as the words of a record. */
#pragma once

#include "base/record.h"
#include "control/request.h"

/*
 * Protocol 2: the verb's name, then a name and a value for each field that is set. A daemon refuses
 * a name that it does not know, so neither a new verb nor a new field needs a new protocol.
 */
void fields_write(struct buf *line, const struct request *request);
/* The request points into the record. */
MUST_CHECK bool fields_read(struct record *record, struct request *request);

/* Protocol 1, which is all that the first release speaks: a few fields, by their position. */
bool positional_can_carry(const struct request *request);
void positional_write(struct buf *line, const struct request *request);
MUST_CHECK bool positional_read(struct record *record, struct request *request);
