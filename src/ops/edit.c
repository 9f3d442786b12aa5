#include "ops/edit.h"

#include "base/text.h"
#include "ops/commit.h"
#include "workspace/command.h"

static bool begin_plan(struct edit *edit)
{
    if (!command_edits(edit->verb, edit->request) || command_check_may_edit(edit->ws))
        return plan_build(&edit->plan, edit->draft);
    if (workspace_options(edit->ws)->read_only)
        error_append("to save %s copy, %s -o output=PATH",
                     edit->verb->copy ? edit->verb->copy : "an edited",
                     edit->request->commit && !edit->request->on_mount ? "add" : "mount it with");
    return false;
}

static bool edit_in_gate(struct edit *edit)
{
    const struct command *verb = edit->verb;
    bool json = edit->request->json;
    if (!verb->goes_back && !begin_plan(edit))
        return false;
    command_lend_gate(edit->ws);
    buf_str(&edit->summary, verb->name);
    if (json)
        json_begin_object(edit->out, NULL);
    if (!verb->edit(edit))
        return false;
    if (json && command_edits(verb, edit->request))
        json_put_bool(edit->out, "dry_run", edit->request->dry_run);
    return true;
}

bool edit_run(const struct command *verb, struct workspace *ws, const struct request *request,
              struct buf *out)
{
    struct edit edit = {.verb = verb,
                        .request = request,
                        .ws = ws,
                        .draft = workspace_draft(ws),
                        .staged_files = workspace_staged_files(ws),
                        .typed_ties = workspace_typed_ties(ws),
                        .choice = {&request->globs, &request->excepts, request->dry_run},
                        .files = {ws, &edit.change, request->dry_run},
                        .out = out};
    edit.rework = (struct rework){&edit.plan, edit.draft, edit.typed_ties};
    if (!command_begin(ws))
        return false;
    bool ok = edit_in_gate(&edit);
    rework_free(&edit.rework);
    files_free(&edit.files);
    change_free(&edit.change);
    plan_free(&edit.plan);
    buf_free(&edit.summary);
    command_end(ws);
    if (!ok)
        buf_truncate(out, 0);
    return ok;
}

static bool save_step(struct workspace *ws, const struct request *request, struct buf *out)
{
    AUTO_BUF struct buf saved = {0};
    if (!request->dry_run && !commit_edits(ws, request, false, out, &saved)) {
        error_append("this step is among them, so `stfs commit` saves it, and `stfs undo` takes it "
                     "back");
        return false;
    }
    out->failed |= saved.failed;
    if (request->json)
        json_put_text(out, "saved", saved.data);
    return true;
}

enum exit_status verb_run(const struct command *verb, struct workspace *ws,
                          const struct request *request, struct buf *out)
{
    if (!verb->edit)
        return verb->answer(ws, request, out);
    if (request->commit && !check_saving(ws, request))
        return exit_with(EXIT_USAGE);
    if (!edit_run(verb, ws, request, out))
        return exit_with(EXIT_EDITS_KEPT);
    if (request->commit && !save_step(ws, request, out)) {
        buf_truncate(out, 0);
        notice_last_error();
        return EXIT_EDITS_KEPT;
    }
    if (request->json)
        json_end_line(out);
    return EXIT_OK;
}

/* Whoever runs a command again after its commit was held does not mean to make the edit twice. */
static bool check_not_repeated(const struct edit *edit)
{
    const struct history *history = workspace_history(edit->ws);
    if (!edit->request->commit || edit->verb->is_idempotent || !edit->change.effects.count ||
        !history_undoable(history))
        return true;
    const char *last = history->done.items[history->done.count - 1].summary;
    if (!last || !str_eq(last, edit->summary.data))
        return true;
    return REFUSE("`%s` is staged already, as the last step; `stfs commit` saves it, and to make "
                  "it once more, leave out --commit",
                  last);
}

bool edit_apply(struct edit *edit, size_t count, const char *noun)
{
    struct buf *summary = &edit->summary;
    if (!rework_effects(&edit->rework, &edit->change))
        return false;
    if (edit->request->dry_run)
        return true;
    (command_has_flag(edit->verb, "--only") ? buf_choice_by_flags : buf_choice)(summary,
                                                                                &edit->choice);
    if (noun)
        buf_printf(summary, " (%zu %s%s)", count, noun, plural(count));
    return buf_ok(summary) && check_not_repeated(edit) &&
           command_apply(edit->ws, &edit->change, summary->data);
}

bool edit_check_new_name(const struct edit *edit, const char *name)
{
    /* The format allows an empty name, but from a command it is a slip, such as an unset $x. */
    const char *own = name + component_prefix_length(edit->draft->source, name);
    if (!*own)
        return REFUSE("the new name is empty");
    if (!utf8_valid(name))
        return REFUSE("a tensor's name must be valid UTF-8");
    if (str_eq(own, METADATA_KEY))
        return REFUSE("a tensor cannot be named " METADATA_KEY);
    return draft_check_room(edit->draft, name) || FAIL_AS(ERROR_REQUEST);
}

/* Whoever sees TARGET as its dense model, or by its key, means the others as such too. */
struct source_options edit_input_options(const struct edit *edit)
{
    const struct request *request = edit->request;
    const struct source_options *own = &workspace_options(edit->ws)->source;
    struct source_options options = request->opening;
    options.dense_dtype = request->dtype ? &dtypes[request->dtype] : NULL;
    options.key = options.key ? options.key : own->key;
    options.variant = options.variant ? options.variant : own->variant;
    options.untie |= own->untie;
    if (!options.dequantize) {
        options.dequantize = own->dequantize;
        options.dense_dtype = own->dense_dtype;
    }
    return options;
}
