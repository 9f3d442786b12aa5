/*
 * The redo log of a commit in place: a list of patches, each of which says what a range of a file
 * is to hold. Its bytes follow it in the log, or lie in a data file of the stage. They never lie in
 * the model, so the log can be applied again and again, however far an earlier try has got.
 */
#pragma once

#include "stage/stage.h"

#define PATCH_LIMIT MIB

struct patch {
    uint64_t file; /* its position among the files of the commit */
    uint64_t offset, size;
    uint64_t data_id, data_offset; /* the id is 0 if the bytes are in the log */
    uint64_t old_digest, new_digest;
};

struct redo {
    struct stage *stage;
    char path[PATH_MAX], data_path[PATH_MAX];
    struct file log, data;
    uint64_t data_id; /* of `data` */
    uint64_t length;
};
#define NO_REDO ((struct redo){.log = NO_FILE, .data = NO_FILE})

MUST_CHECK bool redo_create(struct redo *redo, struct stage *stage);
/* Fails with ENOENT if there is none. */
MUST_CHECK bool redo_open(struct redo *redo, struct stage *stage, uint64_t length);
void redo_close(struct redo *redo);
MUST_CHECK bool redo_remove(const struct stage *stage);

/* Fills in the digests. Both `before` and `after` have the patch's size. */
MUST_CHECK bool redo_append(struct redo *redo, struct patch patch, const void *before,
                            const void *after);

/* Reads the patch at `*position`, and moves that on. Fails with EBADMSG if it is damaged. */
MUST_CHECK bool redo_next(struct redo *redo, uint64_t *position, struct patch *patch);
/* Reads its new bytes. Fails with EBADMSG unless they are those that were appended. */
MUST_CHECK bool redo_read(struct redo *redo, const struct patch *patch, void *data);

/* A digest of the patch's place, and of as many bytes as it has. */
uint64_t patch_digest(const struct patch *patch, const void *data);
