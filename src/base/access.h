/* Who may read a model, so that nothing that is made from it is more public than the model. */
#pragma once

#include "base/io.h"

#define ANY_GROUP ((gid_t)-1)

struct access {
    mode_t mode; /* of a file, before the umask */
    gid_t group; /* whom the group's bits are meant for, where they differ from the others' */
};
#define ACCESS_FOR_ALL ((struct access){0666, ANY_GROUP})

/* Takes away from `access` whoever may not read this file, or enter this folder. */
MUST_CHECK bool access_narrow(struct access *access, struct file file);
MUST_CHECK bool access_narrow_by_path(struct access *access, const char *path);

/* Creates a file for writing, which must not exist. Its owner may always read and write it. */
MUST_CHECK bool access_create_file(struct access access, struct file *file, const char *path);
/* A folder that is already there stays as it is. */
MUST_CHECK bool access_make_folder(struct access access, const char *path);

/* `mode` for a file in another group than the one meant: neither class gets more than the other. */
mode_t mode_for_another_group(mode_t mode);
