#include "base/json_writer.h"
#include "listing/inventory.h"

static void add_stats(struct buf *out, const struct stats *stats)
{
    if (!stats->count) {
        json_put_null(out, "stats");
        return;
    }
    json_begin_object(out, "stats");
    json_put_stats(out, stats, json_put_real);
    json_end_object(out);
}

static void begin_named(struct buf *out, const char *name)
{
    json_begin_object(out, NULL);
    json_put_text(out, "name", name);
}

static void end_with_sum(struct buf *out, const struct tensor_sum *sum, bool with_stats)
{
    json_put_count(out, "parameters", sum->parameters);
    json_put_count(out, "bytes", sum->bytes);
    if (with_stats)
        add_stats(out, &sum->stats);
    json_end_object(out);
}

static void add_tensor(struct buf *out, const struct listed_tensor *tensor, bool with_stats)
{
    struct tensor_sum one = sum_of_tensor(tensor);
    begin_named(out, tensor->name);
    json_put_spec(out, tensor->spec);
    if (tensor->is_missing)
        json_put_bool(out, "missing", true);
    end_with_sum(out, &one, with_stats);
}

static bool add_groups(struct buf *out, const struct inventory *inventory)
{
    AUTO_ARENA struct arena arena = {0};
    tensor_sums sums = {0};
    bool ok = inventory_sums(inventory, &sums, &arena);
    json_begin_list(out, "groups");
    VEC_EACH (sum, &sums) {
        begin_named(out, sum->name);
        json_put_count(out, "tensors", sum->tensors);
        end_with_sum(out, sum, inventory->with_stats);
    }
    json_end_list(out);
    free(sums.items);
    return ok;
}

bool inventory_write_json(const struct inventory *inventory, struct buf *out)
{
    struct tensor_sum total;
    if (!inventory_total(inventory, &total))
        return false;
    json_begin_object(out, NULL);
    json_begin_list(out, "tensors");
    VEC_EACH (tensor, &inventory->tensors)
        add_tensor(out, tensor, inventory->with_stats);
    json_end_list(out);
    json_begin_list(out, "ties");
    VEC_EACH (tie, &inventory->ties) {
        begin_named(out, tie->key);
        json_put_text(out, "tensor", tie->value);
        json_end_object(out);
    }
    json_end_list(out);
    if (inventory->depth && !add_groups(out, inventory))
        return false;
    json_begin_object(out, "total");
    json_put_count(out, "tensors", total.tensors);
    end_with_sum(out, &total, inventory->with_stats);
    buf_quant_json(out, &inventory->quantisation);
    json_end_line(out);
    return buf_ok(out);
}
