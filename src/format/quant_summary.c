#include "format/quant_summary.h"

#include <stdio.h>

#include "base/json_writer.h"
#include "base/report.h"
#include "base/text.h"
#include "format/component.h"
#include "format/tamper.h"
#include "quant/survey.h"

static void add_scheme(struct quant_summary *summary, const char *scheme)
{
    size_t length = strlen(scheme);
    char *list = summary->schemes, *end = list + strlen(list);
    for (const char *at = list; at < end; at += strcspn(at, ",") + strlen(", "))
        if (strcspn(at, ",") == length && starts_with(at, scheme))
            return;
    snprintf(end, sizeof summary->schemes - (size_t)(end - list), "%s%s", *list ? ", " : "",
             scheme);
}

static bool add_up(struct quant_summary *summary, const struct source *source,
                   const struct survey *survey)
{
    summary->weights += survey->weights;
    summary->is_quantised |= survey->groups.count > 0;
    VEC_EACH (group, &survey->groups) {
        if (group->scheme)
            add_scheme(summary, group->scheme);
        if (!add_to_total(&summary->dense_parameters, count_parameters(&group->spec)))
            return false;
    }
    VEC_EACH (tensor, &source->model.tensors)
        if (!survey->taken[source_position(source, tensor)] &&
            !add_to_total(&summary->dense_parameters, count_parameters(&tensor->spec)))
            return false;
    return true;
}

/* Most models are told apart here, with no look at a config and no table of their names. */
static bool has_narrow_tensor(const struct source *source)
{
    VEC_EACH (tensor, &source->model.tensors) {
        const struct dtype *dtype = tensor->spec.dtype;
        bool is_word = dtype->bits <= 32 && dtype->kind != KIND_FLOAT;
        if ((is_word || dtype->bits <= 8) && dtype->kind != KIND_BOOL)
            return true;
    }
    return false;
}

static bool add_model(struct quant_summary *summary, const struct source *model)
{
    CLEANUP(survey_free) struct survey survey = {0};
    if (survey_model(&survey, &model->model, NULL, SURVEY_OUTLINE))
        return add_up(summary, model, &survey);
    if (last_error()->code == ENOMEM)
        return false;
    /* A config that cannot be read does not make a model quantised. */
    if (survey.was_config_read) {
        summary->is_quantised = true;
        add_scheme(summary, survey.method ? survey.method : "unknown");
    }
    snprintf(summary->problem, sizeof summary->problem, "%.1000s", last_error()->message);
    return true;
}

bool quant_summarise(struct quant_summary *summary, const struct source *source)
{
    *summary = (struct quant_summary){0};
    if (source->is_dequantised || !has_narrow_tensor(source))
        return true;
    for (size_t i = 0; i < component_count(source); i++)
        if (!add_model(summary, component_at(source, i).source))
            return false;
    return source_check_current(source);
}

void buf_quant_json(struct buf *out, const struct quant_summary *summary)
{
    if (!summary->is_quantised)
        return;
    json_begin_object(out, "quantization");
    json_put_text(out, "scheme", summary->schemes);
    if (*summary->problem) {
        json_put_null(out, "weights");
        json_put_null(out, "dense_parameters");
    } else {
        json_put_count(out, "weights", summary->weights);
        json_put_count(out, "dense_parameters", summary->dense_parameters);
    }
    json_put_text(out, "refusal", *summary->problem ? summary->problem : NULL);
    json_end_object(out);
}

void buf_quant_rows(struct buf *out, const struct quant_summary *summary)
{
    char text[sizeof summary->problem + 100];
    if (!summary->is_quantised)
        return;
    if (*summary->problem)
        snprintf(text, sizeof text, "-o dequantize would refuse it: %s", summary->problem);
    else
        snprintf(text, sizeof text,
                 "%" PRIu64 " weight%s; -o dequantize shows the dense model of %" PRIu64
                 " parameters",
                 summary->weights, plural(summary->weights), summary->dense_parameters);
    buf_row(out, "quantised", summary->schemes, ", ", text);
}

void quant_advise(const struct source *source, const char *otherwise)
{
    struct quant_summary summary;
    if (quant_summarise(&summary, source) && summary.is_quantised)
        notice("%s is quantised (%s), so %s; add -o dequantize for the dense model that it stands "
               "for",
               source->path, summary.schemes, otherwise);
}
