/* An output folder while it is being filled, under its temporary name. */
#pragma once

#include "format/companions/companions.h"
#include "layout/layout.h"

/* What the files of a commit are made of, in such a folder or beside the model. */
struct writing {
    const struct layout *layout;
    struct companions *companions; /* NULL if they are not saved */
    struct access access;          /* a new file is no more public than the model */
};

struct new_folder {
    const struct writing *writing;
    const char *path;
    struct listing subfolders; /* in the order of their making */
};

/* Where a file goes. Makes its subfolders, each no more public than the source's of that name. */
MUST_CHECK bool new_folder_place(struct new_folder *folder, const char *name, PATH_OUT(path));
/* Makes all the names in it durable. */
MUST_CHECK bool new_folder_sync(const struct new_folder *folder);
void new_folder_free(struct new_folder *folder);
