#include <math.h>

#include "listing/differences.h"

static void add_text_or_null(struct buf *out, const char *text)
{
    if (text)
        buf_json_string(out, text);
    else
        buf_str(out, "null");
}

static void begin_item(struct buf *out, const char *key, const char *name)
{
    buf_json_separator(out);
    buf_printf(out, "{\"%s\": ", key);
    buf_json_string(out, name);
}

static void add_from_to(struct buf *out, const char *before, const char *after)
{
    buf_str(out, ", \"from\": ");
    add_text_or_null(out, before);
    buf_str(out, ", \"to\": ");
    add_text_or_null(out, after);
    buf_char(out, '}');
}

static void add_number(struct buf *out, const char *key, double value)
{
    if (isfinite(value))
        buf_printf(out, ", \"%s\": %.17g", key, value);
    else
        buf_printf(out, ", \"%s\": null", key);
}

static void add_tensors_json(struct buf *out, const struct comparison *found)
{
    buf_str(out, ", \"retyped\": [");
    VEC_EACH (tensor, &found->tensors) {
        if (!tensor->retyped)
            continue;
        begin_item(out, "name", tensor->before->name);
        add_from_to(out, tensor->before->spec.dtype->name, tensor->after->spec.dtype->name);
    }
    buf_str(out, "], \"reshaped\": [");
    VEC_EACH (tensor, &found->tensors) {
        if (!tensor->reshaped)
            continue;
        begin_item(out, "name", tensor->before->name);
        buf_str(out, ", \"from\": ");
        buf_shape(out, &tensor->before->spec, ", ");
        buf_str(out, ", \"to\": ");
        buf_shape(out, &tensor->after->spec, ", ");
        buf_char(out, '}');
    }
    buf_str(out, "], \"changed\": [");
    VEC_EACH (tensor, &found->tensors) {
        if (!tensor->changed)
            continue;
        begin_item(out, "name", tensor->before->name);
        add_number(out, "max_abs", tensor->distance.max_abs);
        add_number(out, "relative_l2", tensor->distance.relative_l2);
        add_number(out, "cosine", tensor->distance.cosine);
        buf_printf(out, ", \"nonfinite\": %" PRIu64 "}", tensor->distance.nonfinite);
    }
    buf_char(out, ']');
}

static void add_moves_json(struct buf *out, const moved_tensors *moved)
{
    buf_str(out, ", \"moved\": [");
    VEC_EACH (move, moved) {
        begin_item(out, "from", move->before->name);
        buf_str(out, ", \"to\": ");
        buf_json_string(out, move->after->name);
        buf_char(out, '}');
    }
    buf_char(out, ']');
}

void buf_differences_json(struct buf *out, const struct differences *differences)
{
    const struct comparison *found = &differences->by_name;
    buf_printf(out,
               "{\"identical\": %s, \"added\": ", comparison_is_empty(found) ? "true" : "false");
    buf_json_list(out, &found->added);
    buf_str(out, ", \"removed\": ");
    buf_json_list(out, &found->removed);
    add_tensors_json(out, found);
    buf_str(out, ", \"metadata\": [");
    VEC_EACH (entry, &found->metadata) {
        begin_item(out, "key", entry->key);
        add_from_to(out, entry->before, entry->after);
    }
    buf_char(out, ']');
    if (found->uncompared.count) {
        buf_str(out, ", \"unknown\": ");
        buf_json_list(out, &found->uncompared);
    }
    if (differences->net.moved.count)
        add_moves_json(out, &differences->net.moved);
    buf_str(out, "}\n");
}
