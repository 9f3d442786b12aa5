/* What `__metadata__.json` says. A pipeline has one for each component, named by its position. */
#pragma once

#include "draft/draft.h"

/* The path of a component's file. */
struct metadata_path {
    char text[NAME_MAX + sizeof "/" METADATA_FILE];
};
struct metadata_path metadata_path(const struct source *source, size_t component);

/* Whether the face is the component's own file, which says what the source does. */
bool metadata_is_untouched(const struct face *face, const struct source *source, size_t component);

/*
 * As metadata_read(), into metadata of the whole source. Fails with EINVAL if the user must mend
 * the file. The lock must not be held.
 */
MUST_CHECK bool metadata_file_read(const struct face *face, struct source *source, size_t component,
                                   struct metadata *metadata, struct arena *arena,
                                   string_list *converted);
