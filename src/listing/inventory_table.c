#include <math.h>

#include "base/text.h"
#include "listing/inventory.h"
#include "listing/rows.h"
#include "listing/table.h"

enum { LONGEST_NAME = 1000, LONGEST_DTYPE = 40, MOST_AXES = 16 };

static void add_dtypes(struct buf *out, const struct tensor_sum *sum)
{
    size_t start = out->length;
    if (sum->spec && sum->dtypes == 1U << DTYPE_UNKNOWN && sum->tensors == 1) {
        buf_cut(out, sum->spec->dtype->name, LONGEST_DTYPE, buf_printable);
        return;
    }
    for (unsigned id = 0; sum->dtypes >> id; id++) {
        if (!(sum->dtypes & 1U << id))
            continue;
        buf_str(out, out->length > start ? "+" : "");
        buf_str(out, id == DTYPE_UNKNOWN ? "?" : dtypes[id].name);
    }
}

static void add_shape(struct buf *out, const struct tensor_sum *sum)
{
    if (!sum->spec || sum->shapes_differ)
        return;
    if (sum->spec->rank > MOST_AXES)
        buf_printf(out, "%zu axes", sum->spec->rank);
    else
        buf_shape(out, sum->spec, ", ");
}

static void add_measure(struct table *table, const struct stats *stats, double value)
{
    if (!stats->count || isnan(value))
        buf_char(&table->text, '-');
    else
        buf_printf(&table->text, fabs(value) >= 1e4 && fabs(value) < 1e7 ? "%.0f" : "%.4g", value);
    table_end_cell(table);
}

/* One NaN among millions must not round to none, nor one value among zeros to all. */
static void add_share(struct table *table, uint64_t part, uint64_t whole)
{
    double percent = whole ? 100 * (double)part / (double)whole : 0;
    if (!whole)
        buf_char(&table->text, '-');
    else if (!part || part == whole)
        buf_str(&table->text, part ? "100%" : "0%");
    else if (percent < 0.1 || percent > 99.9)
        buf_str(&table->text, percent < 0.1 ? "<0.1%" : ">99.9%");
    else
        buf_printf(&table->text, "%.1f%%", percent);
    table_end_cell(table);
}

/* `each` is one of the like things that `sum` adds up. */
static void add_row(struct table *table, const struct tensor_sum *sum,
                    const struct tensor_sum *each, bool with_stats)
{
    const struct stats *stats = &sum->stats;
    buf_cut(&table->text, sum->name, LONGEST_NAME, buf_printable);
    table_end_cell(table);
    if (each)
        add_dtypes(&table->text, each);
    table_end_cell(table);
    if (each)
        add_shape(&table->text, each);
    table_end_cell(table);
    buf_grouped(&table->text, sum->tensors);
    table_end_cell(table);
    buf_grouped(&table->text, sum->parameters);
    table_end_cell(table);
    buf_size(&table->text, sum->bytes);
    table_end_cell(table);
    if (!with_stats)
        return;
    add_measure(table, stats, stats->min);
    add_measure(table, stats, stats->max);
    add_measure(table, stats, stats->std);
    add_share(table, stats->zeros, stats->count);
    add_share(table, stats->nan + stats->inf, stats->count);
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

static bool fold_sums(struct folding *folding, struct rows *rows, const tensor_sums *sums,
                      bool wanted)
{
    AUTO_BUF struct buf likeness = {0};
    if (!VEC_RESERVE(&rows->entries, sums->count))
        return false;
    VEC_EACH (sum, sums) {
        add_dtypes(&likeness, sum);
        add_shape(&likeness, sum);
        buf_char(&likeness, ' ');
        buf_u64(&likeness, sum->tensors);
        buf_char(&likeness, ' ');
        buf_u64(&likeness, sum->bytes);
        rows_add_detailed(rows, sum->name, &likeness);
    }
    return !rows->failed && fold_names(folding, &rows->entries, wanted);
}

static bool add_lines(struct table *table, const struct inventory *inventory,
                      const tensor_sums *sums)
{
    AUTO_ROWS struct rows rows = {0};
    AUTO_FOLDING struct folding folding = {0};
    if (!fold_sums(&folding, &rows, sums, inventory->fold))
        return false;
    AUTO_FREE struct line *lines = mem_zeroed(folding.folds.count, sizeof *lines);
    if (!lines)
        return false;
    for (size_t i = 0; i < sums->count; i++) {
        const struct tensor_sum *sum = &sums->items[i];
        struct line *line = &lines[folding.fold_of[i]];
        line->sum.name = folding.folds.items[folding.fold_of[i]].text.name;
        sum_add(&line->sum, sum);
        if (!line->first || strverscmp(sum->name, line->first->name) < 0)
            line->first = sum;
    }
    qsort(lines, folding.folds.count, sizeof *lines, compare_lines);
    for (size_t i = 0; i < folding.folds.count; i++)
        add_row(table, &lines[i].sum, lines[i].first, inventory->with_stats);
    return true;
}

static void add_ties(struct buf *out, const struct inventory *inventory)
{
    struct rows rows = {0};
    VEC_EACH (tie, &inventory->ties)
        rows_add(&rows, (struct fold_entry){tie->key, tie->value});
    buf_rows(out, (struct row_style){"tied", inventory->fold, " -> "}, &rows);
}

bool inventory_write_table(const struct inventory *inventory, struct buf *out)
{
    static const char *const headings[] = {"NAME",       "DTYPE", "SHAPE",  "TENSORS",
                                           "PARAMETERS", "BYTES", "MIN",    "MAX",
                                           "STD",        "ZEROS", "NAN/INF"};
    CLEANUP(table_free) struct table table = {inventory->with_stats ? "lllrrrrrrrr" : "lllrrr"};
    AUTO_ARENA struct arena arena = {0};
    struct tensor_sum total;
    if (!inventory_total(inventory, &total))
        return false;
    for (size_t i = 0; table.alignments[i]; i++)
        table_add_cell(&table, headings[i]);
    tensor_sums sums = {0};
    bool ok = inventory_sums(inventory, &sums, &arena) && add_lines(&table, inventory, &sums);
    free(sums.items);
    if (!ok)
        return false;
    add_row(&table, &total, NULL, inventory->with_stats);
    buf_table(out, &table);
    add_ties(out, inventory);
    buf_quant_rows(out, &inventory->quantisation);
    return buf_ok(out);
}
