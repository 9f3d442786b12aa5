/* An output folder while it is being filled, under its temporary name. */
#pragma once

#include "format/companions/companions.h"

struct new_folder {
    const char *path;
    struct companions *companions;
    struct access access; /* of the model */
    string_list subfolders;
    struct map made;
    struct arena arena;
};

/* Where a file goes. Makes its subfolders, each no more public than the source's of that name. */
MUST_CHECK bool new_folder_place(struct new_folder *folder, const char *name, PATH_OUT(path));
/* Makes all the names in it durable. */
MUST_CHECK bool new_folder_sync(const struct new_folder *folder);
void new_folder_free(struct new_folder *folder);
