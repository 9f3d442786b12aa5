#pragma once

#include "base/util.h"

/* Single spaces separate the patterns, in which * stands for any text. */
bool matches_any(const char *patterns, const char *text);
