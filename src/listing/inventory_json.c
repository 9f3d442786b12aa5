#include <math.h>

#include "listing/inventory.h"

static void add_count(struct buf *out, const char *key, uint64_t count)
{
    buf_str(out, key);
    buf_u64(out, count);
}

static void add_measure(struct buf *out, const char *key, double value)
{
    if (isfinite(value))
        buf_printf(out, ", \"%s\": %.17g", key, value);
    else
        buf_printf(out, ", \"%s\": null", key);
}

static void add_stats(struct buf *out, const struct stats *stats)
{
    if (!stats->count) {
        buf_str(out, ", \"stats\": null");
        return;
    }
    add_count(out, ", \"stats\": {\"count\": ", stats->count);
    add_measure(out, "min", stats->min);
    add_measure(out, "max", stats->max);
    add_measure(out, "mean", stats->mean);
    add_measure(out, "std", stats->std);
    add_measure(out, "l2", stats->l2);
    add_count(out, ", \"zeros\": ", stats->zeros);
    add_count(out, ", \"nan\": ", stats->nan);
    add_count(out, ", \"inf\": ", stats->inf);
    buf_char(out, '}');
}

static void begin_named(struct buf *out, const char *name)
{
    buf_json_separator(out);
    buf_str(out, "{\"name\": ");
    buf_json_string(out, name);
}

static void end_with_sum(struct buf *out, const struct tensor_sum *sum, bool with_stats)
{
    add_count(out, ", \"parameters\": ", sum->parameters);
    add_count(out, ", \"bytes\": ", sum->bytes);
    if (with_stats)
        add_stats(out, &sum->stats);
    buf_char(out, '}');
}

static void add_tensor(struct buf *out, const struct listed_tensor *tensor, bool with_stats)
{
    struct tensor_sum one = sum_of_tensor(tensor);
    begin_named(out, tensor->name);
    buf_str(out, ", \"dtype\": ");
    if (tensor->spec) {
        buf_json_string(out, tensor->spec->dtype->name);
        buf_str(out, ", \"shape\": ");
        buf_shape(out, tensor->spec, ", ");
    } else {
        buf_str(out, "null, \"shape\": null");
    }
    end_with_sum(out, &one, with_stats);
}

static bool add_groups(struct buf *out, const struct inventory *inventory)
{
    AUTO_ARENA struct arena arena = {0};
    tensor_sums sums = {0};
    bool ok = inventory_sums(inventory, &sums, &arena);
    buf_str(out, ", \"groups\": [");
    VEC_EACH (sum, &sums) {
        begin_named(out, sum->name);
        add_count(out, ", \"tensors\": ", sum->tensors);
        end_with_sum(out, sum, inventory->with_stats);
    }
    buf_char(out, ']');
    free(sums.items);
    return ok;
}

bool inventory_write_json(const struct inventory *inventory, struct buf *out)
{
    struct tensor_sum total;
    if (!inventory_total(inventory, &total))
        return false;
    buf_str(out, "{\"tensors\": [");
    VEC_EACH (tensor, &inventory->tensors)
        add_tensor(out, tensor, inventory->with_stats);
    buf_str(out, "], \"ties\": [");
    VEC_EACH (tie, &inventory->ties) {
        begin_named(out, tie->key);
        buf_str(out, ", \"tensor\": ");
        buf_json_string(out, tie->value);
        buf_char(out, '}');
    }
    buf_char(out, ']');
    if (inventory->depth && !add_groups(out, inventory))
        return false;
    add_count(out, ", \"total\": {\"tensors\": ", total.tensors);
    end_with_sum(out, &total, inventory->with_stats);
    buf_quant_json(out, &inventory->quantisation);
    buf_str(out, "}\n");
    return buf_ok(out);
}
