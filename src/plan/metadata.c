/*
 * A tie shows twice: as a symlink, and as an entry of `__metadata__.json`. A symlink that stfs made
 * remembers the entry that it stands for, and gives way once the user has changed that. A symlink
 * that the user made stands by itself.
 */
#include "draft/metadata_file.h"
#include "draft/mirror.h"
#include "draft/roles.h"
#include "plan/internal.h"

struct merge {
    struct plan *plan;
    const struct metadata *file; /* what `__metadata__.json` says, or all of them */
    const struct face *faces;    /* that file of each component */
    struct map tensor_by_path;
};

static bool read_file(struct plan *plan, const struct face *face, size_t component,
                      struct metadata *metadata)
{
    AUTO_VEC string_list converted = {0};
    bool ok = metadata_file_read(face, plan->source, component, metadata, &plan->arena, &converted);
    VEC_EACH (key, &converted)
        ok = ok &&
             plan_notice(
                 plan,
                 "%s: the value of \"%.200s\" is not a string, so it is saved as its JSON text",
                 metadata_path(plan->source, component).text, *key);
    return ok;
}

/* Fails with EINVAL if the symlink is a problem. */
static bool read_tie(struct merge *merge, const struct copied_tie *tie)
{
    struct plan *plan = merge->plan;
    const struct detail *link = tie->face.detail;
    if (source_is_gguf(plan->source))
        return FAIL(EINVAL, "GGUF has no ties; remove the link, or make it a copy with `cp "
                            "--remove-destination`");
    const char *name = name_of_path(tie->path, plan->source, &plan->arena);
    if (!name)
        return false;
    bool stands_for_entry = link->key && str_eq(link->key, name);
    uint32_t component = component_of(plan->source, name);
    bool has_file = merge->faces[component].kind != FACE_NONE;
    if (stands_for_entry && has_file &&
        !metadata_has(merge->file, (struct pair){name, link->entry}))
        return plan_notice(plan, "the tie \"%.200s\" follows the edit to " METADATA_FILE, name);
    if (!tie->data_path)
        return FAIL(EINVAL,
                    "the tie is dangling: %s is not a " DATA_SUFFIX " file of this model; remove "
                    "the link, or make it again",
                    link->target);
    if (plan_find(plan, name) || metadata_get(&plan->ties, name))
        return FAIL(EINVAL, "two files name the tensor \"%s\"; remove or rename one", name);

    uint32_t position = map_get(&merge->tensor_by_path, tie->data_path);
    if (position == NOT_FOUND)
        return true; /* That file is a problem of its own. */
    const char *tensor = plan->tensors.items[position].name;
    if (component_of(plan->source, tensor) != component)
        return FAIL(EINVAL, "a tie cannot lead into another component; remove the link, or untie "
                            "with `cp --remove-destination`");
    if (str_eq(name + component_prefix_length(plan->source, name), "format") ||
        name_needs_stand_in(name))
        return FAIL(EINVAL, "a tie cannot have this name");
    bool key_is_taken =
        metadata_get(merge->file, name) && !metadata_has(merge->file, (struct pair){name, tensor});
    if (key_is_taken && !stands_for_entry && !tie_target(plan->source, name))
        return FAIL(EINVAL,
                    METADATA_FILE " already uses the key \"%s\" for something else; remove that "
                                  "entry, or this link",
                    name);
    return metadata_set(&plan->ties, name, tensor);
}

static bool read_ties(struct merge *merge, const struct tree_copy *copy)
{
    struct plan *plan = merge->plan;
    for (size_t i = 0; copy->ties.count && i < plan->tensors.count; i++)
        if (!map_add(&merge->tensor_by_path, plan->tensors.items[i].path, i, NULL))
            return false;
    VEC_EACH (tie, &copy->ties)
        if (!read_tie(merge, tie) && !plan_blame(plan, tie->path))
            return false;
    return true;
}

