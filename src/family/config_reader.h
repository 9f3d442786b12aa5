/*
 * Reads one object of a config and remembers what was asked for, so that whatever is left over can
 * be refused. The first failure is recorded, and config_finish() then returns false.
 */
#pragma once

#include "arch/config.h"

/* All zeros is an empty one. The texts must outlive it. */
struct config_reader {
    struct settings own, defaults;
    struct map taken;
    bool failed;
};

void config_reader_free(struct config_reader *config);
#define AUTO_CONFIG_READER CLEANUP(config_reader_free)

static inline struct json_span span_of_text(const char *text)
{
    return (struct json_span){text, text ? strlen(text) : 0};
}

/* Its own value, even a null, or else the default. `at` is NULL for neither. Keeps `key`. */
struct json_span config_take(struct config_reader *config, const char *key);
/* These give `otherwise` for a null too. */
double config_number(struct config_reader *config, const char *key, double otherwise);
bool config_switch(struct config_reader *config, const char *key, bool otherwise);
/* Fails unless it is a list of exactly so many numbers. False, with no failure, if it is absent. */
bool config_numbers(struct config_reader *config, const char *key, double *numbers, size_t count);
/* Fails with EINVAL, unless it has failed before. Returns false. */
bool config_fail(struct config_reader *config, const char *format, ...) PRINTF(2);

/* Fails on a member of `settings` that is on, was never taken and matches no harmless pattern. */
MUST_CHECK bool config_check_rest(const struct config_reader *config,
                                  const struct settings *settings, const char *harmless);
MUST_CHECK static inline bool config_finish(const struct config_reader *config,
                                            const char *harmless)
{
    return config_check_rest(config, &config->own, harmless);
}

/* For writing one: appends the start of a member to an object whose first line is "{". */
void config_put_key(struct buf *config, const char *key);
void config_put_count(struct buf *config, const char *key, uint64_t count);
void config_put_switch(struct buf *config, const char *key, bool is_on);
/* With the fewest digits that give the F32 back, and never as an integer. */
void buf_config_real(struct buf *config, double value);
