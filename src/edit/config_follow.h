/* Keeping config.json true to the tensors. Needs the gate. */
#pragma once

#include "plan/files.h"
#include "workspace/workspace.h"

/*
 * Adds the effects that make the configs name `dtype`, for each component that `is_cast` marks, and
 * changes no other byte of them. It says what it does, or why it cannot.
 */
MUST_CHECK bool config_follow_cast(struct change *change, struct workspace *ws,
                                   const struct dtype *dtype, const bool *is_cast, bool dry_run);

/* Appends `old` with that name for each dtype. Fails with EINVAL if it is malformed. */
MUST_CHECK bool config_set_dtype(struct buf *new, const struct buf *old, const char *torch_name);

/* The config beside an adapter, a projector or a lone shard speaks of another model. */
bool config_is_its_own(const struct companions *companions);

/* Such as "bfloat16". NULL for a dtype that no config names. */
const char *config_dtype_name(const struct dtype *dtype);
/* The dtype that a value such as "torch.float16" names, or NULL. */
const struct dtype *config_dtype_of(struct json_span value);
