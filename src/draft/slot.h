/*
 * A slot is a tensor's name with the two faces that the directory has for it. Between commits they
 * need not agree. A slot is captured under the lock and read without it, since reading an edited
 * NAME.json takes I/O.
 */
#pragma once

#include "draft/draft.h"

struct slot {
    const char *path; /* of NAME.bin */
    struct face data;
    bool has_spec_file;    /* there is a NAME.json beside it, though perhaps a dangling symlink */
    const char *spec_path; /* of the file that this leads to, if that is not NAME.json itself */
    struct face spec;      /* FACE_NONE if there is no such file; its bytes are held */
};

/* `data` is a NAME.bin that is a file. Needs the gate or the lock. Release it either way. */
MUST_CHECK bool slot_capture(struct slot *slot, const struct draft *draft, const struct node *data,
                             struct arena *arena);
void slot_release(struct slot *slot);

/* Which tensor a slot holds. */
struct description {
    const char *name;        /* NULL if even that cannot be told */
    const struct spec *spec; /* likewise */
    uint64_t size;
    const char *culprit; /* the path to blame for a failure */
};

/*
 * Fails with EINVAL if the faces do not make a sound tensor, which is the user's to mend, and with
 * another code if they cannot be read. `source` was the draft's at the capture. What it fills in
 * lives in `arena` or in the source. The lock must not be held.
 */
MUST_CHECK bool slot_describe(const struct slot *slot, struct source *source,
                              struct description *found, struct arena *arena);

/* A NAME.bin's claim to be one of the source's tensors. */
struct claim {
    const char *name;
    uint32_t origin;   /* of its face, if that is a tensor's */
    uint32_t identity; /* the result: the source's tensor that it is, or NO_ORIGIN */
};

/*
 * The one rule of identity. Each tensor of the source goes to at most one claim: to the one that
 * came from it and still has its name, or else to the first that came from it, or else to a file
 * that has its name and is no other tensor.
 */
MUST_CHECK bool claims_settle(struct claim *claims, size_t count, const struct source *source);
