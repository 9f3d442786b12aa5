#include <math.h>

#include "base/text.h"
#include "listing/inventory.h"
#include "listing/rows.h"
#include "listing/table.h"

enum { LONGEST_NAME = 1000, LONGEST_DTYPE = 40, MOST_AXES = 16 };

static void add_dtypes(struct buf *out, const struct tensor_sum *sum)
{
    size_t start = out->length;
    if (sum->spec && sum->dtypes == UINT64_C(1) << DTYPE_UNKNOWN && sum->tensors == 1) {
        buf_cut(out, sum->spec->dtype->name, LONGEST_DTYPE, buf_printable);
        return;
    }
    for (unsigned id = 0; sum->dtypes >> id; id++) {
        if (!(sum->dtypes >> id & 1))
            continue;
        buf_str(out, out->length > start ? "+" : "");
        buf_str(out, id == DTYPE_UNKNOWN ? "?" : dtypes[id].name);
    }
}

struct table {
    struct buf text;
    bool with_stats;
    bool is_narrow; /* it has short headings and rounded counts */
};

static void add_shape(struct buf *out, const struct tensor_sum *sum, bool is_narrow)
{
    if (!sum->spec || sum->shapes_differ)
        return;
    if (sum->spec->rank > MOST_AXES)
        buf_printf(out, "%zu axes", sum->spec->rank);
    else if (!is_narrow || !sum->spec->rank)
        buf_shape(out, sum->spec, ", ");
    else
        for (size_t axis = 0; axis < sum->spec->rank; axis++)
            buf_printf(out, "%s%" PRIu64, axis ? "x" : "", sum->spec->shape[axis]);
}

static void add_measure(struct buf *table, const struct stats *stats, double value)
{
    if (!stats->count || isnan(value))
        buf_str(table, "\t-");
    else
        buf_printf(table, fabs(value) >= 1e4 && fabs(value) < 1e7 ? "\t%.0f" : "\t%.4g", value);
}

/* One NaN among millions must not round to none, nor one value among zeros to all. */
static void add_share(struct buf *table, uint64_t part, uint64_t whole)
{
    double percent = whole ? 100 * (double)part / (double)whole : 0;
    if (!whole)
        buf_str(table, "\t-");
    else if (!part || part == whole)
        buf_str(table, part ? "\t100%" : "\t0%");
    else if (percent < 0.1 || percent > 99.9)
        buf_str(table, percent < 0.1 ? "\t<0.1%" : "\t>99.9%");
    else
        buf_printf(table, "\t%.1f%%", percent);
}

/* `each` is one of the like things that `sum` adds up, or an empty sum. */
static void add_row(struct table *to, const struct tensor_sum *sum, const struct tensor_sum *each)
{
    struct buf *table = &to->text;
    const struct stats *stats = &sum->stats;
    buf_cut(table, sum->name, LONGEST_NAME, buf_printable);
    buf_char(table, '\t');
    add_dtypes(table, each);
    buf_char(table, '\t');
    add_shape(table, each, to->is_narrow);
    buf_char(table, '\t');
    buf_grouped(table, sum->tensors);
    buf_char(table, '\t');
    (to->is_narrow ? buf_rounded_count : buf_grouped)(table, sum->parameters);
    buf_char(table, '\t');
    buf_size(table, sum->bytes);
    if (to->with_stats) {
        add_measure(table, stats, stats->min);
        add_measure(table, stats, stats->max);
        add_measure(table, stats, stats->std);
        add_share(table, stats->zeros, stats->count);
        add_share(table, stats->nan + stats->inf, stats->count);
    }
    buf_char(table, '\n');
}

struct line {
    struct tensor_sum sum;
    const struct tensor_sum *first; /* of those that it folds, in the order of their names */
};

static int compare_lines(const void *left, const void *right)
{
    return strverscmp(((const struct line *)left)->first->name,
                      ((const struct line *)right)->first->name);
}

static bool fold_sums(struct rows *rows, const tensor_sums *sums, bool wanted)
{
    AUTO_BUF struct buf likeness = {0};
    if (!VEC_RESERVE(&rows->folds, sums->count))
        return false;
    VEC_EACH (sum, sums) {
        add_dtypes(&likeness, sum);
        add_shape(&likeness, sum, false);
        buf_char(&likeness, ' ');
        buf_u64(&likeness, sum->tensors);
        buf_char(&likeness, ' ');
        buf_u64(&likeness, sum->bytes);
        rows_add_detailed(rows, sum->name, &likeness);
    }
    return rows_fold(rows, wanted);
}

static bool add_lines(struct table *table, const struct inventory *inventory,
                      const tensor_sums *sums)
{
    AUTO_ROWS struct rows rows = {0};
    if (!fold_sums(&rows, sums, inventory->fold))
        return false;
    AUTO_FREE struct line *lines = mem_zeroed(rows.folds.count, sizeof *lines);
    if (!lines)
        return false;
    for (size_t i = 0; i < sums->count; i++) {
        const struct tensor_sum *sum = &sums->items[i];
        struct line *line = &lines[rows.fold_of[i]];
        line->sum.name = rows.folds.items[rows.fold_of[i]].text.name;
        sum_add(&line->sum, sum);
        if (!line->first || strverscmp(sum->name, line->first->name) < 0)
            line->first = sum;
    }
    qsort(lines, rows.folds.count, sizeof *lines, compare_lines);
    for (size_t i = 0; i < rows.folds.count; i++)
        add_row(table, &lines[i].sum, lines[i].first);
    return true;
}

static void add_ties(struct buf *out, const struct inventory *inventory)
{
    struct rows rows = {0};
    VEC_EACH (tie, &inventory->ties)
        rows_add(&rows, (struct fold_entry){tie->key, tie->value});
    buf_rows(out, (struct row_style){"tied", inventory->fold, " -> "}, &rows);
}

static bool fill(struct table *table, const struct inventory *inventory)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_VEC tensor_sums sums = {0};
    struct tensor_sum total;
    buf_truncate(&table->text, 0);
    buf_printf(&table->text, "NAME\tDTYPE\tSHAPE\t%s\tBYTES%s\n",
               table->is_narrow ? "COUNT\tPARAMS" : "TENSORS\tPARAMETERS",
               table->with_stats ? "\tMIN\tMAX\tSTD\tZEROS\tNAN/INF" : "");
    if (!inventory_total(inventory, &total) || !inventory_sums(inventory, &sums, &arena) ||
        !add_lines(table, inventory, &sums))
        return false;
    add_row(table, &total, &(struct tensor_sum){0});
    return true;
}

bool inventory_write_table(const struct inventory *inventory, struct buf *out)
{
    struct table table = {.with_stats = inventory->with_stats};
    /* Whoever asks for statistics can best do without the sizes. */
    struct table_fit fit = {table.with_stats ? "lllrrrrrrrr" : "lllrrr", inventory->width,
                            table.with_stats ? "543219" : "345"};
    bool ok = fill(&table, inventory);
    if (ok && fit.width && !table_fits(&table.text, fit)) {
        table.is_narrow = true;
        ok = fill(&table, inventory);
    }
    if (ok)
        buf_fitted_table(out, &table.text, fit);
    buf_free(&table.text);
    add_ties(out, inventory);
    buf_quant_rows(out, &inventory->quantisation);
    return ok && buf_ok(out);
}
