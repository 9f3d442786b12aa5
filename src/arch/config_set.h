/* Changing one setting of a config, and no other byte of it. */
#pragma once

#include "arch/config.h"

/*
 * Gives `key` the value `json`, adds it as the last member, or with NULL removes it. `object` is
 * the keys that lead to it, such as "thinker_config.text_config", or "" for the top. The value is
 * laid out as the text is. Fails with EINVAL if a loader would refuse the text, or if it has no
 * such object.
 */
MUST_CHECK bool config_set(struct buf *text, const char *object, const char *key, const char *json);
