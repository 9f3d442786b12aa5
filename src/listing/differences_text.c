#include <math.h>

#include "base/text.h"
#include "listing/differences.h"
#include "listing/distances.h"
#include "listing/moves.h"
#include "listing/table.h"

enum { LONGEST_VALUE = 200 };

static void add_distance(struct buf *detail, const struct distance *distance)
{
    if (isnan(distance->max_abs))
        buf_str(detail, "the bytes differ");
    else
        buf_printf(detail, "max abs %.6g, relative L2 %.6g, cosine %.9g", distance->max_abs,
                   distance->relative_l2, distance->cosine);
    if (distance->nonfinite)
        buf_printf(detail, ", NaN or Inf differs in %" PRIu64 " place%s", distance->nonfinite,
                   plural(distance->nonfinite));
}

/* One list for each label. */
struct tensor_rows {
    struct rows retyped, reshaped;
    struct buf detail;
};

static void add_spec_rows(struct tensor_rows *rows, const struct difference *tensor)
{
    const struct spec *before = &tensor->before->spec, *after = &tensor->after->spec;
    if (tensor->retyped) {
        buf_printf(&rows->detail, "%s -> %s", before->dtype->name, after->dtype->name);
        rows_add_detailed(&rows->retyped, tensor->before->name, &rows->detail);
    }
    if (tensor->reshaped) {
        buf_shape(&rows->detail, before, ", ");
        buf_str(&rows->detail, " -> ");
        buf_shape(&rows->detail, after, ", ");
        rows_add_detailed(&rows->reshaped, tensor->before->name, &rows->detail);
    }
}

static void print_spec_rows(struct buf *out, struct tensor_rows *rows, folding fold)
{
    buf_rows(out, (struct row_style){"retyped", fold}, &rows->retyped);
    buf_rows(out, (struct row_style){"reshaped", fold}, &rows->reshaped);
}

static void add_changed_row(struct buf *out, const struct fold *fold,
                            const struct distance *distance)
{
    AUTO_BUF struct buf detail = {0};
    if (fold->count > 1 && !isnan(distance->max_abs))
        buf_str(&detail, "at worst ");
    add_distance(&detail, distance);
    out->failed |= !buf_ok(&detail);
    buf_short_row(out, (struct row_style){"changed"},
                  (struct fold_entry){fold->text.name, NULL, detail.data});
}

/* A tensor whose NaNs differ, or that cannot be measured, must not hide among the others. */
static const char *kind_of_change(const struct distance *distance)
{
    if (distance->nonfinite)
        return "not finite";
    return isfinite(distance->relative_l2) ? "measured" : "undefined";
}

static void add_changed_table(struct buf *out, const struct rows *rows,
                              const struct distance *worst, size_t width)
{
    AUTO_BUF struct buf table = {0};
    bool has_nonfinite = false, has_runs = false;
    for (size_t i = 0; i < rows->folds.count; i++) {
        has_nonfinite |= worst[i].nonfinite > 0;
        has_runs |= rows->folds.items[i].count > 1;
    }
    buf_str(&table, has_runs ? "CHANGED, AT WORST" : "CHANGED");
    buf_distance_headings(&table, has_nonfinite);
    buf_char(&table, '\n');
    for (size_t i = 0; i < rows->folds.count; i++) {
        buf_cut(&table, rows->folds.items[i].text.name, LONGEST_DIFFERING_NAME, buf_printable);
        buf_distance_cells(&table, &worst[i], has_nonfinite);
        buf_char(&table, '\n');
    }
    buf_fitted_table(out, &table, (struct table_fit){has_nonfinite ? "lrrrr" : "lrrr", width, "3"});
}

static bool add_folded_changes(struct buf *out, const struct comparison *found, size_t width)
{
    AUTO_ROWS struct rows rows = {0};
    VEC_EACH (tensor, &found->tensors)
        if (tensor->changed)
            rows_add(&rows, (struct fold_entry){tensor->before->name, NULL,
                                                kind_of_change(&tensor->distance)});
    if (!rows_fold(&rows, true))
        return false;
    AUTO_FREE struct distance *worst = mem_zeroed(rows.folds.count, sizeof *worst);
    if (!worst)
        return false;
    for (size_t i = 0; i < rows.folds.count; i++)
        worst[i] = NO_DISTANCE;
    size_t entry = 0;
    VEC_EACH (tensor, &found->tensors)
        if (tensor->changed)
            take_worst(&worst[rows.fold_of[entry++]], &tensor->distance);
    if (width && rows.folds.count)
        add_changed_table(out, &rows, worst, width);
    for (size_t i = 0; !width && i < rows.folds.count; i++)
        add_changed_row(out, &rows.folds.items[i], &worst[i]);
    return true;
}

