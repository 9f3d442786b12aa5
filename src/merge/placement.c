/*
 * An adapter names the modules of a loaded model, which often wraps the stored one in another way.
 * So one prefix may be swapped for another, if that places a whole component, and no other swap
 * does.
 */
#include "merge/placement.h"

#include "arch/components.h"
#include "base/report.h"

#define CLASH (NOT_FOUND - 1)
enum { SWAPS_TRIED_MAX = 256 };

struct candidate {
    const char *spelled; /* as the adapter would */
    const char *name;    /* inside its component */
    uint32_t position;
};

/* The patches of one component, and the tensors that they could mean. */
struct group {
    const struct plan *plan;
    const char *folder; /* the component's, or NULL for all of TARGET */
    bool flat;
    size_t skipped; /* of each patch's name: its component */
    VEC(struct patch *) patches;
    VEC(struct candidate) candidates;
    struct map by_spelling;
    struct buf text;
    struct arena arena;
};

struct swap {
    const char *from, *to;
    size_t from_length, to_length;
};

static bool is_in_folder(const char *name, const char *folder)
{
    return starts_with(name, folder) && name[strlen(folder)] == '/';
}

static bool has_folder(const struct plan *plan, const char *folder)
{
    VEC_EACH (tensor, &plan->tensors)
        if (is_in_folder(tensor->name, folder))
            return true;
    return false;
}

static bool add_candidate(struct group *group, const char *name, uint32_t position)
{
    if (group->folder && !is_in_folder(name, group->folder))
        return true;
    name += group->folder ? strlen(group->folder) + 1 : 0;
    char *spelled = arena_strdup(&group->arena, name);
    uint32_t twin;
    if (!spelled)
        return false;
    for (char *at = spelled; (at = strpbrk(at, "./")); at++)
        *at = group->flat ? '_' : '.';
    if (!map_add(&group->by_spelling, spelled, group->candidates.count, &twin))
        return false;
    if (twin == NOT_FOUND)
        return VEC_PUSH(&group->candidates, (struct candidate){spelled, name, position});
    group->candidates.items[twin].position = CLASH;
    return true;
}

static bool list_candidates(struct group *group)
{
    const struct plan *plan = group->plan;
    for (size_t i = 0; i < plan->tensors.count; i++)
        if (!add_candidate(group, plan->tensors.items[i].name, (uint32_t)i))
            return false;
    VEC_EACH (tie, &plan->ties.pairs)
        if (!plan_find(plan, tie->key) &&
            !add_candidate(group, tie->key, map_get(&plan->by_name, tie->value)))
            return false;
    return true;
}

/* A name without the prefix, such as that of a head beside the wrapped model, stays as it is. */
static uint32_t look_up(struct group *group, const struct patch *patch, struct swap swap)
{
    const char *name = patch->name + group->skipped;
    buf_truncate(&group->text, 0);
    if (strncmp(name, swap.from, swap.from_length) == 0) {
        buf_add(&group->text, swap.to, swap.to_length);
        name += swap.from_length;
    }
    buf_str(&group->text, name);
    uint32_t found =
        group->text.failed ? NOT_FOUND : map_get(&group->by_spelling, group->text.data);
    return found == NOT_FOUND ? NOT_FOUND : group->candidates.items[found].position;
}

/* Places every patch, and returns how many found no place. */
static size_t try_swap(struct group *group, struct swap swap)
{
    size_t homeless = 0;
    VEC_EACH (patch, &group->patches) {
        (*patch)->position = look_up(group, *patch, swap);
        homeless += (*patch)->position == NOT_FOUND && !(*patch)->is_twin;
    }
    return homeless;
}

static const struct patch *first_homeless(const struct group *group)
{
    const struct patch *found = NULL;
    VEC_EACH (patch, &group->patches) {
        if ((*patch)->position != NOT_FOUND || (*patch)->is_twin)
            continue;
        /* Factors tell more than a whole tensor, which may be a head that TARGET lacks. */
        if (!found || (found->kind != PATCH_LOW_RANK && (*patch)->kind == PATCH_LOW_RANK))
            found = *patch;
    }
    return found;
}

/* Both are runs of parts that each end with a dot. */
static bool has_parts_of(const char *outer, size_t outer_length, const char *inner,
                         size_t inner_length)
{
    for (size_t at = 0, length; at < inner_length; at += length) {
        length = strcspn(inner + at, ".") + 1;
        size_t place = 0;
        while (place < outer_length && strncmp(outer + place, inner + at, length) != 0)
            place += strcspn(outer + place, ".") + 1;
        if (place >= outer_length)
            return false;
    }
    return true;
}

/* Wrappers come, go and change places, but a decoder's adapter is none for an encoder. */
static bool only_rewraps(struct swap swap)
{
    return has_parts_of(swap.from, swap.from_length, swap.to, swap.to_length) ||
           has_parts_of(swap.to, swap.to_length, swap.from, swap.from_length);
}

/* The next longer prefix of `name` that may go, or 0. A layer's number and the module must stay. */
static size_t next_cut(const struct group *group, const char *name, size_t cut)
{
    /* Underscores do not show where a part ends, so only CLIP's wrapper is known there. */
    static const char clip[] = "text_model_";
    if (group->flat)
        return !cut && starts_with(name, clip) ? strlen(clip) : 0;
    size_t length = strcspn(name + cut, ".");
    if (!name[cut + length] || strspn(name + cut, "0123456789") == length)
        return 0;
    return strchr(name + cut + length + 1, '.') ? cut + length + 1 : 0;
}

