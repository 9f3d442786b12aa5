#include "model/globs.h"

#include <fnmatch.h>

#include "model/names.h"

bool globs_init(struct globs *globs, const string_list *patterns)
{
    *globs = (struct globs){patterns, mem_zeroed(patterns->count, sizeof(bool))};
    return globs->used;
}

void globs_free(struct globs *globs)
{
    free(globs->used);
}

static bool matches(const char *pattern, const char *name)
{
    if (str_eq(pattern, name) || fnmatch(pattern, name, 0) == 0)
        return true;
    static const char *const suffixes[] = {"", DATA_SUFFIX, SPEC_SUFFIX};
    bool found = false;
    for (size_t i = 0; !found && i < 2 * COUNT_OF(suffixes); i++) {
        /* Without this, "w.*" would match the tensor w by way of w.bin. */
        if (!ends_with(pattern, suffixes[i / 2]))
            continue;
        AUTO_BUF struct buf path = {0};
        buf_tensor_path(&path, name, i % 2);
        buf_str(&path, suffixes[i / 2]);
        found = !path.failed && fnmatch(pattern, path.data, 0) == 0;
    }
    return found;
}

bool globs_match(struct globs *globs, const char *name)
{
    bool any = false;
    for (size_t i = 0; i < globs->patterns->count; i++)
        if (!(any && globs->used[i]) && matches(globs->patterns->items[i], name))
            any = globs->used[i] = true;
    return any;
}

bool globs_check_used(const struct globs *globs)
{
    for (size_t i = 0; i < globs->patterns->count; i++)
        if (!globs->used[i])
            return FAIL(ENOENT, "no tensor matches \"%s\"", globs->patterns->items[i]);
    return true;
}
