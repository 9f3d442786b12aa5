#include "review/salvage.h"

#include "base/report.h"
#include "draft/companion_edits.h"
#include "draft/mirror.h"
#include "draft/roles.h"
#include "expr/borrowed.h"
#include "review/review.h"
#include "workspace/steps.h"

/* Taking a file back can make a tie dangle, and so on, but not for long. */
enum { ROUNDS_MAX = 8 };

#define AS_SOURCE "it is saved as the source has it"
#define LEFT_OUT "it is left out"

static void set_aside(struct change *change, const struct draft *draft, const struct node *node)
{
    if (!node || !node->face.bytes || expr_find_lost(node->face.bytes) ||
        !expr_check_borrowed(node->face.bytes) || strlen(node->name) == NAME_MAX)
        return;
    const char *path = node_path(node, &change->arena);
    path = path ? arena_printf(&change->arena, "%s~", path) : NULL;
    if (!path || !draft_find(draft, path))
        change_set(change, path, &node->face);
}

static bool has_face(const struct node *node, const struct face *face)
{
    return node && face_equal(&node->face, face);
}

/* A tensor keeps the name that it has been given, and gets the source's bytes if there are any. */
static const char *take_back_tensor(struct change *change, const struct draft *draft,
                                    const struct node *data)
{
    const char *path = node_path(data, &change->arena);
    const char *spec_path = path ? sibling_path(path, SPEC_SUFFIX, &change->arena) : NULL;
    const struct node *spec = tree_sibling(&draft->tree, data, SPEC_SUFFIX);
    const char *name = path ? name_of_path(path, draft->source, &change->arena) : NULL;
    const struct tensor *tensor = face_origin(&data->face, draft->source);
    if (!tensor && name)
        tensor = source_find(draft->source, name);
    struct face old_data = mirror_face(draft->source, tensor, NATURE_TENSOR);
    struct face old_spec = mirror_face(draft->source, tensor, NATURE_SPEC);
    bool helps = tensor && !(has_face(data, &old_data) && has_face(spec, &old_spec));
    set_aside(change, draft, data);
    set_aside(change, draft, spec);
    change_set(change, path, helps ? &old_data : &NO_FACE);
    change_set(change, spec_path, helps ? &old_spec : &NO_FACE);
    return helps ? "the tensor is saved with the source's values" : "the tensor is left out";
}

static const char *take_back_metadata(struct change *change, const struct draft *draft,
                                      const char *path)
{
    CLEANUP(face_release) struct face face = NO_FACE;
    change->failed |=
        !mirror_metadata_face(&face, draft->source, component_of(draft->source, path));
    change_set(change, path, &face);
    return AS_SOURCE;
}

/* Returns what becomes of the file. */
static const char *take_back(struct change *change, const struct draft *draft,
                             const struct node *node, const char *path)
{
    enum role role = node_role(draft, node);
    const struct node *data =
        role == ROLE_SPEC ? tree_sibling(&draft->tree, node, DATA_SUFFIX) : node;
    if ((role == ROLE_DATA || role == ROLE_SPEC) && node_is(data, FACE_FILE))
        return take_back_tensor(change, draft, data);
    set_aside(change, draft, node);
    if (role == ROLE_METADATA)
        return take_back_metadata(change, draft, path);
    if (role != ROLE_COMPANION) {
        change_remove(change, path);
        return LEFT_OUT;
    }
    const char *own = path + sizeof COMPANIONS_FOLDER;
    companion_restore(change, draft, own);
    return companion_is_covered(draft, own) ? AS_SOURCE : LEFT_OUT;
}

/* A problem's advice is of no use here, and follows its first semicolon. */
static void drop(const struct draft *draft, struct change *change, const struct node *node,
                 const char *path, const char *problem)
{
    if (expr_find_lost(node->face.bytes))
        problem = "its staged bytes cannot be read";
    const char *outcome = take_back(change, draft, node, path);
    notice("lost: the edits of %s, since %.*s; %s", path, (int)strcspn(problem, ";"), problem,
           outcome);
}

/* No review looks at scratch files, and a cover must be read before there can be one. */
static bool drop_unreviewed(struct workspace *ws)
{
    AUTO_CHANGE struct change change = {0};
    const struct draft *draft = workspace_draft(ws);
    size_t losses = 0;
    TREE_EACH (node, &draft->tree) {
        enum role role = node_role(draft, node);
        if (!expr_find_lost(node->face.bytes) || (role != ROLE_SCRATCH && role != ROLE_COVER))
            continue;
        const char *path = node_path(node, &change.arena);
        if (!path)
            return false;
        drop(draft, &change, node, path, "");
        losses++;
    }
    return steps_apply_losses(ws, &change, losses);
}

/* A record that sets a file names its tensor, so the old name stays if the rename is lost. */
static void name_doubles(const struct draft *draft, const struct plan *plan)
{
    VEC_EACH (tensor, &plan->tensors) {
        const struct node *data = tensor->was ? NULL : draft_find(draft, tensor->path);
        const struct tensor *origin = data ? face_origin(&data->face, plan->source) : NULL;
        if (origin)
            notice("lost: perhaps a rename, since \"%s\" is the second tensor that comes from "
                   "\"%s\"; both are saved",
                   tensor->name, origin->name);
    }
}

static bool drop_reviewed(struct workspace *ws, const char *output, bool *is_done)
{
    AUTO_CHANGE struct change change = {0};
    AUTO_REVIEW struct review review;
    const struct draft *draft = workspace_draft(ws);
    size_t losses = 0;
    if (!review_build(&review, ws, (struct destination){output, .force = true}))
        return false;
    VEC_EACH (problem, &review.plan.problems) {
        const struct node *node = draft_find(draft, problem->path);
        if (!node || node->face.kind == FACE_FOLDER)
            continue;
        drop(draft, &change, node, problem->path, problem->message);
        losses++;
    }
    *is_done = !change.effects.count;
    if (*is_done && (losses || workspace_standing(ws)->losses))
        name_doubles(draft, &review.plan);
    return steps_apply_losses(ws, &change, losses);
}

bool salvage_drop_problems(struct workspace *ws, const char *output)
{
    bool is_done = false;
    workspace_enter_gate(ws);
    bool ok = drop_unreviewed(ws);
    for (int round = 0; ok && !is_done && round < ROUNDS_MAX; round++)
        ok = drop_reviewed(ws, output, &is_done);
    workspace_leave_gate(ws);
    if (ok && workspace_standing(ws)->losses)
        notice("the output may not be the model that you meant, so check it with `stfs diff`");
    if (ok)
        notice("%s stays as it is, until `stfs discard` drops it",
               workspace_setup(ws).stage->folder);
    return ok;
}
