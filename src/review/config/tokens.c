/* Every token that the tokenizer or the config names needs a row of the embedding. */
#include "arch/components.h"
#include "arch/tokenizer.h"
#include "review/config/fit.h"

static bool include_token(void *context, struct token token)
{
    uint64_t *rows = context;
    *rows = max_u64(*rows, min_u64(token.id, UINT64_MAX - 1) + 1);
    return true;
}

/* A file that is missing or malformed asks for no rows. */
static bool count_rows(const struct fit *fit, const struct token_file *file, const char *path,
                       enum moment moment, uint64_t *rows)
{
    AUTO_BUF struct buf text = {0};
    if (!companion_text(fit->review, path, moment, &text))
        return false;
    *rows = 0;
    if (text.data && !file->list(&text, (struct token_visitor){include_token, rows}))
        *rows = 0;
    return true;
}

static bool is_edited(const struct fit *fit, bool *edited)
{
    char path[PATH_MAX];
    *edited = false;
    for (const struct token_file *file = token_files; file->name; file++) {
        if (!tokenizer_path(path, fit->prefix, file->name))
            return false;
        *edited |= file->list && plan_find_file(fit->plan, path);
    }
    return true;
}

static bool check_tokenizer(struct fit *fit, const char *name, uint64_t had, uint64_t has)
{
    char path[PATH_MAX], neediest[PATH_MAX] = "";
    uint64_t needed[MOMENTS] = {0};
    for (const struct token_file *file = token_files; file->name; file++) {
        uint64_t before, after;
        if (!file->list)
            continue;
        if (!tokenizer_path(path, fit->prefix, file->name) ||
            !count_rows(fit, file, path, BEFORE, &before))
            return false;
        after = before;
        if (plan_find_file(fit->plan, path) && !count_rows(fit, file, path, AFTER, &after))
            return false;
        if (after > needed[AFTER] && !path_format(neediest, COMPANIONS_FOLDER "/%s", path))
            return false;
        needed[BEFORE] = max_u64(needed[BEFORE], before);
        needed[AFTER] = max_u64(needed[AFTER], after);
    }
    /* Some models come with a token or two that they cannot take. */
    uint64_t spare = needed[BEFORE] > had ? needed[BEFORE] - had : 0;
    if (needed[AFTER] <= has || needed[AFTER] - has <= spare)
        return true;
    return fit_warn_at(fit, neediest,
                       "it has a token with the id %" PRIu64 ", but %s has %" PRIu64
                       " row%s; add rows for the tokens, or take them out",
                       needed[AFTER] - 1, name, has, plural(has));
}

static bool check_ids(struct fit *fit, const char *name, uint64_t had, uint64_t has)
{
    VEC_EACH (id, &fit->statements.list) {
        if (id->role != KEY_TOKEN_ID || !id->after.is_number || id->after.number < has)
            continue;
        if (id->before.is_number && id->before.number >= had)
            continue;
        return fit_warn(fit, "%s is %" PRIu64 ", but %s has %" PRIu64 " row%s; change one of them",
                        id->key, id->after.number, name, has, plural(has));
    }
    return true;
}

bool fit_tokens(struct fit *fit)
{
    bool tokenizer_is_edited;
    if (!fit->embedding || !fit->old_embedding)
        return true;
    const char *name = fit->embedding->name;
    uint64_t had = fit->old_embedding->spec.shape[0], has = fit->embedding->spec->shape[0];
    if (!is_edited(fit, &tokenizer_is_edited) || !check_ids(fit, name, had, has))
        return false;
    return (has >= had && !tokenizer_is_edited) || check_tokenizer(fit, name, had, has);
}
