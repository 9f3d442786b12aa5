#include "merge/tokens.h"

#include "expr/weave.h"

static int compare_ids(const void *left, const void *right)
{
    const struct token_row *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static size_t count_of(const struct patch *patch)
{
    return patch->parts[PART_WHOLE]->spec.shape[0];
}

bool tokens_read(struct adapter *adapter, struct patch *patch)
{
    const struct token_list *list = extras_tokens_of(&adapter->config.extras, patch->module);
    const struct spec *spec = &patch->parts[PART_WHOLE]->spec;
    size_t count = list ? list->ids.count : 0;
    if (spec->rank != 2 || spec->shape[0] != count)
        return FAIL(EINVAL, "\"%s\" is %s, but the config lists %zu trainable tokens for it",
                    patch->key, spec_label(spec).text, count);
    struct token_row *tokens = arena_alloc(&adapter->arena, count * sizeof *tokens);
    if (!tokens)
        return false;
    for (size_t i = 0; i < count; i++)
        tokens[i] = (struct token_row){list->ids.items[i], i};
    qsort(tokens, count, sizeof *tokens, compare_ids);
    for (size_t i = 1; i < count; i++)
        if (tokens[i].id == tokens[i - 1].id)
            return FAIL(EINVAL, "the config lists the trainable token %" PRIu64 " twice",
                        tokens[i].id);
    patch->tokens = tokens;
    return true;
}

bool tokens_count_rows(const struct patch *patch, const char *name, uint64_t *rows)
{
    for (const struct token_row *token = patch->tokens; token < patch->tokens + count_of(patch);
         token++) {
        if (token->id > *rows)
            return FAIL(EINVAL,
                        "\"%s\" has token %" PRIu64 ", but neither it nor \"%s\" has token %" PRIu64
                        "; save the adapter with save_embedding_layers=True",
                        patch->key, token->id, name, *rows);
        *rows += token->id == *rows;
    }
    return true;
}

static uint64_t row_size_of(const struct patch *patch)
{
    return patch->piece.shape[1] * dtype_width(patch->piece.dtype);
}

struct expr *tokens_gather(const struct patch *patch, struct expr *table)
{
    AUTO_WEAVE_BUILDER struct weave_builder joined = {1};
    AUTO_FREE uint64_t *ids = mem_zeroed(count_of(patch), sizeof *ids);
    uint64_t size = row_size_of(patch);
    if (!ids)
        return NULL;
    for (size_t i = 0; i < count_of(patch); i++)
        ids[patch->tokens[i].row] = patch->tokens[i].id;
    for (size_t i = 0; i < count_of(patch); i++)
        if (!weave_add(&joined, table, (struct cells){ids[i] * size, size, 1}))
            return NULL;
    return weave_finish(&joined);
}

static bool keep_until(struct weave_builder *joined, struct expr *table, uint64_t end)
{
    return end <= joined->row_size ||
           weave_add(joined, table, (struct cells){joined->row_size, end - joined->row_size, 1});
}

struct expr *tokens_spread(const struct patch *patch, struct expr *table, struct expr *rows)
{
    AUTO_WEAVE_BUILDER struct weave_builder joined = {1};
    uint64_t size = row_size_of(patch);
    for (const struct token_row *token = patch->tokens; token < patch->tokens + count_of(patch);
         token++)
        if (!keep_until(&joined, table, token->id * size) ||
            !weave_add(&joined, rows, (struct cells){token->row * size, size, 1}))
            return NULL;
    return keep_until(&joined, table, expr_size(table)) ? weave_finish(&joined) : NULL;
}