/* An entry that looks like a tie, and has no symlink. */
static bool note_unlinked(struct plan *plan, const struct pair *pair)
{
    if (source_is_gguf(plan->source))
        return true;
    /* A plain folder has no source to tell whether the entry is new or the symlink was removed. */
    if (!*plan->source->path && plan_find(plan, pair->value))
        return plan_notice(plan,
                           METADATA_FILE " ties \"%.200s\" to \"%.200s\", though no symlink does; "
                                         "to end the tie, remove that entry",
                           pair->key, pair->value);
    bool is_typed = !metadata_has(&plan->source->model.metadata, *pair);
    if (is_typed && source_find(plan->source, pair->value) && !plan_find(plan, pair->value))
        return plan_notice(
            plan,
            METADATA_FILE
            ": \"%.200s\" names \"%.200s\", which is no tensor any "
            "more, so it is saved as text and ties nothing; remove the entry if it was a tie",
            pair->key, pair->value);
    return true;
}

static bool take_entry(struct plan *plan, const struct pair *pair)
{
    if (metadata_get(&plan->ties, pair->key))
        return metadata_put(&plan->metadata, *pair);
    bool link_was_removed =
        tie_target(plan->source, pair->key) && metadata_has(&plan->source->model.metadata, *pair);
    return link_was_removed || (metadata_put(&plan->metadata, *pair) && note_unlinked(plan, pair));
}

/* Ties that the file lacks come in the source's order and then by name, however they were made. */
static bool take_ties(struct plan *plan)
{
    VEC_EACH (pair, &plan->source->model.metadata.pairs) {
        const char *tensor = metadata_get(&plan->ties, pair->key);
        if (tensor && !metadata_set(&plan->metadata, pair->key, tensor))
            return false;
    }
    AUTO_VEC string_list keys = {0};
    VEC_EACH (pair, &plan->ties.pairs)
        if (!VEC_PUSH(&keys, pair->key))
            return false;
    VEC_SORT(&keys, compare_strings);
    VEC_EACH (key, &keys)
        if (!metadata_set(&plan->metadata, *key, metadata_get(&plan->ties, *key)))
            return false;
    return true;
}

static bool merge_ties(struct merge *merge, const struct tree_copy *copy)
{
    if (!read_ties(merge, copy))
        return false;
    VEC_EACH (pair, &merge->file->pairs)
        if (!take_entry(merge->plan, pair))
            return false;
    return take_ties(merge->plan);
}

/* A file that cannot be read is a problem, and says what the source does meanwhile. */
static bool read_component(struct merge *merge, size_t component, struct metadata *said)
{
    struct plan *plan = merge->plan;
    const struct source *source = plan->source;
    const struct face *face = &merge->faces[component];
    if (face->kind == FACE_NONE)
        return true;
    if (!metadata_is_untouched(face, source, component)) {
        if (read_file(plan, face, component, said))
            return true;
        if (!plan_blame(plan, metadata_path(source, component).text))
            return false;
        plan->metadata_changed = true;
    }
    /* There can be millions of keys, so they are copied only where that cannot be helped. */
    if (!source_is_pipeline(source)) {
        merge->file = &source->model.metadata;
        return true;
    }
    VEC_EACH (pair, &source->model.metadata.pairs)
        if (starts_with(pair->key, component_at(source, component).prefix) &&
            !metadata_put(said, *pair))
            return false;
    return true;
}

bool plan_metadata(struct plan *plan, const struct tree_copy *copy)
{
    CLEANUP(metadata_free) struct metadata said = {0};
    struct merge merge = {plan, &said, copy->metadata.items};
    for (size_t i = 0; i < copy->metadata.count; i++)
        if (!read_component(&merge, i, &said))
            return false;
    bool ok = merge_ties(&merge, copy);
    map_free(&merge.tensor_by_path);
    plan->metadata_changed |= !metadata_equal(&plan->metadata, &plan->source->model.metadata);
    return ok;
}
