/* The dtype that a config states for its model. */
#pragma once

#include "arch/config.h"
#include "tensor/dtype.h"

/* The first that a config has counts. */
enum { DTYPE_KEYS = 2 };
extern const char *const dtype_keys[DTYPE_KEYS];

/* Such as "bfloat16". NULL for a dtype that no config names. */
const char *config_dtype_name(const struct dtype *dtype);
/* The dtype that a value such as "torch.float16" names, or NULL. */
const struct dtype *config_dtype_of(struct json_span value);
/* Appends `old` with that name for each dtype. Fails with EINVAL if a loader would refuse it. */
MUST_CHECK bool config_set_dtype(struct buf *new, const struct buf *old, const char *torch_name);
