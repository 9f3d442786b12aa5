/* Finding values that are too large for F16, which no other dense dtype is narrow enough to have.
 */
#pragma once

#include "format/quant/group.h"

/* Reads the scales, and the codes only where those allow such a value. */
MUST_CHECK bool range_is_passed(const struct group *group, bool *is_passed);
