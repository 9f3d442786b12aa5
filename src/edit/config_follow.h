/* Keeping config.json true to the tensors. Needs the gate. */
#pragma once

#include "arch/config_dtype.h"
#include "edit/files.h"

/*
 * Adds the effects that make the configs name `dtype`, for each component that `is_cast` marks, and
 * changes no other byte of them. It says what it does, or why it cannot.
 */
MUST_CHECK bool config_follow_cast(struct edited_files *files, const struct dtype *dtype,
                                   const bool *is_cast);

/* The config beside an adapter, a projector or a lone shard speaks of another model. */
bool config_is_its_own(const struct companions *companions);
