/*
 * The draft does not mirror a model's companions, and holds only what differs from the disk. A
 * written file is a node at its path below .as/model. A *cover* is a node at the same path below
 * .as/was: it hides the disk's file, and its text is the fingerprint that this file had. So a
 * removed file has just a cover, a modified one has both, and an added one has no cover.
 */
#pragma once

#include "draft/change.h"
#include "format/companions/companions.h"

/* What shows at a path below .as/model. */
struct shown {
    struct node *node; /* the draft's file or folder, or NULL */
    bool on_disk;      /* the disk's shows, or as a folder shows through */
    struct stat status;
};

static inline bool shown_exists(const struct shown *shown)
{
    return shown->node || shown->on_disk;
}

static inline bool shown_is_folder(const struct shown *shown)
{
    return shown->node ? node_is(shown->node, FACE_FOLDER)
                       : shown->on_disk && S_ISDIR(shown->status.st_mode);
}

/* These need the gate or the lock. The path "" is .as/model itself. */
struct node *companion_node(const struct draft *draft, const char *path);
bool companion_is_covered(const struct draft *draft, const char *path);

/* The rest needs the gate. */
MUST_CHECK bool companion_look(struct shown *shown, const struct draft *draft,
                               struct companions *companions, const char *path);
/* Adds the effect that covers what the disk shows there, if anything. */
MUST_CHECK bool companion_cover(struct change *change, const struct companions *companions,
                                const char *path, const struct shown *shown);
/* Adds the effect that puts a file with these bytes there, or with NULL a folder. */
void companion_put(struct change *change, const char *path, struct expr *bytes, mode_t mode);
/* The path of its node, kept in the change. */
const char *companion_node_path(struct change *change, const char *path);

/* Adds the effects that bring back the disk's file there, or its lack of one. */
void companion_restore(struct change *change, const struct draft *draft, const char *path);
