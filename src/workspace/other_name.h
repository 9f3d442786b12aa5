/* A stage that was made through another name of the model's file. */
#pragma once

#include "workspace/workspace.h"

struct other_name {
    char path[PATH_MAX]; /* empty if the edits were made by the name that is open */
    bool leads_here;     /* it has not been moved or removed since */
    bool has_other_folder;
};

MUST_CHECK bool other_name_find(struct other_name *other, const struct workspace *ws);
/* Fails, saying which name to give. */
bool other_name_refuse(const struct other_name *other, const struct workspace *ws);