/* Unfolded, the lines of one tensor stay together. */
static void add_tensors(struct buf *out, const struct comparison *found, folding fold, size_t width)
{
    struct tensor_rows rows = {0};
    VEC_EACH (tensor, &found->tensors) {
        add_spec_rows(&rows, tensor);
        if (fold)
            continue;
        print_spec_rows(out, &rows, false);
        if (tensor->changed)
            add_changed_row(out, &(struct fold){{tensor->before->name}, 1}, &tensor->distance);
    }
    print_spec_rows(out, &rows, fold);
    buf_free(&rows.detail);
    if (fold && !add_folded_changes(out, found, width))
        out->failed = true;
}

static void add_value(struct buf *out, const char *value, enum value_type type, bool names_type)
{
    if (type && names_type)
        buf_printf(out, "%s ", value_type_name(type));
    if (value)
        buf_cut(out, value, LONGEST_VALUE, type ? buf_printable : buf_json_string);
    else
        buf_str(out, "(none)");
}

static void add_metadata(struct buf *out, const struct comparison *found, folding fold)
{
    struct rows rows = {0};
    AUTO_BUF struct buf detail = {0};
    VEC_EACH (entry, &found->metadata) {
        bool is_retyped = entry->before && entry->after && entry->before_type != entry->after_type;
        add_value(&detail, entry->before, entry->before_type, is_retyped);
        buf_str(&detail, " -> ");
        add_value(&detail, entry->after, entry->after_type, is_retyped);
        rows_add_detailed(&rows, entry->key, &detail);
    }
    buf_rows(out, (struct row_style){"metadata", at_most_runs(fold)}, &rows);
}

static void add_summary(struct buf *out, const struct comparison *net)
{
    struct comparison_counts counts = comparison_count(net);
    const struct {
        size_t count;
        const char *word;
    } parts[] = {
        {counts.changed, "changed"},        {counts.retyped, "retyped"},
        {counts.reshaped, "reshaped"},      {net->moved.count, "moved"},
        {net->added.count, "added"},        {net->removed.count, "removed"},
        {net->uncompared.count, "unknown"},
    };
    buf_printf(out, "%-9s ", "summary");
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].count)
            buf_printf(out, "%zu %s, ", parts[i].count, parts[i].word);
    buf_printf(out, "%zu the same", net->same);
    if (net->metadata.count)
        buf_printf(out, "; %zu metadata %s", net->metadata.count,
                   net->metadata.count == 1 ? "entry differs" : "entries differ");
    if (counts.changed > 1) {
        buf_str(out, "; the largest error is in ");
        buf_cut(out, counts.worst->before->name, LONGEST_VALUE, buf_printable);
    }
    buf_char(out, '\n');
}

static void add_names(struct buf *out, const struct differences *found,
                      const struct comparison *shown, folding fold)
{
    AUTO_ROWS struct rows rows = {0};
    buf_name_rows(out, (struct row_style){"added", fold}, &shown->added);
    VEC_EACH (name, &shown->removed)
        rows_add(&rows, (struct fold_entry){*name});
    buf_moves(out, (struct row_style){"removed", fold}, &rows, found->before);
    VEC_EACH (move, &found->net.moved)
        rows_add(&rows, (struct fold_entry){move->before->name, move->after->name});
    buf_moves(out, (struct row_style){"moved", fold, " -> "}, &rows, found->before);
    VEC_EACH (name, &shown->uncompared)
        rows_add(&rows, (struct fold_entry){*name, NULL, "it cannot be read, so it may differ"});
    buf_rows(out, (struct row_style){"unknown", fold}, &rows);
    add_tensors(out, shown, fold, found->width);
}

void buf_differences_text(struct buf *out, const struct differences *found, folding fold)
{
    const struct comparison *shown = fold ? &found->net : &found->by_name;
    if (found->depth)
        buf_groups_text(out, found);
    else
        add_names(out, found, shown, fold);
    add_metadata(out, shown, fold);
    /* As with diff(1), a script may take silence for sameness. */
    if (fold || !comparison_is_empty(shown))
        add_summary(out, &found->net);
}
