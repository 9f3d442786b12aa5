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
    struct content *content;
};

struct casting {
    struct workspace *ws;
    const struct dtype *to;
    struct globs globs;
    VEC(struct chosen) chosen;
    struct cast_result *result;
    struct arena arena;
};

static bool choose(struct casting *casting, struct node *data)
{
    struct description found;
    bool sound = describe_tensor(casting->ws, data, &found, &casting->arena);
    struct error cause = *last_error();
    if (casting->globs.patterns->count && !(found.name && globs_match(&casting->globs, found.name)))
        return true;
    if (!sound)
        return FAIL(cause.code, "%s: %s", found.culprit->name, cause.message);
    if (!convert_is_castable(found.spec->dtype) || found.spec->dtype == casting->to) {
        casting->result->left_alone++;
        return true;
    }
    struct chosen chosen = {data, found.spec};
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

/* With the gate held, no content can change. */
static bool count_overflows(struct casting *casting, const struct chosen *chosen)
{
    enum { CHUNK_ELEMENTS = 1 << 16, WIDEST = sizeof(double) };
    const struct dtype *from = chosen->spec->dtype;
    struct content *content = chosen->content;
    if (!convert_can_overflow(from, casting->to))
        return progress_add(content->size);
    size_t width = from->bits / 8, chunk = (size_t)min_u64(content->size / width, CHUNK_ELEMENTS);
    AUTO_FREE char *raw = mem_alloc(chunk * 2 * WIDEST);
    bool ok = raw;
    content_hold(content);
    for (uint64_t at = 0, part; ok && at < content->size; at += part) {
        part = bytes_within(content->size, at, chunk * width);
        ok = content_read(content, raw, (size_t)part, at) && progress_add(part);
        if (ok)
            casting->result->overflowed +=
                convert_floats(from, raw, casting->to, raw + chunk * WIDEST, (size_t)part / width);
    }
    content_release(content);
    return ok;
}

static bool scan(struct casting *casting)
{
    uint64_t bytes = 0;
    bool ok = true;
    VEC_EACH (chosen, &casting->chosen)
        bytes += chosen->content->size;
    progress_begin("checking the range", bytes);
    VEC_EACH (chosen, &casting->chosen)
        ok = ok && count_overflows(casting, chosen);
    progress_end();
    return ok;
}

static bool apply(struct casting *casting)
{
    struct workspace *ws = casting->ws;
    bool ok = true;
    workspace_lock_exclusive(ws);
    ws->announcing = true;
    VEC_EACH (chosen, &casting->chosen) {
        ok = ok && assign_cast(ws, chosen->data, chosen->spec, casting->to);
        casting->result->cast += ok;
    }
    ws->announcing = false;
    workspace_unlock(ws);
    return (ok && stage_sync(&ws->stage)) ||
           FAIL_HINT("%zu of %zu tensors were cast", casting->result->cast, casting->chosen.count);
}

bool cast_tensors(struct workspace *ws, const struct dtype *to, const string_list *globs,
                  struct cast_result *result)
{
    struct casting casting = {ws, to, .result = result};
    *result = (struct cast_result){0};
    files_enter_gate_quietly(ws);
    /* An edited file goes out of reach under its cast, so it is synced while it still can be. */
    bool ok = workspace_check_writable(ws) && files_check_no_writer(ws) &&
              globs_init(&casting.globs, globs) && choose_all(&casting) && scan(&casting) &&
              files_sync_all(ws) && apply(&casting);
    workspace_leave_gate(ws);
    VEC_EACH (chosen, &casting.chosen)
        content_unref(chosen->content);
    free(casting.chosen.items);
    globs_free(&casting.globs);
    arena_free(&casting.arena);
    return ok;
}
