/* Settings of a quantisation that stfs must understand, or else refuse. */
#pragma once

#include "arch/config.h"

/* These fail unless it is a number from 1 to 2^32, or a list of at most `limit` such. */
MUST_CHECK bool settings_count(const struct settings *settings, const char *key, uint64_t *count);
MUST_CHECK bool settings_counts(const struct settings *settings, const char *key, uint64_t *counts,
                                size_t limit, size_t *length);
/* Fails unless the value is a string among `choices`, which spaces separate. */
MUST_CHECK bool settings_expect(const struct settings *settings, const char *key,
                                const char *choices);
/* The same, but it may also be absent, false or empty. */
MUST_CHECK bool settings_allow(const struct settings *settings, const char *key,
                               const char *choices);
/* Fails, naming the key and its value as a variant that stfs does not know. */
bool settings_refuse(const struct settings *settings, const char *key);
