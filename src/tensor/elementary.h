/*
 * exp, log and pow, since the last bit of libm's differs between machines. Each
 * works on whole vectors, so the arrays have room for that. Private to this layer.
 */
#pragma once

#include "tensor/lanes.h"
#include "tensor/operation.h"

typedef double doubles __attribute__((vector_size(sizeof(lanes)), aligned(8), may_alias));
typedef __typeof__((doubles){0} < (doubles){0}) double_masks;

/* For OP_EXP, OP_LOG and OP_POWER. */
void doubles_apply(enum operation operation, double *values, const double *exponents, size_t count);
