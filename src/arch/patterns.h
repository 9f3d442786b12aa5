#pragma once

#include "base/util.h"

/*
 * Single spaces separate the patterns, in which * stands for any text. A ~ at the start stands for
 * any whole parts of a name, or none, and the rest of such a pattern is plain text.
 */
bool matches_any(const char *patterns, const char *text);
