#include "base/hash.h"
#include "base/json_writer.h"
#include "model/compare.h"
#include "report/internal.h"

#define DATA_START "<script type=\"application/json\" id=\"%s\">"
#define DATA_END "</script>\n"
/* Room for those, and for what surrounds the measures. */
enum { WRAPPING_SIZE = 256 };

struct report {
    struct subject subjects[REPORT_MODELS_MAX];
    size_t count;
    struct buf outline;
};

void report_free(struct report *report)
{
    for (size_t i = 0; report && i < report->count; i++)
        subject_free(&report->subjects[i]);
    if (report)
        buf_free(&report->outline);
    free(report);
}

/* A `<` can only be in a string. Escaped, no name can end the element or open a comment. */
static bool add_data(struct buf *out, const char *id, struct buf *json)
{
    if (!buf_ok(json))
        return false;
    buf_printf(out, DATA_START, id);
    for (const char *at = json->data; *at;) {
        size_t length = strcspn(at, "<");
        buf_add(out, at, length);
        at += length;
        if (*at) {
            buf_str(out, "\\u003c");
            at++;
        }
    }
    buf_str(out, DATA_END);
    return buf_ok(out);
}

static bool make_outline(struct report *report, const struct report_input *inputs, size_t count)
{
    AUTO_BUF struct buf json = {0};
    json_begin_object(&json, NULL);
    json_put_text(&json, "version", STFS_VERSION);
    json_begin_list(&json, "models");
    for (size_t i = 0; i < count; i++) {
        struct subject *subject = &report->subjects[report->count++];
        subject->input = inputs[i];
        if (!subject_list(subject) || !outline_write(subject, &json))
            return false;
    }
    json_end_list(&json);
    json_end_object(&json);
    return add_data(&report->outline, "outline", &json);
}

struct report *report_begin(const struct report_input *inputs, size_t count)
{
    assert(count >= 1 && count <= REPORT_MODELS_MAX);
    struct report *report = mem_zeroed(1, sizeof *report);
    if (report && make_outline(report, inputs, count))
        return report;
    report_free(report);
    return NULL;
}

uint64_t report_size_limit(const struct report *report)
{
    assert(report->count == 1);
    return report_page_size + report->outline.length + WRAPPING_SIZE +
           measures_size_limit(report->subjects);
}

uint64_t report_hash(const struct report *report)
{
    return hash_bytes(report->outline.data, report->outline.length, 0);
}

static void put_changes(struct buf *out, const struct comparison *net, const string_list *unknown)
{
    json_begin_object(out, "changes");
    json_put_texts(out, "added", &net->added);
    json_put_texts(out, "removed", &net->removed);
    json_put_texts(out, "unknown", unknown);
    json_begin_list(out, "moved");
    VEC_EACH (move, &net->moved) {
        json_begin_list(out, NULL);
        json_put_text(out, NULL, move->before->name);
        json_put_text(out, NULL, move->after->name);
        json_end_list(out);
    }
    json_end_list(out);
    json_begin_list(out, "differing");
    VEC_EACH (difference, &net->tensors) {
        json_begin_list(out, NULL);
        json_put_text(out, NULL, difference->after->name);
        json_put_text(out, NULL,
                      difference->reshaped  ? "reshaped"
                      : difference->changed ? "changed"
                                            : "retyped");
        if (difference->changed) {
            json_put_real(out, NULL, difference->distance.relative_l2);
            json_put_real(out, NULL, difference->distance.max_abs);
            json_put_real(out, NULL, difference->distance.cosine);
        }
        json_end_list(out);
    }
    json_end_list(out);
    json_end_object(out);
}

/* The page compares what it shows of the metadata, but a difference may lie past the cut. */
static bool put_metadata_changes(struct buf *out, const struct model *before,
                                 const struct model *after)
{
    json_begin_list(out, "changedKeys");
    VEC_EACH (pair, &before->metadata.pairs)
        if (!metadata_has(&after->metadata, *pair))
            json_put_text(out, NULL, pair->key);
    json_end_list(out);
    return buf_ok(out);
}

static bool compare(struct buf *out, const struct subject *before, const struct subject *after)
{
    CLEANUP(comparison_free) struct comparison by_name = {0};
    CLEANUP(comparison_free) struct comparison net = {0};
    if (!compare_models(&by_name, &before->decoded, &after->decoded) ||
        !compare_with_moves(&net, &by_name, &before->decoded, &after->decoded))
        return false;
    put_changes(out, &net, &by_name.uncompared);
    return put_metadata_changes(out, before->input.model, after->input.model);
}

bool report_write(struct report *report, struct buf *out)
{
    AUTO_BUF struct buf json = {0};
    json_begin_object(&json, NULL);
    json_begin_list(&json, "models");
    for (size_t i = 0; i < report->count; i++)
        if (!subject_decode(&report->subjects[i]) || !measures_write(&report->subjects[i], &json))
            return false;
    json_end_list(&json);
    if (report->count > 1 && !compare(&json, &report->subjects[0], &report->subjects[1]))
        return false;
    json_end_object(&json);
    buf_add(out, report_page, report_page_size);
    buf_add(out, report->outline.data, report->outline.length);
    return add_data(out, "measures", &json);
}