static bool swap_for(const struct group *group, const struct candidate *candidate, const char *name,
                     size_t cut, struct swap *swap)
{
    if (!ends_with(candidate->spelled, name + cut))
        return false;
    size_t added = strlen(candidate->spelled) - strlen(name + cut);
    *swap = (struct swap){name, candidate->spelled, cut, added};
    if (added && !strchr("./", candidate->name[added - 1]))
        return false;
    return group->flat ? !cut || !added : only_rewraps(*swap);
}

static bool fail_as_ambiguous(const struct patch *patch, const char *one, const char *another)
{
    return FAIL(EINVAL,
                "\"%s\" could mean \"%s\" or \"%s\"; rename the adapter's tensors to say which",
                patch->key, one, another);
}

/* Finds the swap that places most, and of those the one that cuts least. */
static bool find_swap(struct group *group, struct swap *best)
{
    size_t fewest = try_swap(group, *best), cut = 0, tried = 0;
    const struct patch *probe = first_homeless(group);
    if (!probe)
        return true;
    const char *name = probe->name + group->skipped;
    do {
        VEC_EACH (candidate, &group->candidates) {
            struct swap swap;
            if (!swap_for(group, candidate, name, cut, &swap))
                continue;
            size_t homeless = try_swap(group, swap);
            if ((!homeless && !fewest) || ++tried > SWAPS_TRIED_MAX)
                return fail_as_ambiguous(probe, best->to, swap.to);
            if (homeless < fewest) {
                fewest = homeless;
                *best = swap;
            }
        }
    } while (fewest && (cut = next_cut(group, name, cut)));
    return true;
}

static bool place_group(struct group *group)
{
    struct swap swap = {"", ""};
    if (!list_candidates(group) || !find_swap(group, &swap))
        return false;
    size_t homeless = try_swap(group, swap);
    if (!buf_ok(&group->text))
        return false;
    if (homeless)
        return FAIL(EINVAL,
                    "\"%s\" finds no place in TARGET (%zu of %zu layers do not); the adapter is "
                    "for another model, or its names need a table for one architecture",
                    first_homeless(group)->key, homeless, group->patches.count);
    VEC_EACH (patch, &group->patches)
        if ((*patch)->position == CLASH)
            return FAIL(EINVAL, "\"%s\" could mean either of two tensors that are spelled alike",
                        (*patch)->key);
    if (swap.from_length || swap.to_length)
        notice("the adapter's names start with \"%.*s\" where TARGET's start with \"%.*s\"",
               (int)swap.from_length, swap.from, (int)swap.to_length, swap.to);
    return true;
}

/* The component that a patch names, or NULL. Outside a pipeline, only kohya's prefixes name one. */
static const char *component_named_by(const struct patch *patch, bool is_pipeline)
{
    for (size_t i = 0; is_pipeline && !patch->component && pipeline_components[i]; i++)
        if (starts_with(patch->name, pipeline_components[i]) &&
            patch->name[strlen(pipeline_components[i])] == '.')
            return pipeline_components[i];
    return patch->component;
}

static bool gather_and_place(struct adapter *adapter, const struct plan *plan, bool is_pipeline,
                             const char *component, bool flat)
{
    struct group group = {plan, is_pipeline ? component : NULL, flat};
    group.skipped = component && !flat ? strlen(component) + 1 : 0;
    /* kohya calls every denoiser a unet. */
    if (flat && group.folder && str_eq(component, "unet") && !has_folder(plan, component))
        group.folder = "transformer";
    bool ok = true;
    VEC_EACH (patch, &adapter->patches) {
        const char *own = component_named_by(patch, is_pipeline);
        bool belongs = own && component ? str_eq(own, component) : own == component;
        if (ok && belongs && !patch->is_placed && (patch->component != NULL) == flat)
            ok = VEC_PUSH(&group.patches, patch);
    }
    if (ok && group.patches.count)
        ok = place_group(&group);
    free(group.patches.items);
    free(group.candidates.items);
    map_free(&group.by_spelling);
    buf_free(&group.text);
    arena_free(&group.arena);
    return ok;
}

/* Two text encoders name their layers alike, and outside a pipeline a prefix could be swapped. */
static bool check_encoders(const struct adapter *adapter, const struct plan *plan)
{
    char folder[PATH_MAX];
    unsigned unnamed = 0;
    path_folder(folder, plan->source->path);
    VEC_EACH (patch, &adapter->patches) {
        unsigned meant = text_encoder_number(patch->component ? patch->component : patch->name);
        if (!meant || patch->position == NOT_FOUND)
            continue;
        const char *name = plan->tensors.items[patch->position].name;
        unsigned found = text_encoder_number(name);
        found = found ? found : text_encoder_number(path_name(folder));
        /* An encoder that does not say which it is can still be only one of them. */
        unnamed = found || unnamed ? unnamed : meant;
        if (meant != (found ? found : unnamed))
            return FAIL(
                EINVAL,
                "\"%s\" is for text encoder %u, but the only place that it finds is \"%s\", "
                "of another; merge into the pipeline's folder, or remove those layers from "
                "the adapter",
                patch->key, meant, name);
    }
    return true;
}

bool place_patches(struct adapter *adapter, const struct plan *plan)
{
    bool is_pipeline = false;
    for (size_t i = 0; pipeline_components[i]; i++)
        is_pipeline |= has_folder(plan, pipeline_components[i]);
    for (size_t i = 0; pipeline_components[i]; i++)
        if (!gather_and_place(adapter, plan, is_pipeline, pipeline_components[i], true) ||
            !gather_and_place(adapter, plan, is_pipeline, pipeline_components[i], false))
            return false;
    return gather_and_place(adapter, plan, is_pipeline, NULL, false) &&
           (is_pipeline || check_encoders(adapter, plan));
}
