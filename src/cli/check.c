#include <stdio.h>

#include "base/json_writer.h"
#include "base/report.h"
#include "base/text.h"
#include "cli/reading.h"
#include "format/quant_summary.h"
#include "format/repair.h"
#include "format/torch/checksums.h"
#include "listing/findings.h"
#include "open/other_stages.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"
#include "tensor/measure.h"

enum { LONGEST_NAME = 200 };

struct tally {
    const char *dtype;
    uint64_t tensors, parameters, bytes;
};

struct summary {
    const struct source *source;
    struct tally total;
    VEC(struct tally) by_dtype;
    struct map dtype_positions;
    string_list misaligned, notices, problems;
    bool values_scanned;
    nonfinite_list nonfinite;
    string_list all_zeros; /* weight matrices */
    struct checksums checksums;
    struct quant_summary quantisation;
    struct arena arena;
};

static void summary_free(struct summary *summary)
{
    free(summary->by_dtype.items);
    free(summary->misaligned.items);
    free(summary->notices.items);
    free(summary->problems.items);
    checksums_free(&summary->checksums);
    free(summary->nonfinite.items);
    free(summary->all_zeros.items);
    map_free(&summary->dtype_positions);
    arena_free(&summary->arena);
}

static bool count_into(struct tally *tally, const struct tensor *tensor)
{
    tally->tensors++;
    return add_to_total(&tally->parameters, count_parameters(&tensor->spec)) &&
           add_to_total(&tally->bytes, tensor->size);
}

static bool add_tensor(struct summary *summary, const struct tensor *tensor)
{
    const struct dtype *dtype = tensor->spec.dtype;
    uint32_t position;
    if (!map_add(&summary->dtype_positions, dtype->name, summary->by_dtype.count, &position))
        return false;
    if (position == NOT_FOUND) {
        position = (uint32_t)summary->by_dtype.count;
        if (!VEC_PUSH(&summary->by_dtype, (struct tally){dtype->name}))
            return false;
    }
    bool misaligned = source_is_writable(summary->source) && !tensor->recipe && tensor->size &&
                      tensor->offset % dtype_alignment(dtype);
    if (!count_into(&summary->total, tensor) ||
        !count_into(&summary->by_dtype.items[position], tensor))
        return false;
    return !misaligned || VEC_PUSH(&summary->misaligned, tensor->name);
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    return a->bytes != b->bytes ? compare_u64(b->bytes, a->bytes) : strcmp(a->dtype, b->dtype);
}

static bool summarise(struct summary *summary)
{
    const struct source *source = summary->source;
    VEC_EACH (tensor, &source->model.tensors)
        if (!add_tensor(summary, tensor))
            return false;
    if (!quant_summarise(&summary->quantisation, source))
        return false;
    VEC_SORT(&summary->by_dtype, compare_largest_first);
    if (!strings_append(&summary->notices, &source->notices))
        return false;
    size_t unlisted = 0;
    for (size_t kind = 0; kind < FAULT_KINDS; kind++)
        unlisted += source->fault_counts[kind];
    VEC_EACH (fault, &source->faults)
        if (!VEC_PUSH(&summary->problems, fault->message))
            return false;
    if (!(unlisted -= source->faults.count))
        return true;
    const char *rest = arena_printf(&summary->arena, "and %zu more like these", unlisted);
    return rest && VEC_PUSH(&summary->problems, rest);
}

static bool can_be_nonfinite(const struct tensor *tensor)
{
    const struct dtype *dtype = tensor->spec.dtype;
    return convert_is_castable(dtype) || blocks_can_decode(dtype) || dtype->kind == KIND_COMPLEX;
}

/* A vector of zeros is usual, and so is a bias of any shape. */
static bool is_weight_matrix(const struct tensor *tensor)
{
    size_t long_axes = 0;
    for (size_t i = 0; i < tensor->spec.rank; i++)
        long_axes += tensor->spec.shape[i] > 1;
    return tensor->size && long_axes >= 2 && !ends_with(tensor->name, "bias");
}

static bool scan_tensor(struct summary *summary, const struct tensor *tensor)
{
    struct tensor_reader reader = tensor_reader(tensor);
    struct stats stats;
    if (!measure_stats(&reader, &stats))
        return false;
    if (stats.zeros == stats.count && is_weight_matrix(tensor))
        return VEC_PUSH(&summary->all_zeros, tensor->name);
    if (!stats.nan && !stats.inf)
        return true;
    const char *message = arena_printf(
        &summary->arena,
        "tensor \"%s\" has %" PRIu64 " NaN and %" PRIu64 " Inf among %" PRIu64 " value%s",
        tensor->name, stats.nan, stats.inf, stats.count, plural(stats.count));
    return message && VEC_PUSH(&summary->problems, message) &&
           VEC_PUSH(&summary->nonfinite, (struct nonfinite){tensor->name, stats.nan, stats.inf});
}

