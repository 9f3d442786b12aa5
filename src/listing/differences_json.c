#include "base/json_writer.h"
#include "listing/differences.h"
#include "listing/distances.h"
#include "model/typed.h"

static void begin_item(struct buf *out, const char *key, const char *name)
{
    json_begin_object(out, NULL);
    json_put_text(out, key, name);
}

static void end_with_texts(struct buf *out, const char *before, const char *after)
{
    json_put_text(out, "from", before);
    json_put_text(out, "to", after);
    json_end_object(out);
}

static void put_value(struct buf *out, const char *key, const char *value, enum value_type type)
{
    if (!type) {
        json_put_text(out, key, value);
        return;
    }
    json_put_key(out, key);
    buf_shown_value(out, value);
}

static void add_tensors_json(struct buf *out, const struct comparison *found)
{
    json_begin_list(out, "retyped");
    VEC_EACH (tensor, &found->tensors) {
        if (!tensor->retyped)
            continue;
        begin_item(out, "name", tensor->before->name);
        end_with_texts(out, tensor->before->spec.dtype->name, tensor->after->spec.dtype->name);
    }
    json_end_list(out);
    json_begin_list(out, "reshaped");
    VEC_EACH (tensor, &found->tensors) {
        if (!tensor->reshaped)
            continue;
        begin_item(out, "name", tensor->before->name);
        json_put_counts(out, "from", tensor->before->spec.shape, tensor->before->spec.rank);
        json_put_counts(out, "to", tensor->after->spec.shape, tensor->after->spec.rank);
        json_end_object(out);
    }
    json_end_list(out);
    json_begin_list(out, "changed");
    VEC_EACH (tensor, &found->tensors) {
        if (!tensor->changed)
            continue;
        begin_item(out, "name", tensor->before->name);
        json_put_distance(out, &tensor->distance);
        json_end_object(out);
    }
    json_end_list(out);
}

static void add_moves_json(struct buf *out, const moved_tensors *moved)
{
    json_begin_list(out, "moved");
    VEC_EACH (move, moved) {
        json_begin_object(out, NULL);
        end_with_texts(out, move->before->name, move->after->name);
    }
    json_end_list(out);
}

void buf_differences_json(struct buf *out, const struct differences *differences)
{
    const struct comparison *found = &differences->by_name;
    json_begin_object(out, NULL);
    json_put_bool(out, "identical", comparison_is_empty(found));
    json_put_texts(out, "added", &found->added);
    json_put_texts(out, "removed", &found->removed);
    add_tensors_json(out, found);
    json_begin_list(out, "metadata");
    VEC_EACH (entry, &found->metadata) {
        begin_item(out, "key", entry->key);
        put_value(out, "from", entry->before, entry->before_type);
        put_value(out, "to", entry->after, entry->after_type);
        json_end_object(out);
    }
    json_end_list(out);
    if (found->uncompared.count)
        json_put_texts(out, "unknown", &found->uncompared);
    if (differences->net.moved.count)
        add_moves_json(out, &differences->net.moved);
    if (differences->depth)
        json_put_groups(out, "groups", differences);
    json_end_line(out);
}
