/* What the records in a pickle say about NumPy arrays, whose values lie in the pickle itself. */
#pragma once

#include "format/torch/torch_tensor.h"

/* Whether it is an array of numbers, of NumPy or of a library that pickles them in its own way. */
bool numpy_is_array(const struct value *value);

/* Fails with the reason why it cannot be represented. */
MUST_CHECK bool numpy_read_array(struct value *value, struct torch_tensor *tensor);
