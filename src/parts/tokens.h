/* Adding tokens to a model: to its tokenizer, to each table with a row for them, and to its config.
 */
#pragma once

#include "parts/step.h"

/* Start with the first two, and zeros. */
struct token_adding {
    const string_list *tokens;
    bool are_special;

    uint64_t first;     /* the id of the first of them */
    string_list tables; /* the tensors that get rows */
    struct model_config config;
};
void token_adding_free(struct token_adding *adding);

MUST_CHECK bool tokens_add(struct token_adding *adding, const struct parts_step *step);

/* token_lists.c: sets `first`, and edits the files of the tokenizer. */
MUST_CHECK bool token_lists_extend(struct token_adding *adding, struct edited_files *files);
