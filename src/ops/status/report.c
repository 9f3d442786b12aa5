#include "ops/status/report.h"

#include "base/json_writer.h"
#include "listing/moves.h"
#include "ops/status/changes.h"

static void add_tensors_text(struct buf *out, const struct plan *plan, folding fold)
{
    AUTO_ROWS struct rows rows = {0};
    VEC_EACH (tensor, &plan->tensors)
        if (!tensor->was)
            rows_add(&rows, (struct fold_entry){tensor->name});
    buf_rows(out, (struct row_style){"added", fold}, &rows);
    VEC_EACH (name, &plan->removed)
        rows_add(&rows, (struct fold_entry){*name});
    buf_moves(out, (struct row_style){"removed", fold}, &rows, &plan->source->model);
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_renamed(tensor))
            rows_add(&rows, (struct fold_entry){tensor->was->name, tensor->name});
    buf_moves(out, (struct row_style){"renamed", fold, " -> "}, &rows, &plan->source->model);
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

void buf_status_text(struct buf *out, const struct plan *plan, folding fold)
{
    AUTO_ROWS struct rows rows = {0};
    add_tensors_text(out, plan, fold);
    if (plan->metadata_changed)
        buf_short_row(out, (struct row_style){"modified"}, (struct fold_entry){METADATA_KEY});
    add_files_text(out, plan);
    buf_name_rows(out, (struct row_style){"scratch", fold, .things = "files"}, &plan->scratch);
    buf_name_rows(out, (struct row_style){"note"}, &plan->notices);
    VEC_EACH (warning, &plan->warnings)
        rows_add(&rows, (struct fold_entry){warning->path, NULL, warning->message});
    buf_rows(out, (struct row_style){"warning", fold, .things = "paths"}, &rows);
    VEC_EACH (problem, &plan->problems) {
        if (problem_is_general(problem))
            rows_add(&rows, (struct fold_entry){problem->message});
        else
            rows_add(&rows, (struct fold_entry){problem->path, NULL, problem->message});
    }
    buf_rows(out, (struct row_style){"problem", at_most_runs(fold)}, &rows);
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

static void add_tensors_json(struct buf *out, const struct plan *plan)
{
    json_begin_list(out, "added");
    VEC_EACH (tensor, &plan->tensors)
        if (!tensor->was)
            json_put_text(out, NULL, tensor->name);
    json_end_list(out);
    json_put_texts(out, "removed", &plan->removed);
    json_begin_list(out, "modified");
    VEC_EACH (tensor, &plan->tensors)
        if (planned_is_modified(tensor))
            json_put_text(out, NULL, tensor->name);
    json_end_list(out);
    json_put_changes(out, "changes", plan);
    json_begin_list(out, "renamed");
    VEC_EACH (tensor, &plan->tensors) {
        if (!planned_is_renamed(tensor))
            continue;
        json_begin_object(out, NULL);
        json_put_text(out, "from", tensor->was->name);
        json_put_text(out, "to", tensor->name);
        json_end_object(out);
    }
    json_end_list(out);
}

static void add_finding(struct buf *out, const char *path, const char *message, const char *kind)
{
    json_begin_object(out, NULL);
    json_put_text(out, "path", path);
    json_put_text(out, "message", message);
    if (kind)
        json_put_text(out, "kind", kind);
    json_end_object(out);
}

static void add_files_json(struct buf *out, const struct plan *plan)
{
    json_begin_object(out, "files");
    for (enum file_change change = 0; change < FILE_CHANGES; change++) {
        json_begin_list(out, file_change_words[change]);
        VEC_EACH (file, &plan->files)
            if (change_of(file) == change)
                json_put_text(out, NULL, file->path);
        json_end_list(out);
    }
    json_end_object(out);
}

void buf_status_json(struct buf *out, const struct plan *plan)
{
    json_begin_object(out, NULL);
    add_tensors_json(out, plan);
    json_put_bool(out, "metadata_changed", plan->metadata_changed);
    json_begin_list(out, "problems");
    VEC_EACH (problem, &plan->problems)
        add_finding(out, problem->path, problem->message, NULL);
    json_end_list(out);
    json_begin_list(out, "warnings");
    VEC_EACH (warning, &plan->warnings)
        add_finding(out, warning->path, warning->message, warning_name(warning->kind));
    json_end_list(out);
    add_files_json(out, plan);
    json_put_texts(out, "scratch", &plan->scratch);
    json_end_line(out);
}
