/* Finding what a journal has defined by its number. */
#pragma once

#include "base/map.h"

/* All zeros is an empty one. It does not own the items. */
struct numbered {
    VEC(void *) items;
    struct map by_number;
    struct arena arena;
};

/* NULL if nothing has this number. */
void *numbered_find(const struct numbered *numbered, uint64_t number);
/* Fails with EINVAL if the number is 0, out of range or taken. */
MUST_CHECK bool numbered_add(struct numbered *numbered, uint64_t number, void *item);
void numbered_free(struct numbered *numbered);
