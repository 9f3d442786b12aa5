/* Gemma 4, whose layers differ in their sizes. */
#pragma once

#include "family/family.h"

extern const struct family_extras gemma4_extras;
