/*
 * One writer for each model file, and any number of *sharers*, who build an output on it.
 *
 * The lock is a byte of the file's folder, chosen by the file's name. So it writes nothing, needs
 * no more than read permission, outlives the rename that a commit does, covers an output that does
 * not exist yet, and dies with its process. A second byte says that the holder is an idle mount,
 * which will not let go by itself, rather than a commit, which is worth waiting for. Sharers
 * have two such bytes of their own. They keep no writer out, but its commit asks for them.
 */
#pragma once

#include "base/io.h"
#include "base/map.h"

struct held_lock {
    int folder;
    uint64_t byte;
    bool is_share;
};

/* All zeros holds nothing. */
struct locks {
    VEC(struct held_lock) held;
    VEC(int) folders;
    struct map folder_by_path, held_paths;
    struct arena arena;
    bool idle;
};

/* Waits for a running commit of `path`. Fails with EBUSY if it is mounted for writing. */
MUST_CHECK bool locks_take(struct locks *locks, const char *path);
/* Waits for a running commit of `path` too. A later one will find the share. */
MUST_CHECK bool locks_share(struct locks *locks, const char *path);
void locks_drop_shares(struct locks *locks);
void locks_set_idle(struct locks *locks, bool idle);
void locks_release(struct locks *locks);

/* Whether a process has the right to write `path`, or shares it. `own`, if any, do not count. */
bool locks_are_owned_by_others(const struct locks *own, const char *path);
bool locks_are_shared_by_others(const struct locks *own, const char *path);
/* Whether any mount or command, this one included, does either. */
bool locks_are_taken(const char *path);

/* Waits for a running commit of `path`, over it or to an output. The caller holds no lock on it. */
void locks_wait_for_commit(const char *path);
