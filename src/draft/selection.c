#include "draft/selection.h"

#include "draft/mirror.h"
#include "draft/roles.h"
#include "draft/slot.h"
#include "tensor/selector.h"

void selection_free(struct selection *selection)
{
    VEC_EACH (files, &selection->names)
        free(files->nodes.items);
    free(selection->names.items);
    map_free(&selection->by_name);
    free(selection->holders);
    free(selection->chosen);
    free(selection->metadata);
    free(selection->ties.items);
}

struct named_files *selection_find(const struct selection *selection, const char *name)
{
    uint32_t position = map_get(&selection->by_name, name);
    return position == NOT_FOUND ? NULL : &selection->names.items[position];
}

/* A file whose path spells no valid name goes by that path, so that it can be discarded too. */
static const char *name_of_node(const struct selection *selection, const struct node *node)
{
    const struct draft *draft = selection->draft;
    const char *path = node_path(node, selection->arena);
    if (!path)
        return NULL;
    const char *true_name = face_true_name(&node->face, draft->source);
    if (true_name && node->face.kind == FACE_FILE) {
        const char *suffix = strrchr(path, '.');
        const char *usual = usual_path(true_name, (struct naming){.source = draft->source}, suffix,
                                       selection->arena);
        if (!usual || str_eq(usual, path))
            return usual ? arena_strdup(selection->arena, true_name) : NULL;
    }
    const char *name = name_of_path(path, draft->source, selection->arena);
    return name || last_error()->code != EINVAL ? name : path;
}

struct named_files *selection_of_node(const struct selection *selection, const struct node *node)
{
    const char *name = name_of_node(selection, node);
    return name ? selection_find(selection, name) : NULL;
}

static bool add_node(struct selection *selection, struct node *node, enum role role)
{
    const char *name = name_of_node(selection, node);
    uint32_t position;
    if (!name || !VEC_RESERVE(&selection->names, 1) ||
        !map_add(&selection->by_name, name, selection->names.count, &position))
        return false;
    if (position == NOT_FOUND) {
        position = (uint32_t)selection->names.count++;
        selection->names.items[position] = (struct named_files){name, .identity = NO_ORIGIN};
    }
    struct named_files *files = &selection->names.items[position];
    if (role == ROLE_DATA && !files->data)
        files->data = node;
    return VEC_PUSH(&files->nodes, node);
}

static bool find_identities(struct selection *selection)
{
    const struct source *source = selection->draft->source;
    AUTO_FREE struct claim *claims = mem_zeroed(selection->names.count, sizeof *claims);
    if (!claims)
        return false;
    size_t count = 0;
    VEC_EACH (files, &selection->names) {
        if (!node_is(files->data, FACE_FILE))
            continue;
        const struct face *face = &files->data->face;
        claims[count++] =
            (struct claim){files->name, face->nature == NATURE_TENSOR ? face->origin : NO_ORIGIN};
    }
    if (!claims_settle(claims, count, source))
        return false;
    for (size_t i = 0; i < source->model.tensors.count; i++)
        selection->holders[i] = NOT_FOUND;
    for (size_t i = 0; i < count; i++) {
        uint32_t position = map_get(&selection->by_name, claims[i].name);
        selection->names.items[position].identity = claims[i].identity;
        if (claims[i].identity != NO_ORIGIN)
            selection->holders[claims[i].identity] = position;
    }
    return true;
}

static void choose(struct selection *selection, uint32_t tensor)
{
    selection->chosen[tensor] = true;
    if (selection->holders[tensor] != NOT_FOUND)
        selection->names.items[selection->holders[tensor]].cleared = true;
}

/* An exception covers a tensor under both of its names. */
static bool is_excepted(const struct selection *selection, struct globs *globs, uint32_t tensor)
{
    uint32_t holder = selection->holders[tensor];
    bool by_old_name =
        globs_except(globs, selection->draft->source->model.tensors.items[tensor].name);
    return (holder != NOT_FOUND && globs_except(globs, selection->names.items[holder].name)) ||
           by_old_name;
}

static void match_tensors(struct selection *selection, struct globs *globs)
{
    const struct source *source = selection->draft->source;
    VEC_EACH (files, &selection->names) {
        files->matched = globs_match(globs, files->name);
        if (files->identity != NO_ORIGIN && is_excepted(selection, globs, files->identity))
            files->matched = false;
        files->cleared |= files->matched;
        if (files->matched && files->identity != NO_ORIGIN)
            choose(selection, files->identity);
    }
    VEC_EACH (tensor, &source->model.tensors) {
        uint32_t position = source_position(source, tensor);
        bool wanted = globs_want(globs, tensor->name);
        if (!is_excepted(selection, globs, position) && wanted)
            choose(selection, position);
    }
}

