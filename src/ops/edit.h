/*
 * The frame of a verb that stages one step. Its `edit` is called inside the gate, on a workspace
 * that takes edits. It adds its effects to `change` and its operands to `summary`, calls
 * edit_apply(), and appends its result to `out`: lines of text, or with --json the members of an
 * object.
 */
#pragma once

#include "base/json_writer.h"
#include "edit/choice.h"
#include "edit/files.h"
#include "edit/other_models.h"
#include "edit/rework.h"
#include "ops/command.h"

struct edit {
    const struct command *verb;
    const struct request *request;
    struct workspace *ws;
    struct draft *draft;
    struct staged_store *staged_files;
    struct typed_ties *typed_ties;
    struct choice choice;
    struct plan plan;
    struct change change;
    struct edited_files files;
    struct rework rework; /* edit_apply() adds its effects */
    struct buf summary;   /* for the log; it begins with the verb's name */
    struct buf *out;      /* a failure empties it */
};

/* Takes the gate. With --json, it leaves the object open. */
MUST_CHECK bool edit_run(const struct command *verb, struct workspace *ws,
                         const struct request *request, struct buf *out);

/*
 * Makes the change one step, unless this is a dry run. The summary ends with the GLOBs, and unless
 * `noun` is NULL, with the count.
 */
MUST_CHECK bool edit_apply(struct edit *edit, size_t count, const char *noun);
/* Refuses a name that no tensor can have, or whose files have no room. */
MUST_CHECK bool edit_check_new_name(const struct edit *edit, const char *name);
/* How to open the models among the arguments. */
struct source_options edit_input_options(const struct edit *edit);

static inline struct other_models edit_other_models(const struct edit *edit)
{
    return (struct other_models){edit->ws, edit_input_options(edit), edit->request->dry_run};
}
