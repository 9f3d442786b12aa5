#include "control/status.h"

#include "base/text.h"

void buf_status_text(struct buf *out, const struct plan *plan)
{
    VEC_EACH (tensor, &plan->tensors)
        if (!tensor->was)
            buf_row(out, "added", tensor->name, NULL, NULL);
    VEC_EACH (name, &plan->removed)
        buf_row(out, "removed", *name, NULL, NULL);
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_renamed(tensor))
            buf_row(out, "renamed", tensor->was->name, " -> ", tensor->name);
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_modified(tensor))
            buf_row(out, "modified", tensor->name, NULL, NULL);
    if (plan->metadata_changed)
        buf_row(out, "modified", METADATA_KEY, NULL, NULL);
    VEC_EACH (path, &plan->scratch)
        buf_row(out, "scratch", *path, NULL, NULL);
    VEC_EACH (text, &plan->notices)
        buf_row(out, "note", *text, NULL, NULL);
    VEC_EACH (warning, &plan->warnings)
        buf_row(out, "warning", warning->path, ": ", warning->message);
    VEC_EACH (problem, &plan->problems)
        buf_row(out, "problem", problem_is_general(problem) ? problem->message : problem->path,
                ": ", problem_is_general(problem) ? NULL : problem->message);
}

static void add_pair(struct buf *out, const char *first_key, const char *first,
                     const char *second_key, const char *second)
{
    buf_json_separator(out);
    buf_printf(out, "{\"%s\": ", first_key);
    buf_json_string(out, first);
    buf_printf(out, ", \"%s\": ", second_key);
    buf_json_string(out, second);
    buf_char(out, '}');
}

void buf_status_json(struct buf *out, const struct plan *plan)
{
    buf_str(out, "{\"added\": [");
    VEC_EACH (tensor, &plan->tensors)
        if (!tensor->was)
            buf_json_item(out, tensor->name);
    buf_str(out, "], \"removed\": ");
    buf_json_list(out, &plan->removed);
    buf_str(out, ", \"modified\": [");
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_modified(tensor))
            buf_json_item(out, tensor->name);
    buf_str(out, "], \"renamed\": [");
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_renamed(tensor))
            add_pair(out, "from", tensor->was->name, "to", tensor->name);
    buf_printf(out, "], \"metadata_changed\": %s, \"problems\": [",
               plan->metadata_changed ? "true" : "false");
    VEC_EACH (problem, &plan->problems)
        add_pair(out, "path", problem->path, "message", problem->message);
    buf_str(out, "], \"warnings\": [");
    VEC_EACH (warning, &plan->warnings)
        add_pair(out, "path", warning->path, "message", warning->message);
    buf_str(out, "], \"scratch\": ");
    buf_json_list(out, &plan->scratch);
    buf_str(out, "}\n");
}
