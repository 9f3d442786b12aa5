#include "model/cast.h"

#include "base/report.h"
#include "model/assign.h"
#include "model/describe.h"
#include "model/files.h"
#include "model/globs.h"
#include "tensor/convert.h"

struct chosen {
    struct node *data;
    const struct spec *spec;
    size_t position; /* among all tensors */
    struct content *content;
};

struct casting {
    struct workspace *ws;
    const struct dtype *to;
    struct globs globs;
    VEC(struct chosen) chosen;
    VEC(struct named_spec) tensors; /* all that are sound, chosen or not */
    struct cast_report *report;
    struct arena arena;
};

static bool choose(struct casting *casting, struct node *data)
{
    struct description found;
    bool sound = describe_tensor(casting->ws, data, &found, &casting->arena);
    struct error cause = *last_error();
    if (sound && !VEC_PUSH(&casting->tensors, (struct named_spec){found.name, found.spec}))
        return false;
    if (casting->globs.patterns->count && !(found.name && globs_match(&casting->globs, found.name)))
        return true;
    if (!sound)
        return FAIL(cause.code, "%s: %s", found.culprit->name, cause.message);
    if (!convert_is_castable(found.spec->dtype) || found.spec->dtype == casting->to) {
        casting->report->left_alone++;
        return true;
    }
    struct chosen chosen = {data, found.spec, casting->tensors.count - 1};
    return assign_check_tensor(casting->ws, data, found.name) && VEC_RESERVE(&casting->chosen, 1) &&
           (chosen.content = node_content(casting->ws, data)) && VEC_PUSH(&casting->chosen, chosen);
}

static bool choose_all(struct casting *casting)
{
    struct workspace *ws = casting->ws;
    bool ok = true;
    workspace_lock_shared(ws);
    TREE_EACH (node, &ws->tree)
        if (ok && node->kind == NODE_FILE && node_role(ws, node) == ROLE_DATA)
            ok = choose(casting, node);
    workspace_unlock(ws);
    return ok && globs_check_used(&casting->globs);
}

static bool read_content(void *context, void *data, size_t size, uint64_t offset)
{
    return content_read(context, data, size, offset);
}

/* With the gate held, no content can change. */
static bool count_losses(struct casting *casting, const struct chosen *chosen)
{
    struct content *content = chosen->content;
    content_hold(content);
    bool ok = cast_report_add(casting->report, &casting->tensors.items[chosen->position],
                              (struct byte_reader){read_content, content, content->size});
    content_release(content);
    return ok;
}

static bool scan(struct casting *casting)
{
    if (!quantised_find_roles(casting->tensors.items, casting->tensors.count))
        return false;
    uint64_t bytes = 0;
    bool ok = true;
    VEC_EACH (chosen, &casting->chosen)
        bytes += chosen->content->size;
    progress_begin("checking the range", bytes);
    VEC_EACH (chosen, &casting->chosen)
        ok = ok && count_losses(casting, chosen);
    progress_end();
    return ok;
}

static bool apply(struct casting *casting)
{
    struct workspace *ws = casting->ws;
    size_t done = 0;
    bool ok = true;
    workspace_lock_exclusive(ws);
    ws->announcing = true;
    VEC_EACH (chosen, &casting->chosen) {
        ok = ok && assign_cast(ws, chosen->data, chosen->spec, casting->to);
        done += ok;
    }
    ws->announcing = false;
    workspace_unlock(ws);
    return (ok && stage_sync(&ws->stage)) ||
           FAIL_HINT("%zu of %zu tensors were cast", done, casting->chosen.count);
}

bool cast_tensors(struct workspace *ws, const struct dtype *to, const string_list *globs,
                  struct cast_report *report)
{
    struct casting casting = {ws, to, .report = report};
    *report = (struct cast_report){to};
    files_enter_gate_quietly(ws);
    /* An edited file goes out of reach under its cast, so it is synced while it still can be. */
    bool ok = workspace_check_writable(ws) && files_check_no_writer(ws) &&
              globs_init(&casting.globs, globs) && choose_all(&casting) && scan(&casting) &&
              files_sync_all(ws) && apply(&casting);
    workspace_leave_gate(ws);
    VEC_EACH (chosen, &casting.chosen)
        content_unref(chosen->content);
    free(casting.chosen.items);
    free(casting.tensors.items);
    globs_free(&casting.globs);
    arena_free(&casting.arena);
    return ok;
}
