#include "listing/rows.h"

#include "base/text.h"

/* Any path and any message of stfs's own fits. */
enum { LONGEST_TEXT = 4096 };

void rows_free(struct rows *rows)
{
    free(rows->folds.items);
    free(rows->fold_of);
    arena_free(&rows->arena);
    *rows = (struct rows){0};
}

void rows_add(struct rows *rows, struct fold_entry entry)
{
    size_t count = rows->folds.count;
    const char *previous = count ? rows->folds.items[count - 1].text.detail : NULL;
    if (entry.detail) {
        bool repeats = previous && str_eq(previous, entry.detail);
        entry.detail = repeats ? previous : arena_strdup(&rows->arena, entry.detail);
        rows->failed |= !entry.detail;
    }
    rows->failed |= !VEC_PUSH(&rows->folds, (struct fold){entry, 1});
}

void rows_add_detailed(struct rows *rows, const char *name, struct buf *detail)
{
    if (buf_ok(detail))
        rows_add(rows, (struct fold_entry){name, NULL, detail->data});
    else
        rows->failed = true;
    buf_truncate(detail, 0);
}

void buf_cut(struct buf *out, const char *text, size_t limit,
             void (*add)(struct buf *out, const char *text))
{
    size_t length = strlen(text);
    if (length <= limit) {
        add(out, text);
        return;
    }
    while (limit && ((unsigned char)text[limit] & 0xC0) == 0x80)
        limit--;
    AUTO_BUF struct buf start = {0};
    buf_add(&start, text, limit);
    if (buf_ok(&start))
        add(out, start.data);
    else
        out->failed = true;
    buf_printf(out, "... (%zu bytes)", length);
}

void buf_short_row(struct buf *out, struct row_style style, struct fold_entry entry)
{
    buf_printf(out, "%-9s ", style.label);
    buf_cut(out, entry.name, LONGEST_TEXT, buf_printable);
    if (entry.to) {
        buf_str(out, style.joint);
        buf_cut(out, entry.to, LONGEST_TEXT, buf_printable);
    }
    if (entry.detail) {
        buf_str(out, ": ");
        buf_cut(out, entry.detail, LONGEST_TEXT, buf_printable);
    }
    buf_char(out, '\n');
}

void buf_rows(struct buf *out, struct row_style style, struct rows *rows)
{
    const char *things = style.things ? style.things : "tensors";
    if (!rows_fold(rows, style.fold) || (style.fold == FOLD_CHANGES && !rows_gather(rows, things)))
        out->failed = true;
    VEC_EACH (fold, &rows->folds)
        buf_short_row(out, style, fold->text);
    rows_free(rows);
}

void buf_name_rows(struct buf *out, struct row_style style, const string_list *names)
{
    struct rows rows = {0};
    VEC_EACH (name, names)
        rows_add(&rows, (struct fold_entry){*name});
    buf_rows(out, style, &rows);
}
