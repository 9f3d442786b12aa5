#include "review/companion_text.h"

#include "draft/plan_files.h"
#include "format/config.h"

bool companion_text_before(struct review *review, const char *path, struct buf *text)
{
    char real[PATH_MAX];
    struct companion found;
    if (!companion_find(&review->companions, path, &found))
        return false;
    if (found.fate != FATE_CARRIED || !S_ISREG(found.status.st_mode) ||
        (uint64_t)found.status.st_size > CONFIG_LIMIT)
        return true;
    if (!companion_rewrite(&review->companions, path, text))
        return false;
    if (text->data)
        return true;
    if (!companion_path(&review->companions, path, real))
        return false;
    return io_slurp(real, CONFIG_LIMIT, text) ? buf_ok(text) : last_error()->code == EACCES;
}

bool companion_text_after(struct review *review, const char *path, struct buf *text)
{
    const struct planned_file *file = plan_find_file(&review->plan, path);
    if (!file)
        return companion_text_before(review, path, text);
    return !file->bytes || bytes_size(file->bytes) > CONFIG_LIMIT ||
           read_companion_text(file->bytes, text);
}
