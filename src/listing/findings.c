#include "listing/findings.h"

#include <stdio.h>

enum { NAMES_SHOWN = 20 };

void buf_first_names(struct buf *out, struct row_style style, const string_list *names,
                     const char *what)
{
    AUTO_ROWS struct rows rows = {0};
    size_t unshown = names->count;
    VEC_EACH (name, names)
        rows_add(&rows, (struct fold_entry){*name});
    out->failed |= !rows_fold(&rows, style.fold);
    for (size_t i = 0; i < rows.folds.count && i < NAMES_SHOWN; i++) {
        buf_short_row(out, style, (struct fold_entry){rows.folds.items[i].text.name, what});
        unshown -= rows.folds.items[i].count;
    }
    if (unshown)
        buf_printf(out, "%-9s and %zu more, which --json lists\n", style.label, unshown);
}

void buf_misalignment(struct buf *out, const string_list *names, bool fold)
{
    if (!names->count)
        return;
    if (!fold)
        buf_first_names(out, (struct row_style){"note", false, " "}, names,
                        "is misaligned for its dtype");
    buf_printf(out,
               "%-9s the misalignment of %zu tensor%s is harmless to the safetensors library; it "
               "matters only to a loader that needs aligned data in the mapped file\n",
               "note", names->count, plural(names->count));
}

void buf_folded_nonfinite(struct buf *out, const nonfinite_list *found)
{
    AUTO_ROWS struct rows rows = {0};
    VEC_EACH (tensor, found)
        rows_add(&rows, (struct fold_entry){tensor->name});
    bool is_folded = rows_fold(&rows, true);
    AUTO_FREE struct nonfinite *sums = mem_zeroed(rows.folds.count, sizeof *sums);
    if (!is_folded || !sums) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < found->count; i++) {
        sums[rows.fold_of[i]].nan += found->items[i].nan;
        sums[rows.fold_of[i]].inf += found->items[i].inf;
    }
    for (size_t i = 0; i < rows.folds.count; i++) {
        char detail[64];
        snprintf(detail, sizeof detail, "%" PRIu64 " NaN and %" PRIu64 " Inf", sums[i].nan,
                 sums[i].inf);
        buf_short_row(out, (struct row_style){"problem"},
                      (struct fold_entry){rows.folds.items[i].text.name, NULL, detail});
    }
}
