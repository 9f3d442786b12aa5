#include "ops/status/report.h"

#include "listing/moves.h"
#include "ops/status/changes.h"

static void add_tensors_text(struct buf *out, const struct plan *plan, bool fold)
{
    AUTO_ROWS struct rows rows = {0};
    VEC_EACH (tensor, &plan->tensors)
        if (!tensor->was)
            rows_add(&rows, (struct fold_entry){tensor->name});
    buf_rows(out, (struct row_style){"added", fold}, &rows);
    VEC_EACH (name, &plan->removed)
        rows_add(&rows, (struct fold_entry){*name});
    buf_moves(out, (struct row_style){"removed", fold}, &rows, plan->source);
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_renamed(tensor))
            rows_add(&rows, (struct fold_entry){tensor->was->name, tensor->name});
    buf_moves(out, (struct row_style){"renamed", fold, " -> "}, &rows, plan->source);
    buf_modified_text(out, plan, fold);
}

enum file_change { FILE_ADDED, FILE_REMOVED, FILE_MODIFIED, FILE_CHANGES };
static const char *const file_change_words[] = {"added", "removed", "modified"};

static enum file_change change_of(const struct planned_file *file)
{
    if (!file->bytes)
        return FILE_REMOVED;
    return file->was ? FILE_MODIFIED : FILE_ADDED;
}

static void add_files_text(struct buf *out, const struct plan *plan)
{
    VEC_EACH (file, &plan->files)
        buf_short_row(out, (struct row_style){file_change_words[change_of(file)]},
                      (struct fold_entry){file->shown_as});
}

static void add_files_json(struct buf *out, const struct plan *plan)
{
    for (enum file_change change = 0; change < FILE_CHANGES; change++) {
        buf_printf(out, "%s\"%s\": [", change ? "], " : "{", file_change_words[change]);
        VEC_EACH (file, &plan->files)
            if (change_of(file) == change)
                buf_json_item(out, file->path);
    }
    buf_str(out, "]}");
}

void buf_status_text(struct buf *out, const struct plan *plan, bool fold)
{
    AUTO_ROWS struct rows rows = {0};
    add_tensors_text(out, plan, fold);
    if (plan->metadata_changed)
        buf_short_row(out, (struct row_style){"modified"}, (struct fold_entry){METADATA_KEY});
    add_files_text(out, plan);
    buf_name_rows(out, (struct row_style){"scratch", fold}, &plan->scratch);
    buf_name_rows(out, (struct row_style){"note"}, &plan->notices);
    VEC_EACH (warning, &plan->warnings)
        rows_add(&rows, (struct fold_entry){warning->path, NULL, warning->message});
    buf_rows(out, (struct row_style){"warning", fold}, &rows);
    VEC_EACH (problem, &plan->problems) {
        if (problem_is_general(problem))
            rows_add(&rows, (struct fold_entry){problem->message});
        else
            rows_add(&rows, (struct fold_entry){problem->path, NULL, problem->message});
    }
    buf_rows(out, (struct row_style){"problem", fold}, &rows);
}

void buf_status_hold(struct buf *out, warning_set kinds)
{
    if (!kinds)
        return;
    buf_str(out,
            "warning   these hold the commit; mend them, or save all the same with -o accept=");
    buf_warning_set(out, kinds);
    buf_char(out, '\n');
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

static void add_warning(struct buf *out, const struct warning *warning)
{
    buf_json_separator(out);
    buf_str(out, "{\"path\": ");
    buf_json_string(out, warning->path);
    buf_str(out, ", \"message\": ");
    buf_json_string(out, warning->message);
    buf_printf(out, ", \"kind\": \"%s\"}", warning_name(warning->kind));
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
    buf_str(out, "], \"changes\": ");
    buf_changes_json(out, plan);
    buf_str(out, ", \"renamed\": [");
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_renamed(tensor))
            add_pair(out, "from", tensor->was->name, "to", tensor->name);
    buf_printf(out, "], \"metadata_changed\": %s, \"problems\": [",
               plan->metadata_changed ? "true" : "false");
    VEC_EACH (problem, &plan->problems)
        add_pair(out, "path", problem->path, "message", problem->message);
    buf_str(out, "], \"warnings\": [");
    VEC_EACH (warning, &plan->warnings)
        add_warning(out, warning);
    buf_str(out, "], \"files\": ");
    add_files_json(out, plan);
    buf_str(out, ", \"scratch\": ");
    buf_json_list(out, &plan->scratch);
    buf_str(out, "}\n");
}
