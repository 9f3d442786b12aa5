/* Giving a model that gains a task's head the tensors that the task's class has, and no others. */
#pragma once

#include "merge/adapter.h"
#include "merge/merging.h"

/* Drops the head that predicts tokens, and finds the prefix that a bare model's names then need. */
MUST_CHECK bool retask(struct merging *merging, const struct adapter *adapter);
