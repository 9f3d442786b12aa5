/* Every token that the tokenizer or the config names needs a row of the embedding. */
#include "arch/token_count.h"
#include "plan/files.h"
#include "review/config/fit.h"

/* A pipeline keeps the tokenizer of text_encoder_2/ in tokenizer_2/. */
static bool locate_file(const struct fit *fit, const char *name, PATH_OUT(path))
{
    if (!starts_with(fit->prefix, "text_encoder"))
        return path_format(path, "%s%s", fit->prefix, name);
    return path_format(path, "tokenizer%s%s", fit->prefix + strlen("text_encoder"), name);
}

/* A file that is missing or malformed asks for no rows. */
static bool count_rows(const struct fit *fit, const struct token_file *file, const char *path,
                       enum moment moment, uint64_t *rows)
{
    AUTO_BUF struct buf text = {0};
    if (!fit_read_file(fit, path, moment, &text))
        return false;
    if (!text.data || !file->count(&text, rows))
        *rows = 0;
    return true;
}

static uint64_t rows_of(const struct spec *spec)
{
    return spec->shape[0];
}

static bool is_edited(const struct fit *fit, bool *edited)
{
    char path[PATH_MAX];
    *edited = false;
    for (size_t i = 0; i < token_file_count; i++) {
        if (!locate_file(fit, token_files[i].name, path))
            return false;
        *edited |= plan_find_file(fit->plan, path) != NULL;
    }
    return true;
}

static bool check_tokenizer(struct fit *fit, const char *name, uint64_t had, uint64_t has)
{
    char path[PATH_MAX], neediest[PATH_MAX] = "";
    uint64_t needed[MOMENTS] = {0};
    for (const struct token_file *file = token_files; file < token_files + token_file_count;
         file++) {
        uint64_t before, after;
        if (!locate_file(fit, file->name, path) || !count_rows(fit, file, path, BEFORE, &before))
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
    return fit_warn(fit, neediest,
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
        return fit_warn(fit, fit->shown_as,
                        "%s is %" PRIu64 ", but %s has %" PRIu64 " row%s; change one of them",
                        id->key, id->after.number, name, has, plural(has));
    }
    return true;
}

bool fit_tokens(struct fit *fit)
{
    const struct planned *embedding = fit_find_matrix(fit, IS_EMBEDDING);
    const struct tensor *old = fit_find_old_matrix(fit, IS_EMBEDDING);
    bool tokenizer_is_edited;
    if (!embedding || !old)
        return true;
    uint64_t had = rows_of(&old->spec), has = rows_of(embedding->spec);
    if (!is_edited(fit, &tokenizer_is_edited) || !check_ids(fit, embedding->name, had, has))
        return false;
    return (has >= had && !tokenizer_is_edited) || check_tokenizer(fit, embedding->name, had, has);
}
