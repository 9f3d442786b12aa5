#include "draft/globs.h"

#include <fnmatch.h>

#include "draft/names.h"

static const char *const suffixes[] = {"", DATA_SUFFIX, SPEC_SUFFIX};

static bool init_set(struct pattern_set *set, const string_list *patterns)
{
    static const string_list none = {0};
    set->patterns = patterns ? patterns : &none;
    if (!(set->used = mem_zeroed(set->patterns->count, sizeof(bool))))
        return false;
    for (size_t i = 0; i < set->patterns->count; i++) {
        const char *pattern = set->patterns->items[i];
        uint32_t twin;
        if (!map_add(&set->exact, pattern, i, &twin))
            return false;
        /* A pattern that is given twice is answered for by the first. */
        set->used[i] = twin != NOT_FOUND;
        if (twin == NOT_FOUND && strpbrk(pattern, "*?[\\") && !VEC_PUSH(&set->wild, i))
            return false;
    }
    return true;
}

bool globs_init(struct globs *globs, const string_list *wanted, const string_list *excepted,
                const struct source *source)
{
    *globs = (struct globs){.wanted.source = source, .excepted.source = source};
    return init_set(&globs->wanted, wanted) && init_set(&globs->excepted, excepted);
}

static void free_set(struct pattern_set *set)
{
    map_free(&set->exact);
    free(set->wild.items);
    free(set->used);
    buf_free(&set->path);
}

void globs_free(struct globs *globs)
{
    free_set(&globs->wanted);
    free_set(&globs->excepted);
}

/* Tries one spelling, which ends in `suffix`, on the patterns that `skipped` does not mark. */
static bool try_spelling(struct pattern_set *set, const bool *skipped, const char *spelling,
                         const char *suffix)
{
    bool found = false;
    uint32_t exact = map_get(&set->exact, spelling);
    if (exact != NOT_FOUND && !(skipped && skipped[exact]))
        found = set->used[exact] = true;
    VEC_EACH (position, &set->wild) {
        const char *pattern = set->patterns->items[*position];
        /* Without the check of the ending, "w.*" would match the tensor w by way of w.bin. */
        if ((found && set->used[*position]) || (skipped && skipped[*position]) ||
            !ends_with(pattern, suffix))
            continue;
        if (fnmatch(pattern, spelling, 0) == 0)
            found = set->used[*position] = true;
    }
    return found;
}

static bool matches(struct pattern_set *set, const bool *skipped, const char *name)
{
    if (!set->patterns->count)
        return false;
    bool found = try_spelling(set, skipped, name, "");
    struct buf *path = &set->path;
    for (int nested = 0; nested < 2; nested++) {
        buf_truncate(path, 0);
        buf_tensor_path(path, name, (struct naming){nested, set->source});
        size_t stem = path->length;
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
            buf_truncate(path, stem);
            buf_str(path, suffixes[i]);
            if (!path->failed && !str_eq(path->data, name))
                found |= try_spelling(set, skipped, path->data, suffixes[i]);
        }
    }
    return found;
}

bool globs_want(struct globs *globs, const char *name)
{
    return !globs->wanted.patterns->count || matches(&globs->wanted, NULL, name);
}

bool globs_want_by_unused(struct globs *globs, const bool *used, const char *name)
{
    return matches(&globs->wanted, used, name);
}

bool globs_except(struct globs *globs, const char *name)
{
    return matches(&globs->excepted, NULL, name);
}

bool globs_match(struct globs *globs, const char *name)
{
    bool wanted = globs_want(globs, name);
    return !globs_except(globs, name) && wanted;
}

static bool check_set_used(const struct pattern_set *set, const char *option)
{
    if (set->path.failed)
        return FAIL(ENOMEM, "out of memory");
    for (size_t i = 0; i < set->patterns->count; i++)
        if (!set->used[i]) {
            error_set(ENOENT, "no tensor matches %s\"%s\"", option, set->patterns->items[i]);
            return FAIL_AS(ERROR_REQUEST);
        }
    return true;
}

bool globs_check_used(const struct globs *globs)
{
    return check_set_used(&globs->wanted, "") && check_set_used(&globs->excepted, "--except ");
}
