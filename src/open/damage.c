#include "open/damage.h"

#include "base/report.h"
#include "format/commit_mark.h"
#include "format/repair.h"

enum { FAULTS_SHOWN = 10, LOST_SHOWN = 1000 };

void report_faults(const struct source *source)
{
    size_t shown = 0, total = 0;
    VEC_EACH (line, &source->notices)
        notice("%s", *line);
    for (enum fault_kind kind = FAULT_KINDS; kind--;) {
        total += source->fault_counts[kind];
        VEC_EACH (fault, &source->faults) {
            if (fault->kind != kind || shown == FAULTS_SHOWN)
                continue;
            notice("%s%s", kind == FAULT_DATA_MISSING || kind == FAULT_WARNING ? "" : "warning: ",
                   fault->message);
            shown++;
        }
    }
    if (total > shown)
        notice("and %zu more, which `stfs check` lists", total - shown);
}

static void report_lost(const struct source *source)
{
    for (size_t i = 0; i < source->model.lost.count && i < LOST_SHOWN; i++)
        notice("lost: %s", source->model.lost.items[i]);
    notice("%zu tensor%s lost%s; the other %zu are complete", source->model.lost.count,
           plural(source->model.lost.count),
           source->model.lost.count > LOST_SHOWN ? " (`stfs check --json` lists them all)" : "",
           source->model.tensors.count);
}

static bool judge_losses(const struct source *source, struct damage_case use)
{
    size_t unrepresentable = source->fault_counts[FAULT_UNREPRESENTABLE];
    bool is_incomplete = source->fault_counts[FAULT_DATA_MISSING];
    bool leaves_some_out = unrepresentable && use.is_copied && !use.is_quiet;
    if (is_incomplete && !(use.repairs && (use.is_copied || use.is_only_shown)))
        return FAIL(EINVAL,
                    "%s is incomplete; download it again, or save the complete tensors with "
                    "-o repair,output=PATH",
                    source->path);
    if (leaves_some_out && !use.repairs)
        return FAIL(EINVAL,
                    "%s has %zu tensor%s that safetensors cannot hold; add -o repair to write "
                    "the others",
                    source->path, unrepresentable, plural(unrepresentable));
    if (is_incomplete || leaves_some_out)
        report_lost(source);
    return true;
}

bool damage_check_writable(const struct source *source, const struct model_options *options,
                           struct damage_case use)
{
    return !source->fault_counts[FAULT_REPAIRABLE] || use.repairs || options->read_only ||
           FAIL(EINVAL, "%s is damaged, though every tensor is intact", source->path);
}

bool damage_judge(const struct source *source, const struct model_options *options,
                  struct damage_case use)
{
    if (!commit_mark_check_consent(source, options->repair))
        return false;
    if (!use.is_quiet)
        report_faults(source);
    /* What is only looked at saves nothing, and staged edits may have brought tensors. */
    bool may_save = use.is_copied || (use.repairs && !options->read_only) ||
                    source->fault_counts[FAULT_DATA_MISSING];
    if (may_save && !use.has_edits && !repair_check_not_empty(source))
        return false;
    if (!judge_losses(source, use))
        return false;
    return !use.is_copied || damage_check_writable(source, options, use) ||
           FAIL_HINT("add -o repair to write a valid model from it");
}