static bool verify_checksums(struct summary *summary)
{
    struct checksums *checksums = &summary->checksums;
    if (!checksums_verify(checksums, summary->source))
        return false;
    if (!strings_append(&summary->problems, &checksums->mismatches))
        return false;
    if (!checksums->some_absent)
        return true;
    return VEC_PUSH(&summary->notices, "it was saved without checksums, so damage can go unseen");
}

static bool scan_values(struct summary *summary)
{
    if (summary->source->container->has_checksums && !verify_checksums(summary))
        return false;
    bool ok = summary->values_scanned = true;
    progress_begin("scanning", summary->total.bytes);
    VEC_EACH (tensor, &summary->source->model.tensors)
        ok = ok &&
             (can_be_nonfinite(tensor) ? scan_tensor(summary, tensor) : progress_add(tensor->size));
    progress_end();
    return ok;
}

static void add_nonfinite_json(struct buf *out, const struct summary *summary)
{
    json_begin_list(out, "nonfinite");
    VEC_EACH (found, &summary->nonfinite) {
        json_begin_object(out, NULL);
        json_put_text(out, "name", found->name);
        json_put_count(out, "nan", found->nan);
        json_put_count(out, "inf", found->inf);
        json_end_object(out);
    }
    json_end_list(out);
}

static void add_tally_json(struct buf *out, const struct tally *tally)
{
    json_put_count(out, "tensors", tally->tensors);
    json_put_count(out, "parameters", tally->parameters);
    json_put_count(out, "bytes", tally->bytes);
}

static void print_json(struct buf *out, const struct summary *summary)
{
    json_begin_object(out, NULL);
    json_put_text(out, "path", summary->source->path);
    json_put_bool(out, "ok", !summary->problems.count);
    add_tally_json(out, &summary->total);
    json_put_count(out, "shards", summary->source->shards.count);
    json_begin_object(out, "dtypes");
    VEC_EACH (tally, &summary->by_dtype) {
        /* The name of an unknown dtype comes from the model, so it is escaped as a text is. */
        json_put_text(out, NULL, tally->dtype);
        buf_str(out, ": ");
        json_begin_object(out, NULL);
        add_tally_json(out, tally);
        json_end_object(out);
    }
    json_end_object(out);
    json_put_texts(out, "misaligned", &summary->misaligned);
    json_put_texts(out, "lost", &summary->source->model.lost);
    if (summary->source->container != &safetensors_container)
        json_put_texts(out, "notices", &summary->notices);
    buf_quant_json(out, &summary->quantisation);
    if (summary->values_scanned) {
        add_nonfinite_json(out, summary);
        json_put_texts(out, "all_zeros", &summary->all_zeros);
    }
    json_put_texts(out, "problems", &summary->problems);
    json_end_line(out);
}

static void add_tally_text(struct buf *out, const struct tally *tally)
{
    buf_printf(out, "%" PRIu64 " tensor%s, %" PRIu64 " parameter%s, %" PRIu64 " bytes",
               tally->tensors, plural(tally->tensors), tally->parameters, plural(tally->parameters),
               tally->bytes);
    if (tally->bytes >= KIB) {
        buf_str(out, " (");
        buf_size(out, tally->bytes);
        buf_char(out, ')');
    }
    buf_char(out, '\n');
}

/* The problems end with one for each tensor that is not finite. */
static void add_problems(struct buf *out, const struct summary *summary, bool fold)
{
    string_list messages = summary->problems;
    if (fold)
        messages.count -= summary->nonfinite.count;
    buf_name_rows(out, (struct row_style){"problem"}, &messages);
    if (fold)
        buf_folded_nonfinite(out, &summary->nonfinite);
}

static const char *verdict(const struct summary *summary)
{
    const size_t *faults = summary->source->fault_counts;
    if (summary->checksums.failed)
        return "its bytes have changed since it was saved; download or copy it again";
    if (!repair_check_not_empty(summary->source))
        return last_error()->message;
    if (faults[FAULT_DATA_MISSING])
        return "data is missing; download it again, or save the rest with -o repair,output=PATH";
    if (faults[FAULT_UNREPRESENTABLE])
        return "not all of it can be read or held in safetensors; convert the rest with -o repair";
    if (faults[FAULT_REPAIRABLE] && !source_is_writable(summary->source))
        return "damaged, but every tensor is intact; convert it with -o repair";
    if (faults[FAULT_REPAIRABLE])
        return "damaged, but every tensor is intact; mount it with -o repair to mend it";
    return summary->problems.count ? "readable, with the problems above" : "valid";
}

