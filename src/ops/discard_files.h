/* What `stfs discard` means for companions, whose patterns start with .as/model/. Needs the gate.
 */
#pragma once

#include "ops/discard.h"

/* A choice, sorted by what its patterns name. Free it either way. */
struct sorted_choice {
    string_list tensors, except_tensors, files, except_files;
};
MUST_CHECK bool choice_sort(struct sorted_choice *sorted, const struct choice *choice);
void sorted_choice_free(struct sorted_choice *sorted);

/* Adds the effects that drop the chosen edits of companions, and lists those in the result. */
MUST_CHECK bool discard_files(struct change *change, struct workspace *ws,
                              const struct sorted_choice *sorted, struct discard_result *result);
/* Lists one in the result. */
MUST_CHECK bool discard_list_file(struct discard_result *result, const struct planned_file *file);
