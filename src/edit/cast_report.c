#include "edit/cast_report.h"

#include <stdio.h>

#include "base/report.h"
#include "base/text.h"

static void group_add(struct tensor_group *group, const char *name)
{
    if (!group->count)
        snprintf(group->first, sizeof group->first, "%s", name);
    group->count++;
}

bool cast_report_add(struct cast_report *report, const struct named_spec *tensor,
                     struct byte_reader bytes, struct losses *losses)
{
    if (!losses_of_cast(&(struct tensor_reader){tensor->spec, bytes}, report->to, losses))
        return false;
    report->cast++;
    losses_add(&report->losses, losses);
    if (losses_leave_range(losses))
        group_add(&report->nonfinite, tensor->name);
    if (losses_empty_tensor(losses))
        group_add(&report->emptied, tensor->name);
    if (tensor->role == QUANTISED_WEIGHT)
        group_add(&report->weights, tensor->name);
    if (tensor->role == QUANTISED_SCALE)
        group_add(&report->scales, tensor->name);
    return true;
}

static const struct wording {
    const char *deed;
    const char *mood; /* goes before a verb in the past */
    const char *way_back;
} wordings[] = {
    [CAST_STAGED] = {"staged the cast of", "", "undo the cast and "},
    [CAST_ONLY_TRIED] = {"would stage the cast of", "would have ", ""},
    [CAST_WRITTEN] = {"cast", "", "convert again and "},
};

static void buf_ruined(struct buf *out, const struct tensor_group *group, const char *harm,
                       enum cast_outcome outcome)
{
    if (!group->count)
        return;
    buf_printf(out, "%zu tensor%s (\"", group->count, plural(group->count));
    buf_printable(out, group->first);
    buf_printf(out, "\"%s) %s%s; to keep the values, %schoose a dtype of a wider range\n",
               group->count > 1 ? " is the first" : "", wordings[outcome].mood, harm,
               wordings[outcome].way_back);
}

void buf_cast_report(struct buf *out, const struct cast_report *report, enum cast_outcome outcome)
{
    struct losses others = report->losses;
    buf_printf(out, "%s %zu tensor%s to %s: %" PRIu64 " value%s overflowed\n",
               wordings[outcome].deed, report->cast, plural(report->cast), report->to->name,
               others.overflowed, plural(others.overflowed));
    others.overflowed = 0;
    if (losses_total(&others)) {
        buf_losses(out, &others, report->to);
        buf_char(out, '\n');
    }
    buf_ruined(out, &report->nonfinite, "gained Inf or NaN", outcome);
    buf_ruined(out, &report->emptied, "lost most nonzero values to underflow", outcome);
    if (report->left_alone)
        buf_printf(out,
                   "left %zu tensor%s alone: already %s, or not of a floating-point dtype that can "
                   "be cast\n",
                   report->left_alone, plural(report->left_alone), report->to->name);
    if (report->unfit)
        buf_printf(out, "left %zu tensor%s that llama.cpp cannot use as %s\n", report->unfit,
                   plural(report->unfit), report->to->name);
}

static void warn_of(const struct tensor_group *group, const char *noun, const char *harm,
                    enum cast_outcome outcome)
{
    if (!group->count)
        return;
    notice("warning: %zu %s%s (\"%s\"%s) %s%s; to keep the model as it is, %sleave such tensors "
           "out; for the dense model, open it with -o dequantize",
           group->count, noun, plural(group->count), group->first,
           group->count > 1 ? " is the first" : "", wordings[outcome].mood, harm,
           wordings[outcome].way_back);
}

void cast_report_warn(const struct cast_report *report, enum cast_outcome outcome)
{
    warn_of(&report->weights, "quantised weight",
            "changed dtype with no scale applied, which does not make a dense model", outcome);
    warn_of(&report->scales, "quantisation scale",
            "changed dtype, which can change every weight that is scaled", outcome);
}
