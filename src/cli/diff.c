#include <math.h>

#include "base/text.h"
#include "cli/target.h"
#include "format/compare.h"
#include "workspace/warnings.h"

static struct source *open_side(const char *given, struct checkpoint_options options)
{
    struct source *source = open_as_staged(given, options);
    if (!source)
        return NULL;
    report_faults(source);
    if (!source->fault_counts[FAULT_DATA_MISSING])
        return source;
    error_set(EINVAL, "%s is incomplete, so it cannot be compared", source->path);
    source_unref(source);
    return NULL;
}

static void add_text_row(struct buf *out, const char *label, const char *name, struct buf *detail)
{
    out->failed |= detail->failed;
    buf_row(out, label, name, ": ", detail->failed ? NULL : detail->data);
    buf_truncate(detail, 0);
}

static void add_distance_text(struct buf *detail, const struct distance *distance)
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

static void add_json_or(struct buf *out, const char *text, const char *absent)
{
    if (text)
        buf_json_string(out, text);
    else
        buf_str(out, absent);
}

static void print_text(struct buf *out, const struct comparison *found)
{
    AUTO_BUF struct buf detail = {0};
    VEC_EACH (name, &found->added)
        buf_row(out, "added", *name, NULL, NULL);
    VEC_EACH (name, &found->removed)
        buf_row(out, "removed", *name, NULL, NULL);
    VEC_EACH (name, &found->uncompared)
        buf_row(out, "unknown", *name, ": ", "it cannot be read, so it may differ");
    VEC_EACH (tensor, &found->tensors) {
        const struct spec *before = &tensor->before->spec, *after = &tensor->after->spec;
        if (tensor->retyped) {
            buf_printf(&detail, "%s -> %s", before->dtype->name, after->dtype->name);
            add_text_row(out, "retyped", tensor->before->name, &detail);
        }
        if (tensor->reshaped) {
            buf_shape(&detail, before, ", ");
            buf_str(&detail, " -> ");
            buf_shape(&detail, after, ", ");
            add_text_row(out, "reshaped", tensor->before->name, &detail);
        }
        if (tensor->changed) {
            add_distance_text(&detail, &tensor->distance);
            add_text_row(out, "changed", tensor->before->name, &detail);
        }
    }
    VEC_EACH (entry, &found->metadata) {
        add_json_or(&detail, entry->before, "(none)");
        buf_str(&detail, " -> ");
        add_json_or(&detail, entry->after, "(none)");
        add_text_row(out, "metadata", entry->key, &detail);
    }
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
    add_json_or(out, before, "null");
    buf_str(out, ", \"to\": ");
    add_json_or(out, after, "null");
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

static void print_json(struct buf *out, const struct comparison *found)
{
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
    buf_str(out, "}\n");
}

static enum exit_status run(struct invocation *invocation)
{
    struct checkpoint_options options = invocation->model.checkpoint;
    AUTO_SOURCE struct source *before = open_side(invocation->operands.items[0], options);
    AUTO_SOURCE struct source *after =
        before ? open_side(invocation->operands.items[1], options) : NULL;
    CLEANUP(comparison_free) struct comparison found = {0};
    AUTO_BUF struct buf out = {0};
    if (!after || !compare_models(&found, before, after))
        return exit_with(EXIT_BAD_SOURCE);
    if (invocation->json)
        print_json(&out, &found);
    else
        print_text(&out, &found);
    return exit_printing(&out, comparison_is_empty(&found) ? EXIT_OK : EXIT_FINDINGS);
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "diff [--json] A B [-o OPTIONS]",
    .summary = "List the tensors and metadata in which two models differ, and by how much.",
    .help = "Each is a SOURCE, or a mountpoint with its staged edits. Exits 1 if they differ.\n"
            "  -o key=NAME   the top-level key of a checkpoint that holds the model; key= for all\n"
            "  -o untie      compare a checkpoint's tied tensors in full\n"
            "\nExample:\n"
            "  stfs diff model.safetensors mnt\n",
    .min_operands = 2,
    .max_operands = 2,
    .family = FAMILY_READ,
    .flags = "--json",
    .run = run,
};
