/*
 * An adapter names the modules of a loaded model, which often wraps the stored one in another way.
 * So both may go by the names that all versions of a model have in common. Or one prefix may be
 * swapped for another, if that places more of a component, and no other swap places as much.
 */
#include "merge/placement.h"

#include "arch/components.h"
#include "arch/module_names.h"
#include "arch/names.h"
#include "base/report.h"
#include "merge/image.h"

#define CLASH (NOT_FOUND - 1)
enum { SWAPS_TRIED_MAX = 256, PROBES_MAX = 8 };

struct candidate {
    const char *spelled; /* as the adapter would */
    const char *name;    /* inside its component */
    uint32_t position;
    bool shares_common_name;
};

/* The patches of one component, and the tensors that they could mean. */
struct group {
    const struct plan *plan;
    const char *model_type;
    const char *folder; /* the component's, or NULL for all of TARGET */
    bool flat;
    size_t skipped; /* of each patch's name: its component */
    VEC(struct patch *) patches;
    VEC(struct candidate) candidates;
    struct map by_spelling, by_common_name;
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

static bool list_common_names(struct group *group)
{
    VEC_EACH (candidate, &group->candidates) {
        uint32_t twin;
        buf_truncate(&group->text, 0);
        buf_common_name(&group->text, candidate->spelled, group->model_type);
        const char *name =
            buf_ok(&group->text) ? arena_strdup(&group->arena, group->text.data) : NULL;
        if (!name || !map_add(&group->by_common_name, name,
                              (size_t)(candidate - group->candidates.items), &twin))
            return false;
        if (twin != NOT_FOUND && group->candidates.items[twin].position != candidate->position)
            group->candidates.items[twin].shares_common_name = true;
    }
    return true;
}

static uint32_t look_up_text(const struct group *group)
{
    uint32_t found =
        group->text.failed ? NOT_FOUND : map_get(&group->by_common_name, group->text.data);
    return found == NOT_FOUND || group->candidates.items[found].shares_common_name
               ? NOT_FOUND
               : group->candidates.items[found].position;
}

/* Turns the name of all experts' parameter into the first one's weight, or a weight into that. */
static void swap_expert_storage(struct buf *name, const struct patch *patch)
{
    const char *number = find_expert_number(name->data);
    const char *last = strrchr(name->data, '.');
    const char *weight = number ? strchr(number, '.') : NULL;
    for (const struct expert_parameter *known = expert_parameters; known->name; known++) {
        if (patch->experts > 1 && last && str_eq(last + 1, known->name)) {
            buf_truncate(name, (size_t)(last - name->data));
            buf_printf(name, ".0.%s.weight", known->pieces[0]);
            return;
        }
        for (size_t i = 0; patch->experts <= 1 && weight && i < known->count; i++) {
            if (!starts_with(weight + 1, known->pieces[i]) ||
                !str_eq(weight + 1 + strlen(known->pieces[i]), ".weight"))
                continue;
            buf_truncate(name, (size_t)(number - name->data));
            buf_str(name, known->name);
            return;
        }
    }
}

static uint32_t look_up_common(struct group *group, const struct patch *patch)
{
    uint32_t position = look_up(group, patch, (struct swap){"", ""});
    if (position != NOT_FOUND)
        return position;
    buf_truncate(&group->text, 0);
    buf_common_name(&group->text, patch->name + group->skipped, group->model_type);
    if ((position = look_up_text(group)) != NOT_FOUND || group->text.failed)
        return position;
    swap_expert_storage(&group->text, patch);
    return look_up_text(group);
}

/* As try_swap(). */
static size_t try_common_names(struct group *group)
{
    size_t homeless = 0;
    VEC_EACH (patch, &group->patches) {
        (*patch)->position = look_up_common(group, *patch);
        homeless += (*patch)->position == NOT_FOUND && !(*patch)->is_twin;
    }
    return homeless;
}

/* One patch that has no place for each stack of layers, since a whole stack may have none. */
static size_t list_probes(const struct group *group, const struct patch *probes[PROBES_MAX])
{
    size_t count = 0;
    /* Factors tell more than a whole tensor, which may be a head that TARGET lacks. */
    for (int pass = 0; pass < 2 && !count; pass++) {
        VEC_EACH (entry, &group->patches) {
            const struct patch *patch = *entry;
            size_t known = 0, stem = strcspn(patch->name, "0123456789");
            while (known < count && strncmp(probes[known]->name, patch->name, stem) != 0)
                known++;
            if (patch->position == NOT_FOUND && !patch->is_twin && known == count &&
                count < PROBES_MAX && (pass || patch->kind == PATCH_LOW_RANK))
                probes[count++] = patch;
        }
    }
    return count;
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

/* One tower's layers may be named like another's, and be the only ones that TARGET has. */
static bool keeps_scope(struct group *group, struct swap swap)
{
    const char *from = arena_copy(&group->arena, swap.from, swap.from_length);
    const char *to = arena_copy(&group->arena, swap.to, swap.to_length);
    if (group->flat || !from || !to)
        return group->flat;
    struct scope a = scope_of(from), b = scope_of(to);
    return a.side == b.side && a.tower == b.tower;
}

struct search {
    size_t fewest, tried; /* patches without a place, and swaps */
    struct swap best;
    const struct patch *probe; /* that led to the best, or NULL if no swap does better */
    const char *rival;         /* where a swap that is as good takes the probe, or NULL */
};

static void try_cut(struct group *group, struct search *search, const struct patch *probe,
                    size_t cut)
{
    bool has_found = false;
    VEC_EACH (candidate, &group->candidates) {
        struct swap swap;
        if (!swap_for(group, candidate, probe->name + group->skipped, cut, &swap))
            continue;
        if (++search->tried > SWAPS_TRIED_MAX) {
            search->rival = swap.to;
            return;
        }
        size_t homeless = try_swap(group, swap);
        if (homeless && !keeps_scope(group, swap))
            continue;
        if (homeless < search->fewest)
            *search = (struct search){homeless, search->tried, swap, probe};
        else if (has_found && homeless == search->fewest)
            search->rival = swap.to;
        has_found |= search->best.to == swap.to && search->best.from_length == cut;
    }
}

/* Finds the swap that places most, and of those the one that cuts least. */
static bool find_swap(struct group *group, struct search *search)
{
    const struct patch *probes[PROBES_MAX];
    size_t count = list_probes(group, probes);
    for (size_t i = 0; search->fewest && i < count; i++) {
        size_t cut = 0;
        do
            try_cut(group, search, probes[i], cut);
        while (search->fewest && (cut = next_cut(group, probes[i]->name + group->skipped, cut)));
    }
    return !search->probe || !search->rival ||
           FAIL(EINVAL,
                "\"%s\" could mean \"%s\" or \"%s\"; rename the adapter's tensors to say which",
                search->probe->key, search->best.to, search->rival);
}

static void tell_of_common_names(const struct group *group)
{
    VEC_EACH (patch, &group->patches) {
        if ((*patch)->position >= CLASH || (*patch)->experts > 1)
            continue;
        const char *own = group->plan->tensors.items[(*patch)->position].name;
        if (!str_eq(own, (*patch)->name)) {
            notice("the adapter's names differ from TARGET's, as \"%s\" does from \"%s\"",
                   (*patch)->name, own);
            return;
        }
    }
}

static bool place_otherwise(struct group *group, size_t homeless)
{
    struct search search = {homeless, .best = {"", ""}};
    if (!group->flat) {
        if (!list_common_names(group))
            return false;
        search.fewest = try_common_names(group);
    }
    if (!find_swap(group, &search))
        return false;
    struct swap swap = search.best;
    if (search.probe)
        notice("the adapter's names start with \"%.*s\" where TARGET's start with \"%.*s\"",
               (int)swap.from_length, swap.from, (int)swap.to_length, swap.to);
    if (search.probe || group->flat) {
        try_swap(group, swap);
    } else {
        try_common_names(group);
        tell_of_common_names(group);
    }
    return true;
}

static bool place_group(struct group *group)
{
    if (!list_candidates(group))
        return false;
    size_t homeless = try_swap(group, (struct swap){"", ""});
    if ((homeless && !place_otherwise(group, homeless)) || !buf_ok(&group->text))
        return false;
    VEC_EACH (patch, &group->patches)
        if ((*patch)->position == CLASH)
            return FAIL(EINVAL, "\"%s\" could mean either of two tensors that are spelled alike",
                        (*patch)->key);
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

static bool gather_and_place(struct adapter *adapter, const struct plan *plan,
                             const char *model_type, bool is_pipeline, const char *component,
                             bool flat)
{
    struct group group = {plan, model_type, is_pipeline ? component : NULL, flat};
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
    map_free(&group.by_common_name);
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

bool place_patches(struct adapter *adapter, const struct plan *plan, const char *model_type)
{
    bool is_pipeline = false;
    if (!place_image_patches(adapter, plan))
        return false;
    for (size_t i = 0; pipeline_components[i]; i++)
        is_pipeline |= has_folder(plan, pipeline_components[i]);
    for (size_t i = 0; pipeline_components[i]; i++)
        if (!gather_and_place(adapter, plan, model_type, is_pipeline, pipeline_components[i],
                              true) ||
            !gather_and_place(adapter, plan, model_type, is_pipeline, pipeline_components[i],
                              false))
            return false;
    return gather_and_place(adapter, plan, model_type, is_pipeline, NULL, false) &&
           (is_pipeline || check_encoders(adapter, plan));
}
