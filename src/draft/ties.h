/* The effects that keep ties true when their tensors move. All of it needs the gate. */
#pragma once

#include "draft/change.h"

/* The entries that have been typed into `__metadata__.json`, read once for each version of it. */
struct typed_ties {
    uint64_t version;
    VEC(struct pair) by_value;
    struct arena arena;
};
void typed_ties_free(struct typed_ties *typed);
/* Brings them up to date. */
MUST_CHECK bool ties_read_typed(struct typed_ties *typed, const struct draft *draft);

/*
 * A tie that was only typed has no symlink that could follow its tensor, or dangle. So it gets one
 * when the NAME.bin `data` goes to `new_path`, or with NULL goes away.
 */
MUST_CHECK bool ties_link_typed(struct change *change, const struct draft *draft,
                                struct typed_ties *typed, const struct node *data,
                                const char *new_path);

/* After the effect that moves `node` to `to`: mends the ties that this would break. */
MUST_CHECK bool ties_follow_move(struct change *change, const struct draft *draft,
                                 struct node *node, const char *to);

/* Adds the effect that points the symlink `link`, which will be at `path`, to `target`. */
void ties_point(struct change *change, const struct face *link, const char *path,
                const char *target);

/* Adds the effects that make the NAME.bin at `path`, and its NAME.json, a tie to `target`. */
MUST_CHECK bool ties_add(struct change *change, const char *path, const char *target);
/* Sets the path of each tie's NAME.bin under its name. */
MUST_CHECK bool ties_find_paths(struct metadata *paths, const struct draft *draft,
                                struct arena *arena);

/* A tie that has just lost its name, as `cp --remove-destination` removes it before it creates. */
struct ended_tie {
    char *path;
    struct detail *detail; /* with the dtype and shape of its tensor */
    uint64_t generation;   /* the draft's, once the tie had gone */
};
void ended_tie_free(struct ended_tie *ended);
#define AUTO_ENDED_TIE CLEANUP(ended_tie_free)
/* Before `node` goes. Leaves `ended` empty unless that is a tie to a sound tensor. Takes NULL. */
MUST_CHECK bool ties_note_end(struct ended_tie *ended, const struct draft *draft,
                              struct node *node);
/* After the effect that puts a new file at the path of that tie: gives it the dtype and shape. */
MUST_CHECK bool ties_hand_on_spec(struct change *change, const struct draft *draft,
                                  const struct ended_tie *ended);

/*
 * After the effect that gives the NAME.bin at `path` this face: a file in a tie's place gets a copy
 * of the NAME.json that it shared, and a new tie gives such a copy up. `leaving` may be a node that
 * the change takes away.
 */
MUST_CHECK bool ties_match_spec(struct change *change, const struct draft *draft, const char *path,
                                const struct face *face, const struct node *leaving);

/*
 * Fails with EINVAL if another tensor reads its dtype and shape through a symlink to `spec_file`,
 * unless `is_exempt`, which may be NULL, says so of that tensor's NAME.bin.
 */
MUST_CHECK bool ties_check_unshared(const struct draft *draft, const struct node *spec_file,
                                    bool (*is_exempt)(const struct node *data, void *context),
                                    void *context);
