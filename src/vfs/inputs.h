/*
 * A file that is written into a view's folder is a real, staged file under the same path in the
 * tree: an input. It hides the view of that name until it has been imported, and is then spent.
 */
#pragma once

#include "draft/draft.h"
#include "view/view.h"

/* A name in a folder of a view. */
struct view_place {
    const struct view_format *format;
    struct node *folder; /* the model's folder that the view's folder mirrors */
    const char *name;
};

extern const struct view_format bin_view;

/* The NAME.bin that a name in a view's folder stands for. Fails with ENOENT for any other name. */
MUST_CHECK bool place_data_name(struct view_place place, PATH_OUT(data));
/* The other way round. */
MUST_CHECK bool view_file_name(const struct view_format *format, const char *data, PATH_OUT(name));

/* The rest needs the gate or the lock. */
/* If the place is NAME@SELECTOR and no tensor has that name: the NAME.bin, perhaps a symlink. */
struct node *place_part(const struct draft *draft, struct view_place place, PATH_OUT(selector));
/* The NAME.bin that the place stands for, whole or in part. It may be a symlink, or NULL. */
struct node *place_tensor(const struct draft *draft, struct view_place place);
/* The real folder that holds the inputs of a place's folder, or NULL. */
struct node *place_input_folder(const struct draft *draft, struct view_place place);
/* The input that shows there, or NULL. Needs the lock. */
struct node *place_input(const struct draft *draft, struct view_place place);
/* The path that an input would have there. Fails if none can be made. */
MUST_CHECK const char *place_input_path(const struct draft *draft, struct view_place place,
                                        struct arena *arena);
/* Fails with ENOENT if the model's folder is gone. */
MUST_CHECK bool place_of_input(struct view_place *place, const struct draft *draft,
                               const struct node *input);
