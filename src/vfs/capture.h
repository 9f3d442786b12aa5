/*
 * A tensor as a view sees it at one moment. It is taken under the lock and read without it, since
 * an edited NAME.json takes I/O.
 */
#pragma once

#include "draft/slot.h"

/* All zeros is an empty one. */
struct capture {
    struct slot slot;
    struct source *source;
    uint64_t version;
    int64_t mtime;
    struct description found; /* after capture_read() */
    struct arena arena;
};

/* `data` is a NAME.bin that is a file. Needs the gate or the lock. */
MUST_CHECK bool capture_take(struct capture *capture, const struct draft *draft,
                             const struct node *data);
/* As slot_describe(), but the message names the file. */
MUST_CHECK bool capture_read(struct capture *capture);
/* The lock must not be held. */
void capture_free(struct capture *capture);
#define AUTO_CAPTURE CLEANUP(capture_free)

/* The NAME.bin that a node is or leads to, or NULL. Takes NULL too. Needs the gate or the lock. */
const struct node *tensor_behind(const struct draft *draft, struct node *node);

/*
 * A value that differs whenever a view of the tensor may, or 0 if `node` leads to none. Takes NULL
 * too. Needs the gate or the lock.
 */
uint64_t tensor_version(const struct draft *draft, struct node *node);
