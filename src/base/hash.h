#pragma once

#include "base/util.h"

/* XXH3. Stable across releases and machines, so it may be stored. */
uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);
uint64_t hash_string(const char *text, uint64_t seed);

/* For temporary names, and to seed hash tables so that no file can be made to fill one bucket. */
uint64_t random_u64(void);
