#include "draft/history.h"

#include "draft/summary.h"

static void free_step(struct history *history, struct step *step)
{
    history->weight -= step->memo.weight;
    memo_free(&step->memo);
    free(step->program);
    free(step->summary);
    *step = (struct step){0};
}

static void free_steps(struct history *history, step_list *steps)
{
    VEC_EACH (step, steps)
        free_step(history, step);
    free(steps->items);
    *steps = (step_list){0};
}

void history_free(struct history *history)
{
    free_steps(history, &history->done);
    free_steps(history, &history->undone);
    memo_free(&history->aside);
    *history = (struct history){0};
}

static struct step *last_step(const struct history *history)
{
    return history_undoable(history) ? &history->done.items[history->done.count - 1] : NULL;
}

void buf_step_summary(struct buf *out, const struct step *step, const struct draft *draft)
{
    if (step->summary)
        buf_str(out, step->summary);
    else
        buf_summary(out, &step->memo, draft);
}

/* Its summary is a comparison with the draft, so it is fixed before the draft moves on. */
static bool close_last_step(struct history *history, const struct draft *draft)
{
    struct step *step = last_step(history);
    if (!step || step->summary)
        return true;
    AUTO_BUF struct buf text = {0};
    buf_summary(&text, &step->memo, draft);
    return buf_ok(&text) && (step->summary = mem_strdup(text.data));
}

static bool begin_step(struct history *history, const struct change *change)
{
    free_steps(history, &history->undone);
    if (!VEC_PUSH(&history->done, (struct step){0}))
        return false;
    struct step *step = last_step(history);
    if (!(step->program = mem_strdup(change->program)))
        return false;
    return !change->summary || (step->summary = mem_strdup(change->summary));
}

static bool apply_effects(struct draft *draft, const struct change *change, size_t *next,
                          struct memo *memo)
{
    for (; *next < change->effects.count; ++*next) {
        const struct effect *effect = &change->effects.items[*next];
        if (effect->type == EFFECT_UNDO || effect->type == EFFECT_REDO)
            break;
        if (!apply_effect(draft, effect, memo, change->announce))
            return false;
    }
    return true;
}

static bool apply_all(struct draft *draft, const struct change *change, struct memo *memo)
{
    size_t next = 0;
    if (!apply_effects(draft, change, &next, memo))
        return false;
    return next == change->effects.count || FAIL(EINVAL, "an undo inside a step");
}

static bool apply_to_last_step(struct history *history, struct draft *draft,
                               const struct change *change)
{
    struct step *step = last_step(history);
    /* The step may have been too large to keep. */
    if (!step) {
        memo_free(&history->aside);
        return apply_all(draft, change, NULL);
    }
    history->weight -= step->memo.weight;
    bool ok = memo_absorb(&step->memo, &history->aside) && apply_all(draft, change, &step->memo);
    history->weight += step->memo.weight;
    return ok;
}

static bool differs_from_draft(const struct memo_entry *entry, const void *draft)
{
    const struct node *node = draft_find(draft, entry->path);
    return !face_equal(&entry->face, node ? &node->face : &NO_FACE);
}

static bool apply_aside(struct history *history, struct draft *draft, const struct change *change)
{
    if (!apply_all(draft, change, &history->aside))
        return false;
    if (history->aside.entries.count <= history->aside_limit)
        return true;
    /* Temporary files that have come and gone must not pile up. */
    bool ok = memo_filter(&history->aside, differs_from_draft, draft);
    history->aside_limit = 2 * history->aside.entries.count + 1024;
    return ok;
}

static bool is_not_in_memo(const struct memo_entry *entry, const void *memo)
{
    return !memo_has(memo, entry->path);
}

/* Moves the last step of `from` to `to`, with a memo of the way back. */
static bool undo_or_redo_one(struct history *history, struct draft *draft,
                             const struct change *change, size_t *next, step_list *from,
                             step_list *to)
{
    if (!VEC_RESERVE(to, 1))
        return false;
    struct step *old = &from->items[--from->count], *step = &to->items[to->count++];
    *step = (struct step){.program = old->program, .summary = old->summary};
    old->program = old->summary = NULL;
    bool ok = memo_reserve(&step->memo, old->memo.entries.count) &&
              apply_effects(draft, change, next, &step->memo);
    history->weight += step->memo.weight;
    free_step(history, old);
    return ok;
}

