#include "expr/leaves.h"

struct text_expr {
    struct expr expr;
    char text[];
};

static bool read_text(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    memcpy(data, ((const struct text_expr *)expr)->text + offset, size);
    return true;
}

/* The text itself is stored, since a later release may render the same thing differently. */
static void describe_text(const struct expr *expr, struct buf *record)
{
    record_word(record, ((const struct text_expr *)expr)->text);
}

static struct expr *copy_text(const char *text, size_t length)
{
    struct expr *expr =
        expr_new((struct expr_recipe){&text_kind, sizeof(struct text_expr) + length + 1, length});
    if (expr)
        memcpy(((struct text_expr *)expr)->text, text, length + 1);
    return expr;
}

static struct expr *restore_text(const struct stored_expr *stored)
{
    const char *text = record_next_word(stored->words);
    return copy_text(text, strlen(text));
}

const struct expr_kind text_kind = {"text", read_text, NULL, describe_text, restore_text};

struct expr *expr_of_text(struct buf *text)
{
    return buf_ok(text) ? copy_text(text->data, text->length) : NULL;
}
