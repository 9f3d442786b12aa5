/*
 * A tensor as a view sees it at one moment. It is taken under the lock and read without it, since
 * an edited NAME.json takes I/O.
 */
#pragma once

#include "draft/slot.h"

/* All zeros is an empty one. */
struct sighting {
    struct slot slot;
    struct source *source;
    uint64_t version;
    int64_t mtime;
    struct description found; /* after sighting_read() */
    struct arena arena;
};

/* `data` is a NAME.bin that is a file. Needs the gate or the lock. */
MUST_CHECK bool sighting_take(struct sighting *sighting, const struct draft *draft,
                              const struct node *data);
/* As slot_describe(), but the message names the file. */
MUST_CHECK bool sighting_read(struct sighting *sighting, const struct draft *draft);
/* The lock must not be held. */
void sighting_free(struct sighting *sighting);
#define AUTO_SIGHTING CLEANUP(sighting_free)

/*
 * A value that differs whenever a view of the tensor may, or 0 if `data` leads to none. Takes NULL
 * too. Needs the gate or the lock.
 */
uint64_t tensor_version(const struct draft *draft, struct node *data);