/* Notes in `overtaken` which of the scratch files' changes a step has just made void. */
static bool note_overtaken(struct memo *overtaken, const struct memo *aside, const step_list *moved)
{
    VEC_EACH (entry, &moved->items[moved->count - 1].memo.entries)
        if (memo_has(aside, entry->path) && !memo_note(overtaken, entry->path, &NO_FACE))
            return false;
    return true;
}

static bool apply_undo_or_redo(struct history *history, struct draft *draft,
                               const struct change *change)
{
    CLEANUP(memo_free) struct memo overtaken = {0};
    for (size_t next = 0; next < change->effects.count;) {
        enum effect_type type = change->effects.items[next++].type;
        bool undoing = type == EFFECT_UNDO;
        if (undoing ? !history_undoable(history) : type != EFFECT_REDO || !history->undone.count)
            return FAIL(EINVAL, "no step to undo or redo");
        step_list *from = undoing ? &history->done : &history->undone;
        step_list *to = undoing ? &history->undone : &history->done;
        if (!undo_or_redo_one(history, draft, change, &next, from, to))
            return false;
        if (!note_overtaken(&overtaken, &history->aside, to))
            return false;
    }
    return !overtaken.entries.count || memo_filter(&history->aside, is_not_in_memo, &overtaken);
}

static bool apply_unkept(struct history *history, struct draft *draft, const struct change *change)
{
    uint64_t forgotten = max_u64(history_last_number(history), 1);
    history_free(history);
    history->forgotten = forgotten;
    return apply_all(draft, change, NULL);
}

static bool apply_locked(struct history *history, struct draft *draft, const struct change *change)
{
    switch (change->kind) {
    case CHANGE_NEW_STEP:
        return begin_step(history, change) && apply_to_last_step(history, draft, change);
    case CHANGE_SAME_STEP:
        return apply_to_last_step(history, draft, change);
    case CHANGE_ASIDE:
        return apply_aside(history, draft, change);
    case CHANGE_UNDO_REDO:
        return apply_undo_or_redo(history, draft, change);
    case CHANGE_UNKEPT:
        return apply_unkept(history, draft, change);
    default:
        return apply_all(draft, change, NULL);
    }
}

bool history_apply(struct history *history, struct draft *draft, const struct change *change)
{
    assert(thread_has_gate() && !change->failed);
    bool ends_step = change->kind == CHANGE_NEW_STEP || change->kind == CHANGE_UNDO_REDO;
    if (ends_step && !close_last_step(history, draft))
        return false;
    enum reach reach = change_reach(change, draft);
    draft_lock(draft);
    bool ok = apply_locked(history, draft, change);
    draft_count_edit(draft, reach);
    draft_unlock(draft);
    return ok;
}

bool history_covers(const struct history *history, enum change_kind kind, const char *path)
{
    const struct step *step = last_step(history);
    switch (kind) {
    case CHANGE_SAME_STEP:
        return !step || memo_has(&step->memo, path);
    case CHANGE_ASIDE:
        return memo_has(&history->aside, path);
    case CHANGE_UNKEPT:
        return history_is_empty(history) && history->forgotten;
    default:
        return kind == CHANGE_QUIET;
    }
}

bool history_is_empty(const struct history *history)
{
    return !history_undoable(history) && !history->undone.count && !history->aside.entries.count;
}

static void forget_oldest(struct history *history)
{
    step_list *done = &history->done;
    free_step(history, &done->items[history->first_kept++]);
    history->forgotten++;
    /* The gap is closed once it is half of the list, which keeps forgetting linear. */
    if (history->first_kept < done->count - history->first_kept)
        return;
    done->count -= history->first_kept;
    memmove(done->items, done->items + history->first_kept, done->count * sizeof *done->items);
    history->first_kept = 0;
}

bool history_forget_one(struct history *history)
{
    step_list *undone = &history->undone;
    if (history_undoable(history)) {
        forget_oldest(history);
    } else if (undone->count) {
        free_step(history, undone->items);
        memmove(undone->items, undone->items + 1, --undone->count * sizeof *undone->items);
    } else if (history->aside.entries.count) {
        memo_free(&history->aside);
    } else {
        return false;
    }
    return true;
}