/* Input to a part of a tensor goes by that part's name, but belongs to the tensor. */
static bool clear_inputs_to_parts(struct selection *selection)
{
    VEC_EACH (files, &selection->names) {
        size_t length = strlen(files->name);
        const char *mark = files->data ? NULL : selector_mark_before(files->name, length);
        for (; mark; mark = selector_mark_before(files->name, length)) {
            length = (size_t)(mark - files->name);
            const char *name = arena_copy(selection->arena, files->name, length);
            if (!name)
                return false;
            const struct named_files *whole = selection_find(selection, name);
            if (whole && whole->data) {
                files->cleared |= whole->cleared && looks_like_selector(mark + 1);
                break;
            }
        }
    }
    return true;
}

bool selection_has_metadata_of(const struct selection *selection, const char *name)
{
    uint32_t component = component_of(selection->draft->source, name);
    return component != NOT_FOUND && selection->metadata[component];
}

static bool is_sources_entry(const struct selection *selection, struct detail link)
{
    return metadata_has(&selection->draft->source->model.metadata,
                        (struct pair){link.key, link.entry});
}

static bool is_typed_link(const struct selection *selection, const struct named_files *files)
{
    struct detail link = files->data ? face_detail(&files->data->face) : (struct detail){0};
    return link.key && str_eq(link.key, files->name) && !is_sources_entry(selection, link);
}

/* The source's metadata names this tie, so restoring that brings it back where it can. */
static bool comes_with_metadata(const struct selection *selection, const char *key)
{
    const struct source *source = selection->draft->source;
    const struct named_files *files = selection_find(selection, key);
    uint32_t tensor = source_position(source, tie_target(source, key));
    bool is_free = !files || !files->data || is_typed_link(selection, files);
    return is_free && (selection->chosen[tensor] || selection->holders[tensor] != NOT_FOUND);
}

/* Finds the source's ties that a matching symlink was renamed from, and that can go back. */
static bool find_renamed_ties(const struct selection *selection, struct map *keys)
{
    VEC_EACH (files, &selection->names) {
        if (!files->matched || !node_is(files->data, FACE_LINK))
            continue;
        struct detail link = face_detail(&files->data->face);
        if (!link.key || !is_sources_entry(selection, link))
            continue;
        const struct named_files *there = selection_find(selection, link.key);
        bool is_free = !there || !there->data || there->cleared;
        if (is_free && !map_add(keys, link.key, 0, NULL))
            return false;
    }
    return true;
}

static bool match_ties(struct selection *selection, struct globs *globs)
{
    const struct source *source = selection->draft->source;
    for (size_t i = 0; i < component_count(source); i++) {
        const char *name =
            arena_printf(selection->arena, "%s" METADATA_KEY, component_at(source, i).prefix);
        if (!name)
            return false;
        selection->metadata[i] = globs_match(globs, name) ? name : NULL;
    }
    VEC_EACH (files, &selection->names)
        files->cleared |=
            selection_has_metadata_of(selection, files->name) && is_typed_link(selection, files);
    AUTO_MAP struct map renamed = {0};
    if (!find_renamed_ties(selection, &renamed))
        return false;
    VEC_EACH (pair, &source->model.metadata.pairs) {
        if (!tie_target(source, pair->key))
            continue;
        bool wanted =
            globs_want(globs, pair->key) || (selection_has_metadata_of(selection, pair->key) &&
                                             comes_with_metadata(selection, pair->key));
        wanted |= map_get(&renamed, pair->key) != NOT_FOUND;
        if (!globs_except(globs, pair->key) && wanted && !VEC_PUSH(&selection->ties, pair->key))
            return false;
    }
    return true;
}

bool selection_make(struct selection *selection, const struct draft *draft, struct globs *globs,
                    struct arena *arena)
{
    size_t count = draft->source->model.tensors.count;
    *selection = (struct selection){draft, .arena = arena};
    selection->holders = mem_zeroed(count, sizeof *selection->holders);
    selection->chosen = mem_zeroed(count, sizeof *selection->chosen);
    selection->metadata = mem_zeroed(component_count(draft->source), sizeof *selection->metadata);
    if (!selection->holders || !selection->chosen || !selection->metadata)
        return false;
    TREE_EACH (node, &draft->tree) {
        enum role role = node_role(draft, node);
        bool is_of_tensor = role == ROLE_DATA || role == ROLE_SPEC || role == ROLE_VIEW_INPUT;
        if (is_of_tensor && !add_node(selection, node, role))
            return false;
    }
    if (!find_identities(selection))
        return false;
    match_tensors(selection, globs);
    if (!match_ties(selection, globs) || !clear_inputs_to_parts(selection))
        return false;
    return globs_check_used(globs);
}
