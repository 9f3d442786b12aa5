/* What `__metadata__.json` says. */
#pragma once

#include "draft/face.h"

/* Whether the face is the source's own file, which says what the source does. */
static inline bool metadata_is_untouched(const struct face *face)
{
    return face->nature == NATURE_METADATA && !face->bytes;
}

/* As metadata_read(). Fails with EINVAL if the user must mend it. The lock must not be held. */
MUST_CHECK bool metadata_file_read(const struct face *face, struct source *source,
                                   struct metadata *metadata, struct arena *arena,
                                   string_list *converted);

/* Whether the source has this very entry. */
bool metadata_entry_is_sources(const struct source *source, const char *key, const char *value);