static void print_text(struct buf *out, const struct summary *summary, bool fold)
{
    buf_row(out, "model", summary->source->path, NULL, NULL);
    if (summary->source->container != &safetensors_container)
        buf_row(out, "format", summary->source->container->name, NULL, NULL);
    buf_quant_rows(out, &summary->quantisation);
    buf_printf(out, "%-9s %zu\n%-9s ", "shards", summary->source->shards.count, "total");
    add_tally_text(out, &summary->total);
    VEC_EACH (tally, &summary->by_dtype) {
        buf_str(out, "  ");
        buf_printable(out, tally->dtype);
        buf_fill(out, ' ', 8 - strnlen(tally->dtype, 7));
        add_tally_text(out, tally);
    }
    buf_misalignment(out, &summary->misaligned, fold);
    buf_first_names(out, (struct row_style){"note", fold, " "}, &summary->all_zeros,
                    "is all zeros");
    buf_name_rows(out, (struct row_style){"note"}, &summary->notices);
    add_problems(out, summary, fold);
    buf_first_names(out, (struct row_style){"lost", fold}, &summary->source->model.lost, NULL);
    buf_row(out, "verdict", verdict(summary), NULL, NULL);
}

static void print_line(struct buf *out, const char *given, const struct summary *summary)
{
    const string_list *problems = &summary->problems, *zeros = &summary->all_zeros;
    AUTO_BUF struct buf detail = {0};
    if (problems->count)
        buf_str(&detail, problems->items[0]);
    else
        buf_printf(&detail, "%" PRIu64 " tensor%s, %" PRIu64 " parameter%s", summary->total.tensors,
                   plural(summary->total.tensors), summary->total.parameters,
                   plural(summary->total.parameters));
    if (problems->count > 1)
        buf_printf(&detail, "; and %zu more", problems->count - 1);
    if (zeros->count) {
        buf_str(&detail, "; all zeros: ");
        buf_cut(&detail, zeros->items[0], LONGEST_NAME, buf_str);
    }
    if (zeros->count > 1)
        buf_printf(&detail, " and %zu more", zeros->count - 1);
    out->failed |= !buf_ok(&detail);
    buf_short_row(out, (struct row_style){problems->count ? "problem" : "valid"},
                  (struct fold_entry){given, NULL, detail.data});
}

/* Among several, an unreadable model gets its line too, and the others are still checked. */
static enum exit_status report_unreadable(const struct invocation *invocation, const char *given)
{
    AUTO_BUF struct buf out = {0};
    const char *cause = last_error()->message;
    if (invocation->operands.count == 1)
        return exit_with(EXIT_BAD_SOURCE);
    if (invocation->request.json) {
        json_begin_object(&out, NULL);
        json_put_text(&out, "path", given);
        json_put_bool(&out, "ok", false);
        json_put_bool(&out, "unreadable", true);
        json_put_texts(&out, "problems", &(string_list){&cause, 1});
        json_end_line(&out);
    } else {
        size_t length = strlen(given);
        if (starts_with(cause, given) && starts_with(cause + length, ": "))
            cause += length + strlen(": ");
        buf_short_row(&out, (struct row_style){"error"}, (struct fold_entry){given, NULL, cause});
    }
    return exit_printing(&out, EXIT_BAD_SOURCE);
}

static enum exit_status check_one(const struct invocation *invocation, const char *given)
{
    AUTO_SOURCE struct source *source = open_as_staged(given, invocation->model.source);
    CLEANUP(summary_free) struct summary summary = {source};
    AUTO_BUF struct buf out = {0};
    if (!source || !summarise(&summary) || (invocation->values && !scan_values(&summary)))
        return report_unreadable(invocation, given);
    other_stages_tell(source, NULL);
    if (invocation->request.json)
        print_json(&out, &summary);
    else if (invocation->operands.count > 1)
        print_line(&out, given, &summary);
    else
        print_text(&out, &summary, invocation->request.fold);
    return exit_printing(&out, summary.problems.count ? EXIT_FINDINGS : EXIT_OK);
}

static enum exit_status run(struct invocation *invocation)
{
    enum exit_status worst = EXIT_OK;
    VEC_EACH (given, &invocation->operands) {
        enum exit_status status = check_one(invocation, *given);
        worst = status > worst ? status : worst;
        /* Each line shows as soon as it is known. main() reports a failure. */
        if (fflush(stdout) != 0)
            break;
    }
    return worst;
}

const struct command check_command = {
    .name = "check",
    .synopsis = "check [--json] [--values] [--fold] SOURCE... [-o OPTIONS]",
    .summary = "Validate and summarise a model without mounting it.",
    .help =
        "A mountpoint is checked with its staged edits. Several models get a line each.\n" FOLD_HELP
        "  --values      also read every tensor, and count NaN and Inf as problems,\n"
        "                as well as the wrong checksums of a checkpoint; note weight\n"
        "                matrices that are all zeros\n"
        "  -o variant=V  take a folder's weights of that variant, such as fp16\n"
        "  -o key=NAME   the top-level key of a checkpoint that holds the model; key= for all\n"
        "  -o untie      count a checkpoint's tied tensors in full\n"
        "  -o dequantize[=DTYPE]\n"
        "                check a quantised model as the dense one\n"
        "Exits 1 if a model has problems, and 3 if one cannot be read at all.\n"
        "\nExample:\n"
        "  stfs check --values run/checkpoint-*\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_READ,
    .flags = "--json --values --fold --no-fold",
    .reads_every_operand = true,
    .run = run,
};
