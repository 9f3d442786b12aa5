#include "draft/metadata_file.h"

bool metadata_file_read(const struct face *face, struct source *source, struct metadata *metadata,
                        struct arena *arena, string_list *converted)
{
    AUTO_BUF struct buf text = {0};
    if (face->kind != FACE_FILE)
        return FAIL(EINVAL, "it must be a regular file");
    if (!face_read_text(face, source, &text))
        return false;
    struct json json = json_open_typed(text.data, text.length);
    string_list ignored = {0};
    bool ok = metadata_read(metadata, &json, arena, converted ? converted : &ignored);
    free(ignored.items);
    return ok && json_finish(&json);
}

bool metadata_entry_is_sources(const struct source *source, const char *key, const char *value)
{
    const char *stored = metadata_get(&source->metadata, key);
    return stored && str_eq(stored, value);
}
