/* Copying a tensor into the stage, where edit upon edit has made it slow to read. Needs the gate.
 */
#pragma once

#include "plan/plan.h"

/* The plan gets the copy, so that all later uses take that too. Adds its size to `*total`. */
MUST_CHECK bool store_planned(struct staged_store *store, struct planned *tensor, uint64_t *total);
void tell_of_storing(uint64_t total);
