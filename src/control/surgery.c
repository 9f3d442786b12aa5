#include "control/surgery.h"

#include "base/report.h"
#include "base/text.h"
#include "listing/moves.h"
#include "ops/rename.h"
#include "ops/set.h"

static enum exit_status fail(const struct workspace *ws)
{
    if (ws->options.read_only && last_error()->blame != ERROR_REQUEST)
        error_append("to save an edited copy, mount it with -o output=PATH");
    return exit_with(EXIT_EDITS_KEPT);
}

static struct choice choice_of(const struct request *request)
{
    return (struct choice){NULL, &request->excepts, request->dry_run};
}

static void end_json(struct buf *out, const struct request *request)
{
    buf_printf(out, "], \"dry_run\": %s}\n", request->dry_run ? "true" : "false");
}

static const char *const outcome_words[] = {
    [SET_ADDED] = "added", [SET_REPLACED] = "replaced", [SET_UNTIED] = "untied"};

static void add_set_json(struct buf *out, const struct set_result *result)
{
    buf_str(out, "{\"set\": [");
    VEC_EACH (tensor, &result->tensors) {
        buf_json_separator(out);
        buf_str(out, "{\"name\": ");
        buf_json_string(out, tensor->name);
        buf_str(out, ", \"dtype\": ");
        buf_json_string(out, tensor->spec->dtype->name);
        buf_str(out, ", \"shape\": ");
        buf_shape(out, tensor->spec, ", ");
        buf_printf(out, ", \"outcome\": \"%s\"}", outcome_words[tensor->outcome]);
    }
}

static void add_set_text(struct buf *out, const struct request *request,
                         const struct set_result *result)
{
    AUTO_ROWS struct rows rows = {0};
    for (size_t outcome = 0; outcome < COUNT_OF(outcome_words); outcome++) {
        VEC_EACH (tensor, &result->tensors)
            if (tensor->outcome == outcome)
                rows_add(&rows,
                         (struct fold_entry){tensor->name, NULL, spec_label(tensor->spec).text});
        buf_rows(out, (struct row_style){outcome_words[outcome], request->fold}, &rows);
    }
    size_t count = result->tensors.count;
    buf_printf(out, "%s %zu tensor%s\n", request->dry_run ? "would set" : "set", count,
               plural(count));
}

/* A range may reach past the end of its axis, so one on the wrong axis can take everything. */
static void warn_of_no_change(const struct set_result *result)
{
    const struct set_tensor *first = NULL;
    size_t count = 0;
    VEC_EACH (tensor, &result->tensors)
        if (tensor->is_as_before && !count++)
            first = tensor;
    if (first)
        notice("warning: %zu tensor%s (\"%s\"%s) did not change, since PART takes all of %s; check "
               "its axes",
               count, plural(count), first->name, count > 1 ? " is the first" : "",
               spec_label(first->spec).text);
}

static void tell_of_storing(const struct set_result *result)
{
    AUTO_BUF struct buf size = {0};
    buf_size(&size, result->stored_size);
    if (result->stored_size && buf_ok(&size))
        notice(
            "a PART had been rearranged so much that the result would be slow to read, so it was "
            "copied into the stage (%s)",
            size.data);
}

static bool read_axis(const char *text, int64_t *axis)
{
    uint64_t number;
    if (!parse_u64(text + (*text == '-'), &number) || number > INT32_MAX)
        return REFUSE("--axis: \"%.40s\" is not the number of an axis", text);
    *axis = *text == '-' ? -(int64_t)number : (int64_t)number;
    return true;
}

enum exit_status run_set(struct workspace *ws, const struct request *request, struct buf *out)
{
    CLEANUP(set_result_free) struct set_result result = {0};
    struct set_request set = {&request->operands, &request->operand_paths,
                              .has_axis = request->has_axis, .choice = choice_of(request)};
    if ((request->axis && !read_axis(request->axis, &set.axis)) || !set_tensors(ws, &set, &result))
        return fail(ws);
    if (request->json) {
        add_set_json(out, &result);
        end_json(out, request);
    } else {
        add_set_text(out, request, &result);
    }
    warn_of_no_change(&result);
    tell_of_storing(&result);
    return EXIT_OK;
}

static void add_rename_json(struct buf *out, const struct rename_result *result)
{
    buf_str(out, "{\"renamed\": [");
    VEC_EACH (renamed, &result->names) {
        buf_json_separator(out);
        buf_str(out, "{\"from\": ");
        buf_json_string(out, renamed->from);
        buf_str(out, ", \"to\": ");
        buf_json_string(out, renamed->to);
        buf_char(out, '}');
    }
}

static void add_rename_text(struct buf *out, const struct request *request,
                            const struct rename_result *result)
{
    AUTO_ROWS struct rows rows = {0};
    size_t ties = result->tie_count, tensors = result->names.count - ties;
    VEC_EACH (renamed, &result->names)
        rows_add(&rows, (struct fold_entry){renamed->from, renamed->to});
    buf_moves_among(out, (struct row_style){"renamed", request->fold, " -> "}, &rows,
                    &result->kept);
    buf_printf(out, "%s %zu tensor%s", request->dry_run ? "would rename" : "renamed", tensors,
               plural(tensors));
    if (ties)
        buf_printf(out, " and %zu tie%s", ties, plural(ties));
    buf_char(out, '\n');
}

enum exit_status run_rename(struct workspace *ws, const struct request *request, struct buf *out)
{
    CLEANUP(rename_result_free) struct rename_result result = {0};
    if (request->operands.count != 2) {
        notice("rename needs a REGEX and a REPLACEMENT");
        return EXIT_USAGE;
    }
    struct rename_request rename = {request->operands.items[0], request->operands.items[1],
                                    choice_of(request)};
    if (!rename_tensors(ws, &rename, &result))
        return fail(ws);
    if (request->json) {
        add_rename_json(out, &result);
        end_json(out, request);
    } else {
        add_rename_text(out, request, &result);
    }
    return EXIT_OK;
}
