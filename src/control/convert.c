#include "control/convert.h"

#include "base/json_writer.h"
#include "ops/cast.h"
#include "ops/commit.h"
#include "review/carrying.h"

bool convert_check_damage(struct workspace *ws, const struct request *request)
{
    AUTO_GLIMPSE struct glimpse now;
    workspace_glimpse(ws, &now);
    if (!now.setup.options->read_only || now.setup.options->repair || request->repair)
        return true;
    bool lacks_tensors = now.source->fault_counts[FAULT_UNREPRESENTABLE];
    bool is_damaged = now.source->fault_counts[FAULT_REPAIRABLE] && !request->force;
    if (!lacks_tensors && !is_damaged)
        return true;
    return FAIL(EINVAL, "%s %s; add -o repair to write a valid model from it", now.setup.model,
                lacks_tensors ? "has tensors that safetensors cannot hold" : "is damaged");
}

static bool read_translation(struct translation *translation, const struct request *request)
{
    const char *type = request_argument(request, CONVERT_TO_GGUF);
    const char *dtype = request_argument(request, CONVERT_FROM_GGUF);
    translation->direction = type ? TO_GGUF : dtype ? FROM_GGUF : NO_TRANSLATION;
    if (type && *type)
        return (translation->type = gguf_type_find(type));
    return !dtype || !*dtype || (translation->dtype = find_cast_dtype(dtype));
}

struct outlook {
    uint64_t bytes, tensors[DTYPE_COUNT + 1];
};

static void note_outlook(void *context, const struct layout *layout)
{
    struct outlook *outlook = context;
    VEC_EACH (file, &layout->files)
        outlook->bytes += layout_keeps(file) ? file->size : 0;
    VEC_EACH (tensor, &layout->plan->tensors)
        outlook->tensors[tensor->spec->dtype->id]++;
}

static void buf_outlook(struct buf *out, const struct request *request,
                        const struct outlook *outlook)
{
    if (request->json) {
        json_begin_object(out, NULL);
        json_put_bool(out, "dry_run", true);
        json_put_text(out, "output", request->output);
        json_put_count(out, "bytes", outlook->bytes);
        json_begin_object(out, "dtypes");
    } else {
        buf_str(out, "would write ");
        buf_printable(out, request->output);
        buf_str(out, ": ");
        buf_size(out, outlook->bytes);
    }
    for (size_t id = 0; id < COUNT_OF(outlook->tensors); id++) {
        const char *name = id < DTYPE_COUNT ? dtypes[id].name : "unknown";
        uint64_t count = outlook->tensors[id];
        if (count && request->json)
            json_put_count(out, name, count);
        else if (count)
            buf_printf(out, ", %" PRIu64 " %s tensor%s", count, name, plural(count));
    }
    if (request->json) {
        json_end_object(out);
        json_end_line(out);
    } else {
        buf_char(out, '\n');
    }
}

/* It copies the original, or without one the workspace. */
static enum exit_status convert(struct workspace *ws, const struct original *original,
                                const struct request *request, struct last_step last,
                                struct buf *out)
{
    CLEANUP(cast_result_free) struct cast_result result = {.report.to = &dtypes[request->dtype]};
    struct destination to = {request->output, request->shard_size, .carry = request->carry,
                             .cast = request->dtype ? &result : NULL,
                             .choice = {&request->globs, &request->excepts}};
    struct copy_request how = {to, request->accepted, (mode_t)request->umask, last};
    struct outlook outlook = {0};
    if (!read_translation(&how.translation, request))
        return exit_with(EXIT_USAGE);
    how.only_tell = request->dry_run ? note_outlook : NULL;
    how.context = &outlook;
    if (!(original ? copy_source(original->setup, original->source, how) : copy_workspace(ws, how)))
        return exit_with(EXIT_EDITS_KEPT);
    if (request->dry_run)
        buf_outlook(out, request, &outlook);
    else if (request->json)
        buf_saved_json(out, request->output, to.cast);
    else if (to.cast)
        buf_cast_report(out, &result.report, CAST_WRITTEN);
    if (to.cast)
        cast_report_warn(&result.report, request->dry_run ? CAST_ONLY_TRIED : CAST_WRITTEN);
    return EXIT_OK;
}

enum exit_status request_convert(struct workspace *ws, const struct request *request,
                                 struct buf *out)
{
    if (!carrying_check_globs(ws, request->output, &request->carry))
        return exit_with(EXIT_USAGE);
    if (!convert_check_damage(ws, request))
        return exit_with(EXIT_BAD_SOURCE);
    return convert(ws, NULL, request, (struct last_step){0}, out);
}

enum exit_status convert_original(const struct original *original, const struct request *request,
                                  struct last_step last, struct buf *out)
{
    if (!carrying_check(original->setup, original->source, request->output, &request->carry))
        return exit_with(EXIT_USAGE);
    return convert(NULL, original, request, last, out);
}
