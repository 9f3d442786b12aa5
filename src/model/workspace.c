#include "model/workspace.h"

#include "model/staging.h"

struct workspace *workspace_new(const struct model_options *options)
{
    struct workspace *ws = mem_zeroed(1, sizeof *ws);
    if (!ws)
        return NULL;
    /* A steady stream of reads must not keep an edit waiting for ever. */
    ws->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    ws->gate = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ws->options = *options;
    ws->stage.journal = NO_FILE;
    if (tree_init(&ws->tree))
        return ws;
    workspace_free(ws);
    return NULL;
}

void workspace_free(struct workspace *ws)
{
    if (!ws)
        return;
    tree_free(&ws->tree);
    source_unref(ws->source);
    stage_close(&ws->stage);
    locks_release(&ws->locks);
    VEC_EACH (stale, &ws->stale)
        free(stale->name);
    free(ws->stale.items);
    free(ws->writers.items);
    arena_free(&ws->specs);
    pthread_rwlock_destroy(&ws->lock);
    pthread_mutex_destroy(&ws->gate);
    free(ws);
}

void workspace_lock_shared(struct workspace *ws)
{
    pthread_rwlock_rdlock(&ws->lock);
}

void workspace_lock_exclusive(struct workspace *ws)
{
    pthread_rwlock_wrlock(&ws->lock);
}

void workspace_unlock(struct workspace *ws)
{
    pthread_rwlock_unlock(&ws->lock);
}

void workspace_enter_gate(struct workspace *ws)
{
    pthread_mutex_lock(&ws->gate);
}

void workspace_leave_gate(struct workspace *ws)
{
    pthread_mutex_unlock(&ws->gate);
}

void workspace_begin_edit(struct workspace *ws)
{
    workspace_enter_gate(ws);
    workspace_lock_exclusive(ws);
}

void workspace_end_edit(struct workspace *ws)
{
    workspace_unlock(ws);
    workspace_leave_gate(ws);
}

bool workspace_check_writable(const struct workspace *ws)
{
    if (ws->options.read_only)
        return FAIL(EROFS, "%s is open read-only", ws->model);
    return !ws->frozen ||
           FAIL(EIO, "%s; unmount and mount again to go on", ws->frozen_cause.message);
}

bool workspace_freeze(struct workspace *ws)
{
    ws->frozen = true;
    ws->frozen_cause = *last_error();
    return false;
}

void workspace_note_change(struct workspace *ws)
{
    ws->generation++;
    ws->resumed = false;
}

bool workspace_target(const struct workspace *ws, PATH_OUT(target))
{
    if (*ws->output)
        return path_copy(target, ws->output);
    return path_real(target, ws->model) || path_copy(target, ws->model);
}

bool workspace_locate_stage(struct workspace *ws)
{
    char target[PATH_MAX];
    stage_close(&ws->stage);
    return workspace_target(ws, target) &&
           stage_locate(&ws->stage, target, *ws->stage_parent ? ws->stage_parent : NULL);
}

bool workspace_lock_source(struct workspace *ws, const struct source *source)
{
    VEC_EACH (shard, &source->shards)
        if (shard->file.fd >= 0 && !locks_take(&ws->locks, shard->file.path))
            return false;
    return locks_take(&ws->locks, source->path);
}

void workspace_remove_node(struct workspace *ws, struct node *node)
{
    bool kernel_knows_it = node->references > 1;
    if (ws->announcing && kernel_knows_it) {
        /* Without it, the kernel learns of the change from ESTALE when the name is next used. */
        struct stale_name stale = {node->parent, mem_strdup(node->name)};
        if (stale.name && !VEC_PUSH(&ws->stale, stale))
            free(stale.name);
    }
    if (node->kind == NODE_FILE)
        staging_drop(node->content);
    if (node->kind == NODE_FILE && !node->opens) {
        content_unref(node->content);
        node->content = NULL;
    }
    tree_remove(&ws->tree, node);
}

stale_list workspace_take_stale(struct workspace *ws)
{
    workspace_lock_exclusive(ws);
    stale_list stale = ws->stale;
    ws->stale = (stale_list){0};
    workspace_unlock(ws);
    return stale;
}
