/*
 * A tie shows twice: as a symlink, and as an entry of `__metadata__.json`. Whichever of the two the
 * user changed decides.
 */
#include "commit/plan_metadata.h"

#include "model/describe.h"
#include "model/mirror.h"

struct merge {
    struct plan *plan;
    const struct workspace *ws;
    const struct metadata *file; /* what `__metadata__.json` says */
    bool has_file;
    struct metadata ties;
};

static bool add_notice(struct plan *plan, const char *text)
{
    return text && VEC_PUSH(&plan->notices, text);
}

static bool read_file(struct plan *plan, const struct workspace *ws, const struct node *node,
                      struct metadata *metadata)
{
    AUTO_BUF struct buf text = {0};
    if (!describe_check_whole(node) || !node_read_text(ws, node, &text))
        return false;
    struct json json = json_open_typed(text.data, text.length);
    string_list converted = {0};
    bool ok = metadata_read(metadata, &json, &plan->arena, &converted) && json_finish(&json);
    VEC_EACH (key, &converted)
        ok = ok &&
             add_notice(plan, arena_printf(&plan->arena,
                                           METADATA_FILE ": the value of \"%.200s\" is not a "
                                                         "string, so it is saved as its JSON text",
                                           *key));
    free(converted.items);
    return ok;
}

/* Whether `__metadata__.json` still has the source's entry for this key. */
static bool entry_is_untouched(const struct merge *merge, const char *key)
{
    const char *now = metadata_get(merge->file, key);
    return now && str_eq(now, metadata_get(&merge->plan->source->metadata, key));
}

static bool read_tie(struct merge *merge, struct node *link)
{
    struct plan *plan = merge->plan;
    const char *name = describe_name(merge->ws, link, &plan->arena);
    if (!name)
        return false;
    bool was_tie = tie_target(plan->source, name);
    if (was_tie && link->birth == BORN_TIE && merge->has_file && !entry_is_untouched(merge, name))
        return add_notice(
            plan, arena_printf(&plan->arena,
                               "the tie \"%.200s\" follows the edit to " METADATA_FILE, name));
    const struct node *target = tree_follow(&merge->ws->tree, link);
    if (!target || node_role(merge->ws, target) != ROLE_DATA)
        return FAIL(EINVAL,
                    "the tie is dangling: %s is not a " DATA_SUFFIX " file of this model; remove "
                    "the link, or make it again",
                    link->target);
    if (map_get(&plan->by_name, name) != NOT_FOUND || metadata_get(&merge->ties, name))
        return FAIL(EINVAL, "two files name the tensor \"%s\"; remove or rename one", name);

    struct description kept;
    if (!describe_tensor(merge->ws, target, &kept, &plan->arena) && last_error()->code != EINVAL)
        return false;
    if (!kept.name)
        return true; /* that file is a problem of its own */
    const char *entry = metadata_get(merge->file, name);
    if (str_eq(name, "format") || name_needs_stand_in(name))
        return FAIL(EINVAL, "a tie cannot have this name");
    if (!was_tie && entry && !str_eq(entry, kept.name))
        return FAIL(
            EINVAL,
            METADATA_FILE
            " already uses the key \"%s\" for something else; remove that entry, or this link",
            name);
    return metadata_set(&merge->ties, name, kept.name);
}

/* A plain folder has no source to tell whether the entry is new or the symlink was removed. */
static bool note_if_unlinked(const struct merge *merge, const struct pair *pair)
{
    struct plan *plan = merge->plan;
    if (*plan->source->path || map_get(&plan->by_name, pair->value) == NOT_FOUND ||
        metadata_get(&merge->ties, pair->key))
        return true;
    return add_notice(plan,
                      arena_printf(&plan->arena,
                                   METADATA_FILE " ties \"%.200s\" to \"%.200s\", though no "
                                                 "symlink does; to end the tie, remove that entry",
                                   pair->key, pair->value));
}

static bool merge_ties(struct merge *merge)
{
    struct plan *plan = merge->plan;
    VEC_EACH (link, &merge->ws->tree.links)
        if (node_role(merge->ws, *link) == ROLE_DATA && !read_tie(merge, *link) &&
            !plan_blame(plan, *link))
            return false;
    VEC_EACH (pair, &merge->file->pairs) {
        bool link_was_removed = tie_target(plan->source, pair->key) &&
                                entry_is_untouched(merge, pair->key) &&
                                !metadata_get(&merge->ties, pair->key);
        if (!link_was_removed && !(metadata_set(&plan->metadata, pair->key, pair->value) &&
                                   note_if_unlinked(merge, pair)))
            return false;
    }
    VEC_EACH (tie, &merge->ties.pairs)
        if (!metadata_set(&plan->metadata, tie->key, tie->value))
            return false;
    return true;
}

bool plan_metadata(struct plan *plan, const struct workspace *ws)
{
    CLEANUP(metadata_free) struct metadata edited = {0};
    const struct node *node = tree_child(&ws->tree, ws->tree.root, METADATA_FILE);
    struct merge merge = {plan, ws, node ? &plan->source->metadata : &edited, node};
    bool readable = true;
    if (node && (node->birth != BORN_METADATA || node_is_edited(node))) {
        readable = (node->kind == NODE_FILE || FAIL(EINVAL, "it must be a regular file")) &&
                   read_file(plan, ws, node, &edited);
        if (readable)
            merge.file = &edited;
        else if (!plan_blame(plan, node))
            return false;
    }
    bool ok = merge_ties(&merge);
    metadata_free(&merge.ties);
    plan->metadata_changed = !readable || !metadata_equal(&plan->metadata, &plan->source->metadata);
    return ok;
}
