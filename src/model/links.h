/* Keeping a tie pointed at its tensor when either of them is renamed, and ending one. */
#pragma once

#include "model/workspace.h"

struct follower {
    struct node *link; /* NULL to skip it */
    struct node *target;
};
typedef VEC(struct follower) follower_list;

/* Before `moving` is renamed: the ties that this could break. */
MUST_CHECK bool links_find_followers(const struct workspace *ws, const struct node *moving,
                                     follower_list *found);
/* Afterwards: mends those that it did break. */
MUST_CHECK bool links_follow(struct workspace *ws, const follower_list *found);

/*
 * For a node that has just got its name. A file in the place of a tie's NAME.bin gets a copy of the
 * NAME.json that it shared, and a new tie gives such a copy up.
 */
MUST_CHECK bool links_match_spec(struct workspace *ws, const struct node *data);
/* For a change to a NAME.json that would reinterpret another tensor too. Returns false. */
bool fail_as_half_untied(const struct node *data, const struct node *link,
                         const struct node *shared);
