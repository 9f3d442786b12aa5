/*
 * Which modules of a model are dense and which are quantised, and the lists that tell a loader so.
 * Loaders rename modules and add some that no file has, so a list needs patterns besides names.
 */
#pragma once

#include "quant/group.h"

/* The group of the modules that are being quantised, and of old ones whose config has no groups. */
#define NEW_GROUP "new group"
#define OLD_GROUP "old group"

struct module_state {
    const char *name;
    const char *group; /* NULL if it is dense */
};

/* All zeros is an empty one. */
struct module_states {
    VEC(struct module_state) modules;
    struct arena arena;
};
void states_free(struct module_states *states);
#define AUTO_STATES CLEANUP(states_free)

/* The length of the name of the module that has this weight. */
size_t module_length(const char *weight);

/* These take the names of weights. A dense tensor that no loader would quantise is left out. */
MUST_CHECK bool states_add_dense(struct module_states *states, const char *name, size_t rank);
MUST_CHECK bool states_add_quantised(struct module_states *states, const struct group *group);
MUST_CHECK bool states_add_new(struct module_states *states, const char *name);

/* Refuses a mixture that no loader reads, and tells of one that vLLM refuses. */
MUST_CHECK bool states_check(const struct module_states *states, bool vllm_reads_it);

/* These append entries to a list. Each pattern is one for Python's re.match(), behind `mark`. */
MUST_CHECK bool states_put_dense_names(struct buf *out, const struct module_states *states);
MUST_CHECK bool states_put_patterns(struct buf *out, const struct module_states *states,
                                    const char *group, const char *mark);
