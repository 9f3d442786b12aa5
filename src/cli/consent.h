#pragma once

#include "base/mounts.h"
#include "control/request.h"

/*
 * On a terminal, asks before an unmount saves over the model edits that the mount only resumed.
 * Fails if the user declines.
 */
MUST_CHECK bool consent_to_resumed_edits(const struct mount_entry *mount, struct request *request);
