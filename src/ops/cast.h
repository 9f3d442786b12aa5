#pragma once

#include "tensor/dtype.h"

/* A DTYPE as it was typed. Fails, listing the choices, unless tensors can be cast to it. */
MUST_CHECK const struct dtype *find_cast_dtype(const char *typed);
