/* Telling a model from a changed one between two mounts, in a way that survives `cp -a`. */
#pragma once

#include "format/source.h"

/* Each file is sampled at its start, and at up to so many places behind that. */
enum { SAMPLES_MAX = 7 };

struct fingerprint {
    uint64_t with_times, timeless;
};

/* Many shards get fewer each, since on network storage every sample is a request. */
unsigned fingerprint_samples(const struct source *source);
MUST_CHECK bool fingerprint_take(struct fingerprint *fingerprint, const struct source *source,
                                 unsigned samples);
