/*
 * The one way in which a draft is edited. A change is worked out without touching anything, stored
 * as one record of the journal, and then applied. It holds effects, not intentions, so replaying it
 * needs none of the rules that made it.
 */
#pragma once

#include "draft/draft.h"

enum effect_type {
    EFFECT_SET,  /* the path gets the face, and any folders that it needs; FACE_NONE removes it */
    EFFECT_MOVE, /* as rename(2) */
    EFFECT_UNDO, /* the effects from here on take back the last step */
    EFFECT_REDO, /* they make the next undone step again */
};

struct effect {
    enum effect_type type;
    const char *path, *to;
    struct face face;
    bool in_place; /* the file stays the same one for the kernel and for those who have it open */
    struct node *spare; /* if set, the path gets this node, which the kernel knows already */
};

/* How a change enters the history. */
enum change_kind {
    CHANGE_NEW_STEP,
    CHANGE_SAME_STEP,
    CHANGE_ASIDE,     /* it concerns scratch files alone, and joins the next step */
    CHANGE_QUIET,     /* it is none of the user's, as when bytes are stored another way */
    CHANGE_UNDO_REDO, /* it is made of undos or redos */
    CHANGE_UNKEPT,    /* the history is off, so no step before it can be undone */
    CHANGE_KINDS,
};

/* All zeros is an empty one. A failure to add to it is remembered, as by `struct buf`. */
struct change {
    VEC(struct effect) effects;
    enum change_kind kind;
    const char *program, *summary; /* of a new step; without a summary, its effects give one */
    bool announce;                 /* stfs, not the kernel, asks for it */
    bool failed;
    struct arena arena;
};

/* These copy their arguments. A NULL path, from a failed allocation, fails the change. */
void change_set(struct change *change, const char *path, const struct face *face);
void change_set_in_place(struct change *change, const char *path, const struct face *face);
/* As those two, but with a detail of these fields in place of the face's own. */
void change_set_with(struct change *change, const char *path, struct face face,
                     const struct detail *fields, bool in_place);
void change_remove(struct change *change, const char *path);
void change_move(struct change *change, const char *from, const char *to);
void change_mark(struct change *change, enum effect_type undo_or_redo);
/* The file that the last effect sets is to be this node from tree_make_spare(), or NULL. */
void change_use_spare(struct change *change, struct node *spare);
/* Gives every file and symlink that it sets the present time. */
void change_touch(struct change *change);

MUST_CHECK bool change_ok(const struct change *change);
void change_free(struct change *change);
#define AUTO_CHANGE CLEANUP(change_free)

/* How much of the model applying it would concern. Needs the gate. */
enum reach change_reach(const struct change *change, const struct draft *draft);
