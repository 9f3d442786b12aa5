/*
 * A loaded model keeps one weight of all its experts in one parameter, and PEFT then has one pair
 * of factors for them all. A file has them so too, or each expert by itself.
 */
#pragma once

#include "merge/adapter.h"
#include "merge/merging.h"

/*
 * Gives each placed patch for experts one matrix to change: a tensor, or a run of rows of a stack.
 * A patch whose layout cannot be told gets an `obstacle`. Fails with EINVAL if the shapes differ.
 */
MUST_CHECK bool split_experts(struct adapter *adapter, const struct merging *merging);
