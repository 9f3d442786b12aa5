/* What each key of an adapter's config, or of its metadata, means for its change. */
#pragma once

#include "base/util.h"

/* Whether a key of the config only tells how the adapter was started, trained or stored. */
bool field_is_harmless(const char *key);
/* A loader needs such a key to make room for the tensors, but a merge has their own names. */
bool field_is_told_by_tensors(const char *key);
/* Why a key that is set rules out a merge, or NULL if stfs knows of no such cause. */
const char *field_obstacle(const char *key);
/* Whether the way to start a training leaves the base's weights as they are. */
bool start_is_harmless(const char *start);
/* Whether an entry of the metadata that stfs does not read might bear on the scale. */
bool entry_may_scale(const char *key, const char *value);
